"""How each service's latest start went, as its guard and its probe saw it. A boot forgets it."""

from typing import Any

from hostctl.agent.protocol import Json
from hostctl.agent.state.store import RUN, read_document, write_document

WAITING, REFUSED, FAILED, PROVED = "waiting", "refused", "failed", "proved"
_STARTS = RUN / "starts"


def note_start(service: str, outcome: str, message: str, **facts: Any) -> None:
    write_document(_STARTS / f"{service}.json", {"outcome": outcome, "message": message, **facts})


def last_start(service: str) -> Json:
    return read_document(_STARTS / f"{service}.json") or {"outcome": None, "message": None}


def forget_start(service: str) -> None:
    (_STARTS / f"{service}.json").unlink(missing_ok=True)


def announce(service: str, outcome: str, message: str, **facts: Any) -> None:
    """Note it, and put it in the unit's journal, unless that would only repeat the last line."""
    if outcome != WAITING or last_start(service)["message"] != message:
        note_start(service, outcome, message, **facts)
        print(f"hostctl: {message}", flush=True)
