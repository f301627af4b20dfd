"""How long a service that is down waits for its next start. It is pure."""

from typing import NamedTuple

FIRST_DELAY_S = 15
# With a round to see the failure and one to act, this starts a service within two minutes of its cause going.
SHORT_DELAY_S = 60
# An outage that has lasted this long is no passing fault.
PASSING_FAULT_S = 12 * 60
LONG_DELAY_S = 15 * 60
LONG_LOAD_S = 60
UNIFIED_DELAY_S = 10 * 60
LONGEST_DELAY_S = 2 * 3600


class LastTry(NamedTuple):
    """What the last start of an outage came to."""

    load_s: float
    """How long its load worked."""
    is_waiting: bool
    """It only waits for something else, such as a mount or another rank."""
    endangered_memory: bool

    @property
    def is_costly(self) -> bool:
        return self.load_s > LONG_LOAD_S or self.endangered_memory


def retry_delay(last: LastTry, outage_s: float, *, retries: int, costly_retries: int) -> float:
    """Return the seconds from a failure to the next start.

    `retries` is how many this outage has had, and `costly_retries` how many of them followed a costly one.
    """
    delay = min(FIRST_DELAY_S * (_doubled(retries) - 1), SHORT_DELAY_S)
    if outage_s > PASSING_FAULT_S and not last.is_waiting:
        delay = min(outage_s / 10, LONG_DELAY_S)
    if last.load_s > LONG_LOAD_S:
        delay = max(delay, last.load_s * _doubled(costly_retries))
    if last.endangered_memory:
        delay = max(delay, UNIFIED_DELAY_S * _doubled(costly_retries))
    return min(delay, LONGEST_DELAY_S)


def _doubled(times: int) -> float:
    return 2.0 ** min(times, 16)
