"""What the record shows really happened, as opposed to what the inventory wants."""

from collections import defaultdict
from dataclasses import dataclass, field
from typing import NamedTuple

from hostctl.agent.messages.events import HOLD_ACTIONS, Event


class ServiceKey(NamedTuple):
    host: str
    name: str


class GpuSpan(NamedTuple):
    """A stretch of time in which a service held a GPU or, without a service, in which the GPU was kept free."""

    host: str
    gpu: str
    service: str | None
    start: str
    end: str | None


@dataclass
class ServiceHistory:
    """One service's events, and where they leave it."""

    events: list[Event] = field(default_factory=list)
    running: bool | None = None
    since: Event | None = None
    """The event with which `running` took its value."""
    gpus: list[str] = field(default_factory=list)
    """Those that it runs on, or last ran on."""
    started: Event | None = None
    """Its last start that was proved."""
    retirement: Event | None = None
    on_demand_since: Event | None = None
    """While this is set, the record cannot tell when it runs, and `running` is false."""


@dataclass
class Timeline:
    """All events, and where they leave the fleet."""

    events: list[Event]
    services: dict[ServiceKey, ServiceHistory] = field(default_factory=dict)
    holds: dict[tuple[str, str], Event] = field(default_factory=dict)
    """By host and GPU, the free-gpu that nothing has restored."""
    by_host: dict[str, list[Event]] = field(default_factory=lambda: defaultdict(list))
    ended_spans: list[GpuSpan] = field(default_factory=list)
    moved: dict[ServiceKey, ServiceKey] = field(default_factory=dict)
    """What each service that was renamed or moved is called today."""
    eventful_changes: set[str] = field(default_factory=set)
    """The ids of the changes that did more than update units in place."""

    def running_on(self, host: str, gpu: str) -> list[ServiceKey]:
        return [
            key
            for key, history in self.services.items()
            if history.running and key.host == host and gpu in history.gpus
        ]

    def open_spans(self) -> list[GpuSpan]:
        spans = [GpuSpan(host, gpu, None, event.time, None) for (host, gpu), event in self.holds.items()]
        for key, history in self.services.items():
            if history.running and history.since:
                spans += [GpuSpan(key.host, gpu, key.name, history.since.time, None) for gpu in history.gpus]
        return spans


def replay(events: list[Event]) -> Timeline:
    """Return where these events, which are in order, leave each service and each GPU."""
    timeline = Timeline(events)
    histories: dict[tuple[str, str], ServiceHistory] = defaultdict(ServiceHistory)
    for event in events:
        timeline.by_host[event.host].append(event)
        if event.change and event.step not in (None, "update"):
            timeline.eventful_changes.add(event.change)
        if event.service is not None:
            _apply_to_service(histories[event.host, event.service], event, timeline.ended_spans)
        # One that failed says so if it had placed or lifted its hold by then.
        if event.action in HOLD_ACTIONS and (event.outcome == "done" or "held" in (event.details or {})):
            _apply_to_holds(timeline, event)
    timeline.services = {ServiceKey(*key): histories[key] for key in sorted(histories)}
    return timeline


def _apply_to_service(history: ServiceHistory, event: Event, ended_spans: list[GpuSpan]) -> None:
    history.events.append(event)
    done = event.outcome == "done"
    running = event.running
    if event.retires:
        history.retirement = event
        # If its unit had gone already, the host had nothing to do, and so did not say that it is stopped.
        running = bool(running)
    elif done and (running or event.step):
        history.retirement = None
    if running is None:
        return
    _note_on_demand(history, event)
    # One that was proved may have made room for the next before the change ended.
    was_proved = done and (running or bool(event.on_demand))
    if history.on_demand_since:
        running = False

    # A change that did not go through names the GPUs that it asked for, and a free or restore those that it is about.
    names_its_gpus = was_proved and event.step and event.action != "restore-gpu"
    gpus = history.gpus
    if event.gpus is not None and (names_its_gpus or not history.gpus):
        gpus = event.gpus
    if running != history.running or gpus != history.gpus:
        if history.running and history.since:
            for gpu in history.gpus:
                ended_spans.append(GpuSpan(event.host, gpu, event.service, history.since.time, event.time))
        history.running = running
        history.since = event
        history.gpus = gpus

    # A change that restarts nothing measures no memory.
    is_same_start = history.started and history.started.revision == event.revision and not event.memory_mib
    if was_proved and event.revision and not is_same_start:
        history.started = event


def _note_on_demand(history: ServiceHistory, event: Event) -> None:
    if event.on_demand and history.on_demand_since is None:
        history.on_demand_since = event
    elif event.on_demand is False and history.on_demand_since:
        history.on_demand_since = None
        history.since = event


def _apply_to_holds(timeline: Timeline, event: Event) -> None:
    for gpu in event.gpus or ():
        if event.action == "free-gpu":
            timeline.holds.setdefault((event.host, gpu), event)
        elif hold := timeline.holds.pop((event.host, gpu), None):
            timeline.ended_spans.append(GpuSpan(event.host, gpu, None, hold.time, event.time))
