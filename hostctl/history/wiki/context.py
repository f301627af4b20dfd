"""Everything that the pages are made from, and the phrases that several of them share."""

from collections.abc import Iterable, Mapping
from dataclasses import field
from datetime import UTC, datetime, timedelta
from functools import cached_property

from hostctl.agent.frozen import frozen
from hostctl.agent.messages.collect import Hardware
from hostctl.agent.messages.events import TIME_FORMAT, Event
from hostctl.agent.redact import mask_likely_secrets
from hostctl.engines.names import service_url
from hostctl.history.wiki import layout
from hostctl.history.wiki.layout import NoteLayout
from hostctl.history.wiki.local_time import local_time
from hostctl.history.wiki.markdown import code, text
from hostctl.history.wiki.note_index import fold, is_note, portable, title
from hostctl.history.wiki.timeline import ServiceHistory, ServiceKey, Timeline
from hostctl.inventory.model.fleet import Fleet, Service

UNLISTED = "not in the inventory"
# Two clocks that are both in order can differ by this much, and a page should not change for that.
CLOCK_DRIFT = timedelta(minutes=5)


@frozen
class WikiContext:
    fleet: Fleet
    timeline: Timeline
    hardware: Mapping[str, Hardware]
    layout: NoteLayout
    hosts: list[str]
    services: list[ServiceKey]
    """Past and present, like `hosts`."""
    _links: dict[tuple[ServiceKey, bool], str] = field(default_factory=dict)

    def service(self, key: ServiceKey) -> Service | None:
        """Return the inventory's entry, if it still has one."""
        host = self.fleet.hosts.get(key.host)
        return host.services.get(key.name) if host else None

    def history(self, key: ServiceKey) -> ServiceHistory:
        return self.timeline.services.get(key) or ServiceHistory()

    def wanted(self, key: ServiceKey) -> str:
        service = self.service(key)
        return service.state if service else UNLISTED

    def is_available(self, key: ServiceKey) -> bool:
        """Whether the record leaves it running, or to be started by a request."""
        history = self.history(key)
        return bool(history.running or history.on_demand_since)

    def is_past(self, key: ServiceKey) -> bool:
        return self.wanted(key) in ("retired", UNLISTED) and not self.history(key).running

    def recorded(self, key: ServiceKey) -> str:
        """Return one word for where the record leaves the service."""
        history = self.history(key)
        if history.running:
            return "running"
        if history.on_demand_since:
            return "on demand"
        if history.retirement:
            return "retired"
        return "unknown" if history.running is None else "stopped"

    def recorded_since(self, key: ServiceKey) -> str:
        history = self.history(key)
        if history.retirement and not history.running:
            return f"retired on {history.retirement.day}"
        if history.on_demand_since:
            return f"on demand {self._since(history.on_demand_since)}"
        if history.since is None:
            return "no start or stop recorded"
        return f"{self.recorded(key)} {self._since(history.since)}"

    def gpus(self, key: ServiceKey) -> list[str]:
        """Return the GPUs that the inventory gives it or, once that no longer says, those that it last ran on."""
        service = self.service(key)
        if service and (service.gpus or service.state != "retired"):
            return [gpu.name for gpu in service.gpus]
        return self.history(key).gpus

    def url(self, key: ServiceKey) -> str | None:
        service = self.service(key)
        if service is None or service.state == "retired":
            return None
        return service_url(self.fleet.hosts[key.host], service)

    def has_own_note(self, key: ServiceKey) -> bool:
        path = self.layout.paths.get(layout.service_block(key), "")
        return fold(title(path)) == fold(portable(layout.default_title(key)))

    def link(self, block: str, label: str, heading: str | None = None) -> str:
        path = self.layout.paths.get(block)
        return self.layout.vault.link(path, label, heading) if path else text(label)

    def host_link(self, host: str) -> str:
        return self.link(layout.host_block(host), host)

    def service_link(self, key: ServiceKey, with_host: bool = False) -> str:
        if (key, with_host) not in self._links:
            full = layout.default_title(key)
            label = full if with_host else key.name
            self._links[key, with_host] = self._link_to_service(self._follow(key), label)
        return self._links[key, with_host]

    def _follow(self, key: ServiceKey) -> ServiceKey:
        """Return what a service is called today, unless another has its old name."""
        return key if key in self.services else self.timeline.moved.get(key, key)

    def _link_to_service(self, key: ServiceKey, label: str) -> str:
        full = layout.default_title(key)
        heading = None if self.has_own_note(key) or text(full) != full else full
        return self.link(layout.service_block(key), label, heading)

    def service_links(self, keys: Iterable[ServiceKey], seen_from: str) -> str:
        return ", ".join(self.service_link(key, with_host=key.host != seen_from) for key in keys)

    def fleet_links(self) -> str:
        return f"{self.link(layout.FLEET, 'Fleet')} · {self.link(layout.TIMELINE, 'Timeline')}"

    def reason(self, key: ServiceKey) -> str | None:
        """Return why it was retired, by the inventory or else by the record."""
        for source in (self.service(key), self.history(key).retirement):
            if source and source.reason:
                return mask_likely_secrets(source.reason, prose=True)
        return None

    def successor_name(self, key: ServiceKey) -> str | None:
        for source in (self.service(key), self.history(key).retirement):
            if source and source.successor:
                return source.successor
        return None

    def find_service(self, reference: str, host: str) -> ServiceKey | None:
        """Return the service that `name` or `host/name` means. One on this host comes first."""
        named_host, _, name = reference.rpartition("/")
        anywhere = [key for key in self.services if key.name == name and named_host in ("", key.host)]
        here = [key for key in anywhere if key.host == host]
        gone = [key for key in self.timeline.moved if key.name == name and named_host in ("", key.host)]
        candidates = here or anywhere or [self._follow(key) for key in gone]
        return candidates[0] if len(candidates) == 1 else None

    @cached_property
    def successors(self) -> dict[ServiceKey, ServiceKey | None]:
        names = {key: self.successor_name(key) for key in self.services if self.is_past(key)}
        return {key: self.find_service(name, key.host) for key, name in names.items() if name}

    def successor_link(self, key: ServiceKey) -> str | None:
        """Return a link to the successor, which is a service or else a note, or just its name if it is neither."""
        name = self.successor_name(key)
        if name is None:
            return None
        if successor := self.find_service(name, key.host):
            return self.service_links([successor], key.host)
        notes = [path for path in self.layout.vault.find(name.removeprefix("[[").removesuffix("]]")) if is_note(path)]
        return self.layout.vault.link(notes[0]) if len(notes) == 1 else text(name)

    def on_gpu(self, host: str, gpu: str) -> str:
        """Say what has a GPU by the record, and what should have it where the inventory says otherwise."""
        running = self.timeline.running_on(host, gpu)
        enabled = [key for key in self.services if key.host == host and self.wanted(key) == "enabled"]
        absent = [key for key in enabled if gpu in self.gpus(key) and key not in running]
        on_demand = [key for key in absent if self.history(key).on_demand_since]
        waiting = [key for key in absent if key not in on_demand]
        others = self._other_holders(host, gpu, running + absent)
        hold = self.timeline.holds.get((host, gpu))
        parts = []
        if running:
            parts.append(self.service_links(running, host))
        if hold:
            why = f" ({text(hold.reason)})" if hold.reason else ""
            parts.append(f"kept free by {text(hold.by or 'someone')} {self._since(hold)}{why}")
        if on_demand:
            parts.append(f"{self.service_links(on_demand, host)} (on demand)")
        if waiting:
            parts.append(f"{self.service_links(waiting, host)} (enabled, but not recorded as running)")
        if others:
            parts.append(f"{', '.join(map(code, others))} (seen at the last collection)")
        return "; ".join(parts) or "nothing recorded"

    def _other_holders(self, host: str, gpu: str, named: list[ServiceKey]) -> list[str]:
        if host not in self.hardware:
            return []
        units = {f"{key.name}.service" for key in named}
        cards = [card for card in self.hardware[host].cards if card.name == gpu]
        return [holder for card in cards for holder in card.holders if holder not in units]

    def _since(self, event: Event) -> str:
        """Say when the state that an event brought about began. A time that is yet to come cannot be right."""
        # Around a change of the clocks, a local time that has passed can be an hour ahead.
        now = datetime.now(UTC) + CLOCK_DRIFT
        moments = [now, now - timedelta(hours=1)]
        latest = max(local_time(moment.strftime(TIME_FORMAT), self.fleet.timezone) for moment in moments)
        if event.time > latest:
            return "since an unknown time (the host's clock was ahead)"
        return f"since {event.when}"
