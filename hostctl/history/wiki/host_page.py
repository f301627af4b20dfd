"""A host's note."""

from collections.abc import Iterator

from hostctl.history.hardware import Card, Hardware
from hostctl.history.wiki import event_table
from hostctl.history.wiki.context import Site
from hostctl.history.wiki.markdown import cell, code, facts, paragraphs, section, table, text
from hostctl.history.wiki.timeline import Key
from hostctl.inventory.model.fleet import Host

LATEST_EVENTS = 20
UNSEEN = Card(None, None, None, None, None, ())


def gib(mib: float) -> str:
    return f"{round(mib / 1024, 1):g} GiB"


def gpu_names(site: Site, key: Key) -> str:
    return text(", ".join(site.gpus(key))) or ("" if site.is_past(key) else "CPU")


def body(site: Site, name: str) -> str:
    host, hardware = site.fleet.hosts.get(name), site.hardware.get(name)
    keys = [key for key in site.services if key.host == name]
    present = [
        (
            cell(site.service_link(k)),
            gpu_names(site, k),
            code(site.url(k) or ""),
            site.wanted(k),
            site.recorded_since(k),
        )
        for k in keys
        if not site.is_past(k)
    ]
    heads = ("GPU", "Model", "Memory", "PCI", "Driver", "What holds it")
    return paragraphs(
        site.fleet_links(),
        None if host else "This host is no longer in the inventory.",
        section(2, "Hardware", _machine(host, hardware)),
        section(2, "GPUs", table(heads, _gpu_rows(site, host, hardware or Hardware()))),
        section(2, "Storage", _storage(host, hardware or Hardware())),
        section(2, "Services", table(("Service", "GPUs", "URL", "Wanted", "Recorded (UTC)"), present)),
        section(2, "Past services", past_table(site, [key for key in keys if site.is_past(key)], with_host=False)),
        section(2, "Latest events", event_table.latest(site, site.story.by_host.get(name, []), LATEST_EVENTS, name)),
    )


def _machine(host: Host | None, hardware: Hardware | None) -> str:
    address = facts([("Address", code(host.connection.address) if host else None)])
    if hardware is None:
        return paragraphs(address, "This host has not been read yet, so all below is as the inventory declares it.")
    seen = (("System", hardware.system), ("CPU", hardware.cpu), ("Memory", hardware.memory))
    return f"{address}\n{facts((label, value and text(value)) for label, value in seen)}".strip()


def _gpu_rows(site: Site, host: Host | None, hardware: Hardware) -> Iterator[list[str]]:
    declared = host.gpus if host else {}
    for gpu in declared.values():
        assert host
        card = next((card for card in hardware.gpus if card.name == gpu.name), UNSEEN)
        model = (card.model or gpu.model or gpu.vendor.upper()) + (f" ({gpu.arch})" if gpu.arch else "")
        memory = card.memory or (gib(gpu.memory) if gpu.memory else "unknown")
        words = (
            gpu.name,
            model,
            memory + ", unified" * gpu.unified,
            card.pci or gpu.pci or "",
            card.driver or "unknown",
        )
        yield [*map(text, words), cell(site.on_gpu(host.name, gpu.name))]
    for card in hardware.gpus:
        if card.name not in declared:
            seen = (card.model, card.memory, card.pci, card.driver)
            yield ["not declared", *(text(word or "unknown") for word in seen), ", ".join(map(code, card.holders))]


def _storage(host: Host | None, hardware: Hardware) -> str:
    volumes = [(code(volume.mount), text(volume.filesystem), text(volume.size)) for volume in hardware.storage]
    found = table(("Mount", "File system", "Size"), volumes)
    if host is None:
        return found
    declared = facts(
        [
            ("Downloads go to", host.settings.hf_home and code(host.settings.hf_home)),
            ("Must be mounted", ", ".join(map(code, host.settings.mounts))),
        ]
    )
    return paragraphs(found, declared)


def past_table(site: Site, keys: list[Key], with_host: bool) -> str:
    rows = []
    for key in keys:
        retirement = site.story.life(key).retirement
        when = retirement.day if retirement else "see its note" if site.service(key) else "left the inventory"
        link = site.service_link(key, with_host)
        rows.append((cell(link), when, text(site.reason(key) or ""), cell(site.successor_link(key) or "")))
    return table(("Service", "Retired", "Why", "Successor"), rows)
