"""What the controller can do with a change that has begun: follow it, and decide it."""

from hostctl.agent.context import Context
from hostctl.agent.errors import Refused, Unknown
from hostctl.agent.handlers import handles
from hostctl.agent.messages.call import Nothing, Progress
from hostctl.agent.messages.change import DECIDE, FOLLOW, ChangeStatus, Decision, FollowRequest, Phase
from hostctl.agent.state.changes import change_is_running, read_journal_header, read_last_change
from hostctl.agent.transaction.barriers import hear_from_controller, waiting_at
from hostctl.agent.transaction.change_log import ChangeLog, Stage
from hostctl.agent.transaction.lock import host_lock

_POLL_S = 0.05
_HEARTBEAT_S = 2


@handles(DECIDE)
def decide(context: Context, decision: Decision) -> Nothing:
    log = ChangeLog(context, decision.id)
    log.decide(decision)
    hear_from_controller(context, log)
    return Nothing()


@handles(FOLLOW)
def follow(context: Context, request: FollowRequest) -> ChangeStatus:
    """Report a change's progress until it ends, needs the controller, or the request's time is up."""
    clock = context.clock
    log = ChangeLog(context, request.id)
    hear_from_controller(context, log, request.opened)
    began = clock.monotonic()
    next_heartbeat = began
    lines_sent = request.lines_seen
    while True:
        # The status is read first, so that no line from before it can be missed.
        status = _status(log, request)
        lines = [entry.text for entry in log.entries() if entry.text]
        if len(lines) > lines_sent:
            context.report(Progress(tuple(lines[lines_sent:])))
            lines_sent = len(lines)
        if status:
            return status
        if clock.monotonic() >= next_heartbeat:
            next_heartbeat = clock.monotonic() + _HEARTBEAT_S
            if not context.report(Progress()):
                raise Unknown("the controller has gone")
            if status := _status_of_dead_change(context, log, request.id):
                return status
        if request.timeout_s is not None and clock.monotonic() - began > request.timeout_s:
            return ChangeStatus(Phase.RUNNING)
        clock.sleep(_POLL_S)


def _status(log: ChangeLog, request: FollowRequest) -> ChangeStatus | None:
    """Return the change's status if it is one that the request waits for."""
    if result := log.result():
        return ChangeStatus(Phase.ENDED, result=result)
    # The others must hear of a rollback before it ends, since an old rank is proved only once all are back.
    if request.until_proved and (failures := log.failures()):
        return ChangeStatus(Phase.ROLLING_BACK, failure=failures[0])
    if barrier := waiting_at(log):
        return ChangeStatus(Phase.AT_BARRIER, barrier=barrier)
    if request.until_proved and any(entry.stage is Stage.AWAIT_DECISION for entry in log.entries()):
        return ChangeStatus(Phase.PROVED)
    return None


def _status_of_dead_change(context: Context, log: ChangeLog, change_id: str) -> ChangeStatus | None:
    """Say how a change ended whose log will get no result: it ended before a boot, or never began."""
    header = read_journal_header(context.paths)
    if header and header.id == change_id and change_is_running(context):
        return None
    try:
        # Taking the lock rules out a change that is being begun, and recovers one whose process has died.
        with host_lock(context, "recovery", "hostctl"):
            last = read_last_change(context.paths)
    except Refused:
        return None
    if log.result():
        return None
    if last and last.id == change_id:
        return ChangeStatus(Phase.ENDED, result=last)
    return ChangeStatus(Phase.NEVER_BEGAN)
