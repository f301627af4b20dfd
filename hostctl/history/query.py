"""Choosing events by host, service and day."""

from datetime import date

from hostctl.errors import InvalidInput
from hostctl.history.events import Event
from hostctl.inventory.model.fleet import Fleet
from hostctl.inventory.model.values import suggestion


def subjects(fleet: Fleet, events: list[Event], name: str) -> set[tuple[str, str | None]]:
    """The host, or the services, that a user means. One that has left the inventory still has its history."""
    known = {(event.host, event.service) for event in events} | {(s.host, s.name) for s in fleet.services()}
    known |= {(host, None) for host in (*fleet.hosts, *(host for host, _ in known))}
    if (name, None) in known:
        return {(name, None)}
    host, _, service = name.removesuffix(".service").rpartition("/")
    if found := {subject for subject in known if subject[1] == service and host in ("", subject[0])}:
        return found
    names = {f"{h}/{s}" if host and s else s or h for h, s in known}
    raise InvalidInput(f"there is no host or service named {name}; {suggestion(name, names)}")


def one_subject(fleet: Fleet, events: list[Event], name: str) -> tuple[str, str | None]:
    found = sorted(subjects(fleet, events, name))
    if len(found) > 1:
        raise InvalidInput(f"{name} is on several hosts; say which: {', '.join(f'{h}/{s}' for h, s in found)}")
    return found[0]


def select(fleet: Fleet, events: list[Event], name: str | None, first: date | None, last: date | None) -> list[Event]:
    if first and last and first > last:
        raise InvalidInput(f"--since {first} is after --until {last}; swap them")
    if name is not None:
        chosen = subjects(fleet, events, name)
        events = [event for event in events if (event.host, None) in chosen or (event.host, event.service) in chosen]
    earliest, latest = (first or date.min).isoformat(), (last or date.max).isoformat()
    return [event for event in events if earliest <= event.day <= latest]
