"""A pipeline's head answers 200 with its worker dead, so each member is judged with the others. It is pure."""

from dataclasses import replace

from hostctl.agent.messages.observation import Actual
from hostctl.agent.messages.status import ServiceStatus
from hostctl.deploy.plan.ranks import late_workers

_UP = (Actual.READY, Actual.STARTING, Actual.UNHEALTHY)
_BROKEN = (Actual.STOPPED, Actual.FAILED, Actual.HELD, Actual.ABSENT, Actual.UNHEALTHY)
# These say more about a member than the state of its pipeline would.
_KEPT = (Actual.HELD, Actual.ABSENT, Actual.UNKNOWN)


def judge_pipeline(name: str, members: dict[str, ServiceStatus]) -> dict[str, ServiceStatus]:
    """Return the members, each in the state of the pipeline as a whole. They are by label, and in rank order."""
    if not any(member.actual in _UP for member in members.values()):
        return members
    late = late_workers({label: member.timing for label, member in members.items()})
    if late:
        remark = f"pipeline {name}: {', '.join(late)} has restarted without its head. Run `hostctl restart {late[0]}`"
        return _with_verdict(members, Actual.UNHEALTHY, remark)

    head = next(iter(members.values()))
    broken = list(_BROKEN)
    if head.actual is Actual.READY:
        # A head is proved only while every worker is up, so a worker that starts after that has lost its place.
        broken.append(Actual.STARTING)
    worst_first = {Actual.UNHEALTHY: broken, Actual.UNKNOWN: [Actual.UNKNOWN], Actual.STARTING: [Actual.STARTING]}
    for verdict, causes in worst_first.items():
        culprits = [f"{label} is {member.actual}" for label, member in members.items() if member.actual in causes]
        if culprits:
            return _with_verdict(members, verdict, f"pipeline {name}: {', '.join(culprits)}")
    return members


def _with_verdict(members: dict[str, ServiceStatus], verdict: Actual, remark: str) -> dict[str, ServiceStatus]:
    judged = dict(members)
    for label, member in members.items():
        if member.actual not in _KEPT:
            judged[label] = replace(member, actual=verdict, remarks=(*member.remarks, remark))
    return judged
