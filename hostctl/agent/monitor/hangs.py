"""Telling a hung engine from one that is busy, and a rank that has lost its pipeline. It is pure."""

from collections.abc import Collection
from dataclasses import replace

from hostctl.agent.frozen import frozen
from hostctl.agent.state.watches import Vitals

# Requests may make no progress for this many times the watchdog.
STALL_FACTOR = 10
# A process that computes may be in one step of a long prompt, though a GPU that has hung is also waited for in a loop.
LONGEST_STEP_S = 30 * 60
_WORKING_SHARE = 0.02


@frozen(kw_only=True)
class Sample:
    """One look at a running service."""

    problem: str | None = None
    """What is wrong with its health check."""
    has_requests: bool = False
    progress: str | None = None
    """Figures that change while it gets on with its requests. It is None if they could not be read."""
    cpu_s: float | None = None
    """It is read only when it matters."""


def follow_vitals(vitals: Vitals, sample: Sample, now: float) -> Vitals:
    """Return the vitals after one more sample."""
    is_busy = sample.has_requests and _is_working(vitals, sample, now)
    silent_since = None
    if sample.problem and not is_busy:
        silent_since = now if vitals.silent_since is None else vitals.silent_since

    has_advanced = None not in (sample.progress, vitals.progress) and sample.progress != vitals.progress
    stalled_since = None
    if sample.has_requests:
        stalled_since = now if has_advanced or vitals.stalled_since is None else vitals.stalled_since
    return replace(
        vitals,
        has_answered=vitals.has_answered or sample.problem is None,
        at=now,
        cpu_s=sample.cpu_s,
        progress=sample.progress or vitals.progress,
        silent_since=silent_since,
        stalled_since=stalled_since,
    )


def why_hung(before: Vitals, sample: Sample, now: float, watchdog: float) -> str | None:
    """Say why the service must be restarted, or return None. `before` are its vitals without this sample."""
    vitals = follow_vitals(before, sample, now)
    if vitals.silent_since is not None and now - vitals.silent_since >= watchdog:
        return f"it has been unresponsive for {now - vitals.silent_since:.0f} s: {sample.problem}"
    patience = STALL_FACTOR * watchdog
    if _is_working(before, sample, now):
        patience = max(patience, LONGEST_STEP_S)
    if vitals.stalled_since is not None and now - vitals.stalled_since >= patience:
        return f"its requests have made no progress for {now - vitals.stalled_since:.0f} s"
    return None


def lost_peer(joined: Collection[str], live: Collection[str], closed: Collection[str]) -> str | None:
    """Return the address of a rank that this one has lost. Ranks meet only once, so a newer connection is no help.

    Each connection is the peer's address, a space and its ports. `joined` are those that it had once it had met the
    others, `live` those that it has now, and `closed` those that only the other end has closed.
    """
    kept = set(joined).intersection(live) if joined else live
    lost = _peers([*joined, *closed]) - _peers(kept)
    return min(lost, default=None)


def _peers(connections: Collection[str]) -> set[str]:
    return {connection.partition(" ")[0] for connection in connections}


def _is_working(vitals: Vitals, sample: Sample, now: float) -> bool:
    if sample.cpu_s is None or vitals.cpu_s is None:
        return False
    return sample.cpu_s - vitals.cpu_s > _WORKING_SHARE * (now - vitals.at)
