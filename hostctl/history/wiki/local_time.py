"""The record's times, which are in UTC, as the clock shows them in the wiki's time zone."""

from datetime import datetime
from zoneinfo import ZoneInfo

from hostctl.agent.messages.events import Event


def local_time(time: str, zone: str) -> str:
    """Return a time of the record in the same spelling, less the Z unless the zone is UTC."""
    if zone == "UTC":
        return time
    try:
        return datetime.fromisoformat(time).astimezone(ZoneInfo(zone)).isoformat()[:19]
    except (ValueError, OverflowError):
        return time  # It was mended badly, or lies at the very edge of the calendar.


def with_local_times(events: list[Event], zone: str) -> list[Event]:
    """Return the events for the pages alone. They must be in order already, since a local hour can come twice."""
    if zone == "UTC":
        return events
    return [event._replace(time=local_time(event.time, zone)) for event in events]
