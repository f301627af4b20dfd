"""A host's note."""

from collections.abc import Sequence

from hostctl.agent.messages.collect import CardFacts, Hardware
from hostctl.history.wiki import event_table
from hostctl.history.wiki.context import WikiContext
from hostctl.history.wiki.markdown import cell, code, facts, paragraphs, section, table, text
from hostctl.history.wiki.timeline import ServiceKey
from hostctl.inventory.model.fleet import Gpu, Host

LATEST_EVENTS = 20


def gib(mib: float) -> str:
    return f"{round(mib / 1024, 1):g} GiB"


def gpu_names(context: WikiContext, key: ServiceKey) -> str:
    gpus = context.gpus(key)
    if gpus:
        return text(", ".join(gpus))
    return "" if context.is_past(key) else "CPU"


def body(context: WikiContext, name: str) -> str:
    host = context.fleet.hosts.get(name)
    hardware = context.hardware.get(name)
    keys = [key for key in context.services if key.host == name]
    present = [_service_row(context, key) for key in keys if not context.is_past(key)]
    past = [key for key in keys if context.is_past(key)]
    heads = ("Service", "GPUs", "URL", "Wanted", f"Recorded ({context.fleet.timezone})")
    events = context.timeline.by_host.get(name, [])
    return paragraphs(
        context.fleet_links(),
        None if host else "This host is no longer in the inventory.",
        section(2, "Hardware", _machine(host, hardware)),
        section(2, "GPUs", _gpu_table(context, host, hardware.cards if hardware else ())),
        section(2, "Storage", _storage(host, hardware)),
        section(2, "Services", table(heads, present)),
        section(2, "Past services", past_table(context, past, with_host=False)),
        section(2, "Latest events", event_table.latest(context, events, LATEST_EVENTS, name)),
    )


def _service_row(context: WikiContext, key: ServiceKey) -> list[str]:
    link = cell(context.service_link(key))
    url = code(context.url(key) or "")
    return [link, gpu_names(context, key), url, context.wanted(key), context.recorded_since(key)]


def _machine(host: Host | None, hardware: Hardware | None) -> str:
    address = ("Address", code(host.connection.address) if host else None)
    if hardware is None:
        unread = "This host has not been read yet, so all below is as the inventory declares it."
        return paragraphs(facts([address]), unread)
    seen = [("System", hardware.system), ("CPU", hardware.cpu), ("Memory", hardware.memory)]
    return facts([address, *((label, text(value)) for label, value in seen if value)])


def _gpu_table(context: WikiContext, host: Host | None, cards: Sequence[CardFacts]) -> str:
    rows = []
    if host:
        cards_by_name = {card.name: card for card in cards}
        for gpu in host.gpus.values():
            card = cards_by_name.get(gpu.name, CardFacts())
            rows.append([*map(text, _describe_gpu(gpu, card)), cell(context.on_gpu(host.name, gpu.name))])
    for card in cards:
        if host is None or card.name not in host.gpus:
            seen = [text(value or "unknown") for value in (card.model, card.memory, card.pci, card.driver)]
            rows.append(["not declared", *seen, ", ".join(map(code, card.holders))])
    return table(("GPU", "Model", "Memory", "PCI", "Driver", "What holds it"), rows)


def _describe_gpu(gpu: Gpu, card: CardFacts) -> list[str]:
    """What the host has said of a card comes before what the inventory declares."""
    model = card.model or gpu.model or gpu.vendor.upper()
    if gpu.arch:
        model += f" ({gpu.arch})"
    declared_memory = gib(gpu.memory) if gpu.memory else "unknown"
    memory = card.memory or declared_memory
    if gpu.unified:
        memory += ", unified"
    return [gpu.name, model, memory, card.pci or gpu.pci or "", card.driver or "unknown"]


def _storage(host: Host | None, hardware: Hardware | None) -> str:
    volumes = hardware.storage if hardware else ()
    rows = [(code(volume.mount), text(volume.filesystem), text(volume.size)) for volume in volumes]
    found = table(("Mount", "File system", "Size"), rows)
    if host is None:
        return found
    declared = facts(
        [
            ("Downloads go to", code(host.settings.hf_home or "")),
            ("Must be mounted", ", ".join(map(code, host.settings.mounts))),
        ]
    )
    return paragraphs(found, declared)


def past_table(context: WikiContext, keys: list[ServiceKey], with_host: bool) -> str:
    rows = []
    for key in keys:
        retirement = context.history(key).retirement
        if retirement:
            when = retirement.day
        elif context.service(key):
            when = "see its note"
        else:
            when = "left the inventory"
        link = context.service_link(key, with_host)
        rows.append((cell(link), when, text(context.reason(key) or ""), cell(context.successor_link(key) or "")))
    return table(("Service", "Retired", "Why", "Successor"), rows)
