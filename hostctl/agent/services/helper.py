"""The root helper: all that the gateway can have done. systemd starts one for each connection to its socket.

It wakes or idles an on-demand service that has been committed, and takes nothing from its caller but that name.
"""

import json
import signal
import sys
from contextlib import redirect_stdout, suppress

from hostctl.agent.context import Context
from hostctl.agent.errors import AgentError, Refused
from hostctl.agent.messages.codec import decode, encode
from hostctl.agent.messages.failure import Failure, FailureCode
from hostctl.agent.messages.helper import HelperReply, HelperRequest
from hostctl.agent.messages.service import ServiceRecord
from hostctl.agent.services.activate import activate_locked
from hostctl.agent.services.idle import claim_if_idle
from hostctl.agent.services.lifecycle import stop_and_release
from hostctl.agent.services.room import NeighboursAreAnswering
from hostctl.agent.state.store import has_trials, read_committed
from hostctl.agent.transaction.lock import IDLE, LONGEST_WAIT_S, WAKE, host_lock

_BY = "the gateway"
_LONGEST_REQUEST = 1024
_READ_TIMEOUT_S = 10


def helper_command(context: Context, arguments: list[str]) -> int:
    """Answer the one request on stdin. The work is finished even if the caller hangs up."""
    signal.alarm(_READ_TIMEOUT_S)
    line = sys.stdin.buffer.readline(_LONGEST_REQUEST)
    signal.alarm(0)
    # stdout is the connection, and stderr the journal.
    with redirect_stdout(sys.stderr):
        reply = _answer(context, line)
    with suppress(OSError):
        print(json.dumps(encode(reply)), flush=True)
    return 0


def wake(context: Context, name: str, by: str) -> tuple[str, ...]:
    """Wait for the host's lock, start and prove the service, and return what stopped for it. Raises AgentError."""
    with host_lock(context, WAKE, by, wait_s=LONGEST_WAIT_S):
        record = _on_demand_record(context, name)
        if has_trials(context.paths):
            # A request is waiting, and a host with no trial is spared this import.
            from hostctl.agent.services.on_trial import refuse_if_idled

            refuse_if_idled(context, record)
        return activate_locked(context, record, context.say)


def _answer(context: Context, line: bytes) -> HelperReply:
    try:
        request = decode(HelperRequest, json.loads(line))
    except (ValueError, RecursionError):
        return HelperReply(failure=Failure("the helper takes one line of JSON, with an action and a service"))
    try:
        if request.action == WAKE:
            return HelperReply(stopped=wake(context, request.service, _BY))
        return _idle(context, request.service)
    except NeighboursAreAnswering as refusal:
        return HelperReply(busy=refusal.answering)
    except AgentError as error:
        return HelperReply(failure=error.failures[0])
    except OSError as error:
        return HelperReply(failure=Failure(str(error)))


def _idle(context: Context, name: str) -> HelperReply:
    """It does not wait for the lock, since by the end of a wait the service may have been used again."""
    with host_lock(context, IDLE, _BY, wait_s=0):
        record = _on_demand_record(context, name)
        with claim_if_idle(context, record) as is_idle:
            if not is_idle:
                return HelperReply(busy=(name,))
            for warning in stop_and_release(context, [record], print):
                print(warning)
    return HelperReply(stopped=(name,))


def _on_demand_record(context: Context, name: str) -> ServiceRecord:
    """Call it with the lock held, since the change that had the lock may have disabled the service."""
    record = read_committed(context.paths).services.get(name)
    if record is None or not record.wakes_on_request:
        summary = "it has not been deployed on this host as an enabled on-demand service"
        raise Refused(Failure(summary, FailureCode.NO_RECORD, name, "Run `hostctl deploy`"))
    return record
