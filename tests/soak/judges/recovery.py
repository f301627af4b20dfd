"""A change ends as it must, and the fleet returns to its wanted state with no command typed."""

from tests.soak.judges.violation import Violation
from tests.soak.record import ANSWERED
from tests.soak.schedule import FAULTS

# The monitor starts a service within two minutes of its cause going. Only the rest of the limit grows with load.
_HEALING_S = 120
_WORK_S = 15


def recovery_limit_s(record, began, ended):
    return _HEALING_S + _WORK_S * record.slowness(began, ended)


def judge_recoveries(record):
    for recovery in record.recoveries:
        took_s = recovery.ended - recovery.began
        if recovery.found not in recovery.acceptable:
            wanted = " or ".join(_list(versions - recovery.found) for versions in recovery.acceptable)
            instead = _list(recovery.found - frozenset().union(*recovery.acceptable))
            yield Violation(recovery.ended, f"after {took_s:.0f} s, {wanted} does not answer; in its place: {instead}")
        elif recovery.complaint:
            yield Violation(recovery.ended, f"after {took_s:.0f} s, status --check ends with {recovery.complaint}")
        elif took_s > recovery_limit_s(record, recovery.began, recovery.ended):
            yield Violation(recovery.ended, f"the fleet took {took_s:.0f} s to recover")


def judge_commands(record):
    """A change works unless its service is broken or a fault is on its host, and never ends in a traceback."""
    for act in record.acts:
        is_disturbed = bool(faults_across(record, act))
        allowed = {1} if act.step.variant == "broken" else {0}
        if is_disturbed:
            allowed |= {1, 3}
        for command in act.commands:
            if command.status not in allowed or "Traceback" in command.output:
                yield Violation(command.ended, f"hostctl {' '.join(command.arguments)} exited {command.status}")
        if act.step.kind == "try" and not is_disturbed and not _has_answered(record, act):
            yield Violation(act.ended, "the service on trial answered nobody")


def judge_crashes(record):
    for crash in record.crashes:
        yield Violation(record.ended, crash)


def faults_across(record, act):
    """Return the other steps of its episode that are faults on its host."""
    acts = [other for other in record.acts if other.began <= act.recovered and act.began <= other.recovered]
    return [
        other for other in acts if other is not act and other.step.kind in FAULTS and other.step.host == act.step.host
    ]


def _has_answered(record, act):
    during = [request for request in record.requests if act.began <= request.ended <= act.recovered]
    return any(request.outcome == ANSWERED and f".{act.services[0]}." in request.answered_by for request in during)


def _list(versions):
    return ", ".join(sorted(map(str, versions))) or "nothing"
