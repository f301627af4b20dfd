"""When a service counts as down and as back, and what is said about that. It is pure."""

from dataclasses import replace
from enum import Enum, auto

from hostctl.agent.state.watches import Outage

REPORT_AFTER_S = 30
# A service that fails again within this long of coming back flaps.
RELAPSE_S = 15 * 60
_SETTLE_FACTOR = 1.5


class Condition(Enum):
    UP = auto()
    UNSETTLED = auto()
    """It is loading or stopping, or has only just ceased to answer. That neither begins an outage nor ends one."""
    RETURNING = auto()
    """It is starting again after a crash, or its guard is waiting for something that is late."""
    DOWN = auto()
    HUNG = auto()
    UNMOUNTED = auto()
    """systemd stopped it to unmount a disk."""
    STOPPED = auto()
    """By hand."""
    KEPT_OFF = auto()


def follow_outage(outage: Outage | None, condition: Condition, now: float) -> Outage | None:
    """Return the outage as it stands after one more round."""
    if condition is Condition.UP:
        return _while_up(outage, now) if outage else None
    if condition is Condition.KEPT_OFF:
        # One that was reported stays open, so that its end is reported too.
        return replace(outage, down_at=None, up_since=None) if outage and is_recorded(outage) else None
    if condition is Condition.UNSETTLED:
        if outage is None:
            return None
        # A load counts as time down only if it follows a failure.
        if outage.down_at is None or outage.is_by_hand:
            return replace(outage, down_at=None)
    return _while_down(outage, condition, now)


def is_recorded(outage: Outage | None) -> bool:
    """Whether the history's last word is that the service is down."""
    return outage is not None and outage.is_recorded and not outage.has_ended


def is_announced(outage: Outage | None) -> bool:
    """Whether the last message said that the service is down."""
    return outage is not None and outage.is_announced and not outage.has_ended


def _while_up(outage: Outage, now: float) -> Outage | None:
    up_since = now if outage.up_since is None else outage.up_since
    up_s = now - up_since
    if up_s < outage.settle_s and not outage.has_ended:
        return replace(outage, down_at=None, up_since=up_since)
    if outage.is_announced and (up_s < RELAPSE_S or not outage.has_ended):
        return replace(outage, has_ended=True)
    return None


def _while_down(outage: Outage | None, condition: Condition, now: float) -> Outage:
    if outage is None:
        outage = Outage(began=now)
    if outage.up_since is not None and outage.is_announced:
        # From now on it has to stay up for longer than it just did.
        outage = replace(outage, settle_s=max(outage.settle_s, _SETTLE_FACTOR * min(now - outage.up_since, RELAPSE_S)))
    if outage.has_ended:
        outage = Outage(began=now, settle_s=outage.settle_s)

    down_s = outage.down_s
    if outage.down_at is not None:
        down_s += now - outage.down_at
    outage = replace(outage, down_s=down_s, down_at=now, up_since=None, is_by_hand=condition is Condition.STOPPED)
    if down_s < REPORT_AFTER_S and condition not in (Condition.HUNG, Condition.UNMOUNTED):
        return outage
    return replace(outage, is_recorded=True, is_announced=outage.is_announced or not outage.is_by_hand)
