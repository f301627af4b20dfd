"""Which of systemd's own restarts go ahead. It cannot back off before version 254, so the monitor does the rest."""

from hostctl.agent.context import Context
from hostctl.agent.messages.failure import Failure, FailureCode
from hostctl.agent.messages.service import unit_name
from hostctl.agent.state.start_status import StartOutcome, StartStatus, announce_start, last_start

# A process that has lasted this long is not part of a crash loop.
STEADY_S = 300
# A start that ended before its proof began has printed its error within this long.
_LOOK_BACK_S = 10


def may_start_now(context: Context, name: str) -> bool:
    """Whether this start of a unit that hostctl wrote goes ahead. If not, the cause of its failure stays on record."""
    unit = unit_name(name)
    restarts = int(context.systemd.show([unit], ["NRestarts"])[unit].get("NRestarts") or 0)
    if restarts == 0:
        # Somebody asked for this start, which must not count towards systemd's limit.
        context.systemd.systemctl("reset-failed", "--", unit, check=False)
        return True
    previous = last_start(context.paths, name)
    if previous and previous.outcome is not StartOutcome.PROVED and previous.failure:
        print("hostctl: the monitor will try again", flush=True)
        return False

    now = context.clock.monotonic()
    was_proved = previous is not None and previous.outcome is StartOutcome.PROVED
    if previous and was_proved and (restarts == 1 or now - previous.at >= STEADY_S):
        return True
    failure = Failure("it keeps crashing" if was_proved else "it ended before it was ready", FailureCode.EXITED)
    status = StartStatus(
        StartOutcome.FAILED,
        failure.summary,
        failure,
        at=now,
        began=(previous.began if previous else None) or now - _LOOK_BACK_S,
        load_s=previous.load_s if previous else 0,
    )
    announce_start(context.paths, name, status)
    return False
