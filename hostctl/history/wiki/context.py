"""Everything that the pages are made from, and the phrases that several of them share."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from functools import cached_property

from hostctl.agent.redact import by_look
from hostctl.history.hardware import Hardware
from hostctl.history.wiki import layout
from hostctl.history.wiki.layout import Layout
from hostctl.history.wiki.markdown import code, text
from hostctl.history.wiki.note_index import fold, is_note, portable, title
from hostctl.history.wiki.timeline import Key, Story
from hostctl.inventory.model.fleet import Fleet, Service

UNLISTED = "not in the inventory"


@dataclass(frozen=True)
class Site:
    fleet: Fleet
    story: Story
    hardware: Mapping[str, Hardware]
    layout: Layout
    hosts: list[str]
    services: list[Key]
    """Past and present, like `hosts`."""
    _links: dict[tuple[Key, bool], str] = field(default_factory=dict)

    def service(self, key: Key) -> Service | None:
        return self.fleet.hosts[key.host].services.get(key.name) if key.host in self.fleet.hosts else None

    def wanted(self, key: Key) -> str:
        service = self.service(key)
        return service.state if service else UNLISTED

    def is_past(self, key: Key) -> bool:
        return self.wanted(key) in ("retired", UNLISTED) and not self.story.life(key).running

    def recorded(self, key: Key) -> str:
        """One word for where the record leaves the service."""
        life = self.story.life(key)
        if life.running:
            return "running"
        if life.retirement:
            return "retired"
        return "unknown" if life.running is None else "stopped"

    def recorded_since(self, key: Key) -> str:
        life = self.story.life(key)
        if life.retirement and not life.running:
            return f"retired on {life.retirement.day}"
        return f"{self.recorded(key)} since {life.since.when}" if life.since else "no start or stop recorded"

    def gpus(self, key: Key) -> list[str]:
        """Those that the inventory gives it, or, once the inventory no longer says, those that it last ran on."""
        service = self.service(key)
        if service and (service.gpus or service.state != "retired"):
            return [gpu.name for gpu in service.gpus]
        return self.story.life(key).gpus

    def url(self, key: Key) -> str | None:
        service = self.service(key)
        return self.fleet.hosts[key.host].url(service) if service and service.state != "retired" else None

    def has_own_note(self, key: Key) -> bool:
        path = self.layout.paths.get(layout.service_block(key), "")
        return fold(title(path)) == fold(portable(layout.default_title(key)))

    def link(self, block: str, label: str, heading: str | None = None) -> str:
        path = self.layout.paths.get(block)
        return self.layout.vault.link(path, label, heading) if path else text(label)

    def host_link(self, host: str) -> str:
        return self.link(layout.host_block(host), host)

    def service_link(self, key: Key, with_host: bool = False) -> str:
        if (key, with_host) not in self._links:
            full = layout.default_title(key)
            heading = None if self.has_own_note(key) or text(full) != full else full
            self._links[key, with_host] = self.link(layout.service_block(key), full if with_host else key.name, heading)
        return self._links[key, with_host]

    def service_links(self, keys: Iterable[Key], seen_from: str) -> str:
        return ", ".join(self.service_link(key, with_host=key.host != seen_from) for key in keys)

    def fleet_links(self) -> str:
        return f"{self.link(layout.FLEET, 'Fleet')} · {self.link(layout.TIMELINE, 'Timeline')}"

    def reason(self, key: Key) -> str | None:
        service, retirement = self.service(key), self.story.life(key).retirement
        reason = (service and service.reason) or (retirement and retirement.reason)
        return by_look(reason, prose=True) if reason else None

    def successor_name(self, key: Key) -> str | None:
        service, retirement = self.service(key), self.story.life(key).retirement
        return (service and service.successor) or (retirement and retirement.successor) or None

    def find_service(self, reference: str, host: str) -> Key | None:
        """The service meant by `name` or `host/name`. One on this host comes first."""
        elsewhere, _, name = reference.rpartition("/")
        named = [key for key in self.services if key.name == name and elsewhere in ("", key.host)]
        named = [key for key in named if key.host == host] or named
        return named[0] if len(named) == 1 else None

    @cached_property
    def successors(self) -> dict[Key, Key | None]:
        names = {key: self.successor_name(key) for key in self.services if self.is_past(key)}
        return {key: self.find_service(name, key.host) for key, name in names.items() if name}

    def successor_link(self, key: Key) -> str | None:
        """A successor is a service, or else a note, or else just a name."""
        if not (name := self.successor_name(key)):
            return None
        if successor := self.find_service(name, key.host):
            return self.service_links([successor], key.host)
        notes = [path for path in self.layout.vault.find(name.removeprefix("[[").removesuffix("]]")) if is_note(path)]
        return self.layout.vault.link(notes[0]) if len(notes) == 1 else text(name)

    def on_gpu(self, host: str, gpu: str) -> str:
        """What has the GPU, by the record; and what should have it, where the inventory says otherwise."""
        running = self.story.running_on(host, gpu)
        wanted = [k for k in self.services if k.host == host and self.wanted(k) == "enabled" and gpu in self.gpus(k)]
        parts = [self.service_links(running, host)] if running else []
        if hold := self.story.holds.get(Key(host, gpu)):
            why = f" ({text(hold.reason)})" if hold.reason else ""
            parts.append(f"kept free by {text(hold.by or 'someone')} since {hold.when}{why}")
        if waiting := [key for key in wanted if key not in running]:
            parts.append(f"{self.service_links(waiting, host)} (enabled, but not recorded as running)")
        if strangers := self._strangers(host, gpu, running + waiting):
            parts.append(f"{', '.join(map(code, strangers))} (seen at the last collection)")
        return "; ".join(parts) or "nothing recorded"

    def _strangers(self, host: str, gpu: str, named: list[Key]) -> list[str]:
        units = {f"{key.name}.service" for key in named}
        cards = self.hardware.get(host, Hardware()).gpus
        return [holder for card in cards if card.name == gpu for holder in card.holders if holder not in units]
