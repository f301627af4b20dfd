"""From the inventory, the record and the vault to what each note should hold."""

from collections import defaultdict
from collections.abc import Iterator, Mapping

from hostctl.agent.messages.collect import Hardware
from hostctl.agent.messages.events import Event
from hostctl.history.lineage import follow_moves
from hostctl.history.trials import was_only_tried
from hostctl.history.wiki import banner, fleet_pages, host_page, layout, service_page
from hostctl.history.wiki.context import WikiContext
from hostctl.history.wiki.layout import NoteLayout
from hostctl.history.wiki.local_time import with_local_times
from hostctl.history.wiki.notes import Page
from hostctl.history.wiki.properties import Properties
from hostctl.history.wiki.timeline import ServiceKey, replay
from hostctl.inventory.model.fleet import Fleet


def build_context(
    fleet: Fleet, events: list[Event], hardware: Mapping[str, Hardware], places: NoteLayout
) -> WikiContext:
    """Replay the events and place the blocks. Whatever has ever had a note keeps it, or takes it along."""
    timeline = replay(with_local_times(events, fleet.timezone))
    follow_moves(timeline)
    noted_hosts, noted_services = layout.named_in(places.homes)
    noted_services -= timeline.moved.keys()
    listed_services = [ServiceKey(service.host, service.name) for service in fleet.services()]
    recorded_services = [key for key, history in timeline.services.items() if not was_only_tried(history.events)]
    services = sorted({*listed_services, *recorded_services, *noted_services})
    hosts = sorted({*fleet.hosts, *timeline.by_host, *noted_hosts, *(key.host for key in services)})
    places.place_all(fleet, hosts, services)
    return WikiContext(fleet, timeline, hardware, places, hosts, services)


def pages(context: WikiContext) -> Iterator[tuple[str, Page]]:
    """Yield each note's path and content, one at a time so that a large wiki is never in memory all at once."""
    hosts = {layout.host_block(host): host for host in context.hosts}
    services = {layout.service_block(key): key for key in context.services}
    # By note, the blocks that belong in it, and those that are in it but now belong in another.
    placed: dict[str, list[str]] = defaultdict(list)
    moved_out: dict[str, list[str]] = defaultdict(list)
    for block, path in context.layout.paths.items():
        placed[path].append(block)
        for home in context.layout.homes.get(block, ()):
            if home != path:
                moved_out[home].append(block)
    for path in sorted({*placed, *moved_out}):
        bodies = {block: _body(context, block, hosts, services) for block in placed[path]}
        for block in moved_out[path]:
            new_home = context.layout.vault.link(context.layout.paths[block])
            bodies[block] = f"{layout.MOVED}{new_home}."
        keys = [services[block] for block in placed[path] if block in services]
        banners = {
            layout.service_block(key, "retired"): banner.body(context, key)
            for key in keys
            if banner.is_retired(context, key)
        }
        yield path, Page(_properties(context, placed[path], hosts, keys), banners, bodies)


def _body(context: WikiContext, block: str, hosts: Mapping[str, str], services: Mapping[str, ServiceKey]) -> str:
    if block in services:
        return service_page.body(context, services[block])
    if block in hosts:
        return host_page.body(context, hosts[block])
    return fleet_pages.fleet(context) if block == layout.FLEET else fleet_pages.timeline(context)


def _properties(
    context: WikiContext, blocks: list[str], hosts: Mapping[str, str], keys: list[ServiceKey]
) -> Properties:
    if not blocks:
        return {}
    if blocks[0] in (layout.FLEET, layout.TIMELINE):
        return {"hostctl_type": blocks[0]}
    name = hosts.get(blocks[0])
    if name is None:
        return service_page.properties(context, keys)
    return {
        "hostctl_type": "host",
        "hostctl_gpus": list(context.fleet.hosts[name].gpus) if name in context.fleet.hosts else [],
        "hostctl_services": [key.name for key in context.services if key.host == name and not context.is_past(key)],
    }
