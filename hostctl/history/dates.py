"""Days, as people type them."""

import re
from contextlib import suppress
from datetime import UTC, date, datetime, timedelta

from hostctl.errors import InvalidInput

SPELLINGS = ("%Y %m %d", "%d %b %Y", "%d %B %Y", "%b %d %Y", "%B %d %Y")
AMBIGUOUS_SPELLINGS = ("%d %m %Y", "%m %d %Y")


def parse_day(text: str) -> date:
    """Read any spelling that can mean only one day. Days are in UTC, like the record."""
    typed = text.strip().lower()
    today = datetime.now(UTC).date()
    if typed == "today":
        return today
    if typed == "yesterday":
        return today - timedelta(days=1)
    if re.match(r"\d{4}-\d\d-\d\d[t ]\d\d:", typed):
        with suppress(ValueError):
            moment = datetime.fromisoformat(typed.upper())
            return moment.replace(tzinfo=moment.tzinfo or UTC).astimezone(UTC).date()
    without_ordinals = re.sub(r"(?<=\d)(st|nd|rd|th)\b", "", typed)
    words = re.sub(r"[-/.,\s]+", " ", without_ordinals).strip()
    words = re.sub(r"^(\d{4})(\d\d)(\d\d)$", r"\1 \2 \3", words)
    readings = _readings(words, SPELLINGS) or _readings(words, AMBIGUOUS_SPELLINGS)
    if len(readings) > 1:
        raise InvalidInput(f"{text!r} could be {' or '.join(map(str, readings))}. Write the one that you mean.")
    if not readings:
        raise InvalidInput(f"{text!r} is not a day. Write it like 2026-08-16.")
    return readings[0]


def _readings(words: str, spellings: tuple[str, ...]) -> list[date]:
    days = set()
    for spelling in spellings:
        try:
            days.add(datetime.strptime(words, spelling).date())
        except ValueError:
            continue
    return sorted(days)
