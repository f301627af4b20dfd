"""What the record shows really happened, as opposed to what the inventory wants."""

from collections import defaultdict
from dataclasses import dataclass, field
from typing import NamedTuple

from hostctl.history.events import Event


class Key(NamedTuple):
    host: str
    name: str


class Span(NamedTuple):
    """A stretch of time in which a service held a GPU or, without a service, in which the GPU was kept free."""

    host: str
    gpu: str
    service: str | None
    start: str
    end: str | None


@dataclass
class Life:
    """One service's events, and where they leave it."""

    events: list[Event] = field(default_factory=list)
    running: bool | None = None
    since: Event | None = None
    """The event with which `running` took its value."""
    gpus: list[str] = field(default_factory=list)
    """Those that it runs on, or last ran on."""
    started: Event | None = None
    retirement: Event | None = None


@dataclass
class Story:
    events: list[Event]
    lives: dict[Key, Life] = field(default_factory=dict)
    holds: dict[Key, Event] = field(default_factory=dict)
    """By host and GPU, the free-gpu that nothing has restored."""
    by_host: dict[str, list[Event]] = field(default_factory=lambda: defaultdict(list))
    closed: list[Span] = field(default_factory=list)

    def life(self, key: Key) -> Life:
        return self.lives.get(key) or Life()

    def running_on(self, host: str, gpu: str) -> list[Key]:
        return [key for key, life in self.lives.items() if life.running and key.host == host and gpu in life.gpus]

    def open_spans(self) -> list[Span]:
        held = [Span(key.host, key.name, None, event.time, None) for key, event in self.holds.items()]
        return held + [
            Span(key.host, gpu, key.name, life.since.time, None)
            for key, life in self.lives.items()
            if life.running and life.since
            for gpu in life.gpus
        ]


def tell(events: list[Event]) -> Story:
    """Follow the events, which are in order."""
    story = Story(events)
    lives: dict[tuple[str, str], Life] = defaultdict(Life)
    for event in events:
        story.by_host[event.host].append(event)
        if event.service is not None:
            _follow(lives[event.host, event.service], event, story.closed)
        if event.action in ("free-gpu", "restore-gpu") and event.outcome == "done":
            _follow_hold(story, event)
    story.lives = {Key(*key): lives[key] for key in sorted(lives)}
    return story


def _follow(life: Life, event: Event, closed: list[Span]) -> None:
    life.events.append(event)
    done = event.outcome == "done"
    if event.retires:
        life.retirement = event
        # Where its unit had gone already, the host had nothing to do, and so did not say.
        event = event._replace(running=bool(event.running))
    elif done and (event.running or event.step):
        life.retirement = None
    if event.running is None:
        return
    # A change that did not go through names the GPUs that it asked for, and a free or restore those that it is about.
    names_its_gpus = done and event.running and event.step and event.action != "restore-gpu"
    gpus = event.gpus if event.gpus is not None and (names_its_gpus or not life.gpus) else life.gpus
    if event.running != life.running or gpus != life.gpus:
        if life.running and life.since:
            closed += [Span(event.host, gpu, event.service, life.since.time, event.time) for gpu in life.gpus]
        life.running, life.since, life.gpus = event.running, event, gpus
    # A change that restarts nothing measures no memory.
    same_start = life.started and life.started.revision == event.revision and not event.memory_mib
    if done and event.running and event.revision and not same_start:
        life.started = event


def _follow_hold(story: Story, event: Event) -> None:
    for gpu in event.gpus or ():
        if event.action == "free-gpu":
            story.holds.setdefault(Key(event.host, gpu), event)
        elif hold := story.holds.pop(Key(event.host, gpu), None):
            story.closed.append(Span(event.host, gpu, None, hold.time, event.time))
