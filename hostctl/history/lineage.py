"""Following services through their renames and moves. Events keep the names of their time, and are never rewritten."""

from collections.abc import Sequence

from hostctl.agent.frozen import frozen
from hostctl.agent.messages.events import Event
from hostctl.history.wiki.timeline import ServiceHistory, ServiceKey, Timeline


@frozen
class Lineage:
    heirs: dict[tuple[str, str], ServiceKey]
    """By the host and the id of each event from before a rename or a move, what its service is called today."""
    moved: dict[ServiceKey, ServiceKey]
    """For each name that a service has left, what the last one to leave it is called today."""

    def current_key(self, event: Event) -> ServiceKey | None:
        """Return today's name of the service that an event is about."""
        if event.service is None:
            return None
        return self.heirs.get((event.host, event.id)) or ServiceKey(event.host, event.service)


def trace_lineage(events: Sequence[Event]) -> Lineage:
    """Return where the services of these events, which are in order, have gone. A name may have been used again."""
    lineage = Lineage({}, {})
    today: dict[tuple[str, str | None], ServiceKey] = {}
    for event in reversed(events):
        if (event.formerly or event.becomes) and event.outcome == "done":
            here = f"{event.host}/{event.service}"
            origin = _parse_label(event.formerly or here)
            destination = _parse_label(event.becomes or here)
            today[origin] = today.get(destination, destination)
            lineage.moved.setdefault(origin, today[origin])
        if event.formerly and event.outcome != "done":
            # The new name never came to be, so the attempt is part of the old one's history.
            origin = _parse_label(event.formerly)
            lineage.heirs[event.host, event.id] = today.get(origin, origin)
        elif today and (heir := today.get((event.host, event.service))):
            lineage.heirs[event.host, event.id] = heir
    return lineage


def follow_moves(timeline: Timeline) -> None:
    """Give each service the events of its earlier names, and drop the names that have none left."""
    lineage = trace_lineage(timeline.events)
    if not lineage.heirs:
        return
    timeline.moved = lineage.moved
    for history in timeline.services.values():
        history.events = []
    for event in timeline.events:
        if key := lineage.current_key(event):
            timeline.services.setdefault(key, ServiceHistory()).events.append(event)
    timeline.services = {key: history for key, history in timeline.services.items() if history.events}


def _parse_label(label: str) -> ServiceKey:
    host, _, name = label.rpartition("/")
    return ServiceKey(host, name)
