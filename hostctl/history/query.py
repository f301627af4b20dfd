"""Choosing events by host, service and day."""

from datetime import date
from typing import NamedTuple

from hostctl.agent.messages.events import Event
from hostctl.errors import InvalidInput
from hostctl.history.lineage import trace_lineage
from hostctl.inventory.model.fleet import Fleet, split_reference
from hostctl.inventory.model.values import suggestion


class EventSubject(NamedTuple):
    """What an event is about: a service, or a host as a whole."""

    host: str
    service: str | None = None

    @property
    def label(self) -> str:
        return f"{self.host}/{self.service}" if self.service else self.host


def find_subjects(fleet: Fleet, events: list[Event], name: str) -> set[EventSubject]:
    """Return the host, or the services, that a user means.

    One that has left the inventory still has its history, and a name that a service has left still leads to it.
    """
    lineage = trace_lineage(events)
    pairs = {lineage.heirs.get((event.host, event.id)) or (event.host, event.service) for event in events}
    known = {EventSubject(*pair) for pair in pairs}
    known |= {EventSubject(service.host, service.name) for service in fleet.services()}
    hosts = {*fleet.hosts, *(subject.host for subject in known)}
    if name in hosts:
        return {EventSubject(name)}
    host, service = split_reference(name)
    found = {subject for subject in known if subject.service == service and host in ("", subject.host)}
    if not found:
        found = {
            EventSubject(*new) for old, new in lineage.moved.items() if old.name == service and host in ("", old.host)
        }
    if found:
        return found
    names = hosts | {subject.label if host else subject.service for subject in known if subject.service}
    raise InvalidInput(f"there is no host or service named {name}; {suggestion(name, names)}")


def one_subject(fleet: Fleet, events: list[Event], name: str) -> EventSubject:
    """Return the one host or service that a user means, or raise InvalidInput."""
    found = sorted(find_subjects(fleet, events, name))
    if len(found) > 1:
        raise InvalidInput(f"{name} is on several hosts; say which: {', '.join(subject.label for subject in found)}")
    return found[0]


def events_about(events: list[Event], subjects: set[EventSubject]) -> list[Event]:
    """Return the events of these hosts and services, with those from before a service's renames and moves."""
    heirs = trace_lineage(events).heirs
    return [
        event
        for event in events
        if (event.host, None) in subjects or heirs.get((event.host, event.id), (event.host, event.service)) in subjects
    ]


def select(fleet: Fleet, events: list[Event], name: str | None, first: date | None, last: date | None) -> list[Event]:
    """Return the events of a host or a service, from the first day to the last. None sets no limit."""
    if first and last and first > last:
        raise InvalidInput(f"--since {first} is after --until {last}; swap them")
    if name is not None:
        events = events_about(events, find_subjects(fleet, events, name))
    earliest = (first or date.min).isoformat()
    latest = (last or date.max).isoformat()
    return [event for event in events if earliest <= event.day <= latest]
