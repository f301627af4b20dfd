"""From the inventory, the record and the vault to what each note should hold."""

from collections import defaultdict
from collections.abc import Iterator, Mapping

from hostctl.history.events import Event
from hostctl.history.hardware import Hardware
from hostctl.history.wiki import banner, fleet_pages, host_page, layout, service_page
from hostctl.history.wiki.context import Site
from hostctl.history.wiki.layout import Layout
from hostctl.history.wiki.notes import Page
from hostctl.history.wiki.properties import Properties
from hostctl.history.wiki.timeline import Key, tell
from hostctl.inventory.model.fleet import Fleet


def survey(fleet: Fleet, events: list[Event], hardware: Mapping[str, Hardware], places: Layout) -> Site:
    """Whatever has ever had a note keeps it, in the inventory or not."""
    story = tell(events)
    noted_hosts, noted_services = layout.named_in(places.homes)
    services = sorted({*(Key(s.host, s.name) for s in fleet.services()), *story.lives, *noted_services})
    hosts = sorted({*fleet.hosts, *story.by_host, *noted_hosts, *(key.host for key in services)})
    places.place_all(fleet, hosts, services)
    return Site(fleet, story, hardware, places, hosts, services)


def pages(site: Site) -> Iterator[tuple[str, Page]]:
    """One note at a time, so that a large wiki is never in memory all at once."""
    hosts = {layout.host_block(host): host for host in site.hosts}
    services = {layout.service_block(key): key for key in site.services}
    residents: dict[str, list[str]] = defaultdict(list)
    left: dict[str, list[str]] = defaultdict(list)
    for block, path in site.layout.paths.items():
        residents[path].append(block)
        for home in site.layout.homes.get(block, ()):
            if home != path:
                left[home].append(block)
    for path in sorted({*residents, *left}):
        bodies = {block: _body(site, block, hosts, services) for block in residents[path]}
        bodies |= {block: f"{layout.MOVED}{site.layout.vault.link(site.layout.paths[block])}." for block in left[path]}
        keys = [services[block] for block in residents[path] if block in services]
        banners = {layout.service_block(k, "retired"): banner.body(site, k) for k in keys if banner.is_retired(site, k)}
        yield path, Page(_properties(site, residents[path], hosts, keys), banners, bodies)


def _body(site: Site, block: str, hosts: Mapping[str, str], services: Mapping[str, Key]) -> str:
    if block in services:
        return service_page.body(site, services[block])
    if block in hosts:
        return host_page.body(site, hosts[block])
    return fleet_pages.fleet(site) if block == layout.FLEET else fleet_pages.timeline(site)


def _properties(site: Site, blocks: list[str], hosts: Mapping[str, str], keys: list[Key]) -> Properties:
    if not blocks:
        return {}
    if blocks[0] in (layout.FLEET, layout.TIMELINE):
        return {"hostctl_type": blocks[0]}
    if (name := hosts.get(blocks[0])) is None:
        return service_page.properties(site, keys)
    return {
        "hostctl_type": "host",
        "hostctl_gpus": list(site.fleet.hosts[name].gpus) if name in site.fleet.hosts else [],
        "hostctl_services": [key.name for key in site.services if key.host == name and not site.is_past(key)],
    }
