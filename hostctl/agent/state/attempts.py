"""What the host's history says of the last time that some settings were tried."""

import json
from contextlib import suppress

from hostctl.agent.messages.codec import Malformed, decode
from hostctl.agent.messages.events import Event
from hostctl.agent.messages.going_back import FailedAttempt
from hostctl.agent.messages.outcome import Outcome
from hostctl.agent.state.events import newest_lines
from hostctl.agent.state.paths import Paths

_ENDINGS = {Outcome.REFUSED: "refused", Outcome.ROLLED_BACK: "rolled back", Outcome.FAILED: "not restored in full"}


def find_failed_attempt(paths: Paths, service: str, revision: str | None) -> FailedAttempt | None:
    """Return the last change that asked for this revision of the service, unless it went through."""
    event = _last_step(paths, service, revision)
    if event is None or event.outcome not in _ENDINGS:
        return None
    cause = "no cause was recorded"
    if event.failure:
        cause = event.failure.summary
        if event.failure.service not in (None, service):
            cause = f"{event.failure.service}: {cause}"
    return FailedAttempt(
        action=event.action,
        by=event.by or "someone",
        time=event.time,
        change=event.change,
        outcome=Outcome(event.outcome),
        cause=cause,
    )


def describe_failed_settings(service: str, attempt: FailedAttempt, *, has_run: bool) -> str:
    """Say for `status` why the settings in the inventory are not the ones that run."""
    advice = f"Correct them, or take them back with `hostctl rollback {service}`"
    if attempt.action == "rollback":
        advice = f"`hostctl rollback {service}` tries again, and `hostctl rollback {service} --to today` gives it up"
    elif not has_run:
        advice = "Put that right, and run `hostctl deploy`"
    ending = _ENDINGS[attempt.outcome]
    cause = attempt.cause.rstrip(".")
    return f"its settings in the inventory were tried ({attempt.describe()}) and {ending}: {cause}. {advice}"


def _last_step(paths: Paths, service: str, revision: str | None) -> Event | None:
    name = json.dumps(service).encode()
    for line in newest_lines(paths):
        if name not in line:
            continue
        with suppress(ValueError, Malformed):
            event = decode(Event, json.loads(line))
            if event.service == service and event.step and event.revision == revision:
                return event
    return None
