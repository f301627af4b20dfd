"""Days, as people type them."""

import re
from datetime import UTC, date, datetime, timedelta

from hostctl.errors import InvalidInput

SPELLINGS = ("%Y %m %d", "%d %b %Y", "%d %B %Y", "%b %d %Y", "%B %d %Y")


def parse_day(text: str) -> date:
    """Read any spelling that can mean only one day. Days are in UTC, like the record."""
    typed = text.strip().lower()
    if typed in ("today", "yesterday"):
        return datetime.now(UTC).date() - timedelta(days=typed == "yesterday")
    words = " ".join(re.split(r"[-/.,\s]+", re.sub(r"(?<=\d)(st|nd|rd|th)\b", "", typed))).strip()
    words = re.sub(r"^(\d{4})(\d\d)(\d\d)$", r"\1 \2 \3", words)
    readings = _readings(words, SPELLINGS) or _readings(words, ("%d %m %Y", "%m %d %Y"))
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
