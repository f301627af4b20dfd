"""The order of events: by time, except that a host's own order wins over its clock, which may have jumped."""

import heapq
from collections import defaultdict
from collections.abc import Mapping, Sequence
from operator import attrgetter

from hostctl.agent.messages.events import HOLD_ACTIONS, START_OF_LOG, Event


def in_order(records: Sequence[Mapping[str, Event]]) -> list[Event]:
    """Return the events of all hosts, oldest first. Each record has one host's events by id, as its file has them."""
    if all(_is_in_order(record) for record in records):
        return sorted((event for record in records for event in record.values()), key=attrgetter("time"))
    events: list[Event] = []
    sort_times: list[str] = []
    for record in records:
        latest = ""
        for event in _order_one_host(record):
            # An event sorts no earlier than the one before it, so that merging the hosts keeps each one's order.
            if event.time > latest:
                latest = event.time
            events.append(event)
            sort_times.append(latest)
    return [events[index] for index in sorted(range(len(events)), key=sort_times.__getitem__)]


def _order_one_host(record: Mapping[str, Event]) -> list[Event]:
    """Take again and again the earliest event whose predecessor has been taken. A tie goes to the earlier line."""
    events = list(record.values())
    ready: list[tuple[str, int]] = []
    waiting_for: dict[str, list[int]] = defaultdict(list)
    for index, predecessor in enumerate(_predecessors(record)):
        if predecessor is None:
            heapq.heappush(ready, (events[index].time, index))
        else:
            waiting_for[predecessor].append(index)

    ordered = []
    while ready:
        _, index = heapq.heappop(ready)
        ordered.append(events[index])
        for follower in waiting_for.pop(events[index].id, ()):
            heapq.heappush(ready, (events[follower].time, follower))
    # Lines that were moved by hand can follow each other in a circle. Those events are kept too.
    in_a_circle = sorted(index for followers in waiting_for.values() for index in followers)
    return ordered + [events[index] for index in in_a_circle]


def _is_in_order(record: Mapping[str, Event]) -> bool:
    """Return whether the lines agree with both the clock and the host's order, as they usually do."""
    seen = set()
    latest = ""
    for event in record.values():
        if event.time < latest or (event.follows in record and event.follows not in seen):
            return False
        seen.add(event.id)
        latest = event.time
    return True


def _predecessors(record: Mapping[str, Event]) -> list[str | None]:
    """Return, for each event, the id of the one that it must come after, or None if only its time places it.

    Where `follows` does not say, the order of the lines does. Every laptop collects in the host's order, and git's
    union merge keeps the order of each side, so a host's events first appear in a merged file in that order too.
    """
    predecessors: list[str | None] = []
    previous_from_host = None
    followed = {event.follows for event in record.values()}
    for event in record.values():
        if not _is_from_host(event) and event.id not in followed:
            predecessors.append(None)
            continue
        if event.follows == START_OF_LOG:
            predecessors.append(None)
        elif event.follows in record:
            predecessors.append(event.follows)
        else:
            predecessors.append(previous_from_host)
        previous_from_host = event.id
    return predecessors


def _is_from_host(event: Event) -> bool:
    """An event without `follows` is known as the host's by what it says: only a host reports what runs or is held."""
    return event.follows is not None or event.running is not None or event.action in HOLD_ACTIONS
