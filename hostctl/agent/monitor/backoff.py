"""How long a service that is down waits for its next start. It is pure."""

FIRST_DELAY_S = 15
# With a round to see the failure and one to act, this starts a service within two minutes of its cause going.
SHORT_DELAY_S = 60
# An outage that has lasted this long is no passing fault.
PASSING_FAULT_S = 12 * 60
LONG_DELAY_S = 15 * 60
LONG_LOAD_S = 60
UNIFIED_DELAY_S = 10 * 60
LONGEST_DELAY_S = 2 * 3600


def retry_delay(retries: int, outage_s: float, *, load_s: float, is_waiting: bool, endangered_memory: bool) -> float:
    """Return the seconds from a failure to the next start.

    `retries` is how many this outage has had, and `load_s` how long the last load worked. `is_waiting` is for a service
    that only waits for something else, such as a mount or another rank.
    """
    doubling = 2.0 ** min(retries, 16)
    delay = min(FIRST_DELAY_S * (doubling - 1), SHORT_DELAY_S)
    if outage_s > PASSING_FAULT_S and not is_waiting:
        delay = min(outage_s / 10, LONG_DELAY_S)
    if load_s > LONG_LOAD_S:
        delay = max(delay, load_s * doubling)
    if endangered_memory:
        delay = max(delay, UNIFIED_DELAY_S * doubling)
    return min(delay, LONGEST_DELAY_S)
