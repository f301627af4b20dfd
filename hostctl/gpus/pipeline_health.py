"""A pipeline's head answers 200 with its worker dead, so each member is judged with the others. Pure."""

from hostctl.agent.protocol import Json
from hostctl.deploy.plan.ranks import latecomers

_UP = ("ready", "starting", "unhealthy")
_DOWN = ("stopped", "failed", "held", "absent")


def judge_pipeline(name: str, members: dict[str, Json]) -> dict[str, Json]:
    """`members` are services as `status` gives them, by label and in rank order. Returns them corrected."""
    states = {label: member["actual"] for label, member in members.items()}
    if not any(state in _UP for state in states.values()):
        return members
    if late := latecomers(members):
        remark = f"pipeline {name}: {', '.join(late)} has restarted without its head. Run `hostctl restart {late[0]}`"
        return {label: _corrected(member, "unhealthy", remark) for label, member in members.items()}
    head_is_ready = next(iter(states.values())) == "ready"
    # A head is proved only while every worker is up, so a worker that starts after that has lost its place.
    broken = (*_DOWN, "unhealthy", *(["starting"] if head_is_ready else []))
    for verdict, causes in (("unhealthy", broken), ("unknown", ("unknown",)), ("starting", ("starting",))):
        if culprits := [f"{label} is {state}" for label, state in states.items() if state in causes]:
            remark = f"pipeline {name}: {', '.join(culprits)}"
            return {label: _corrected(member, verdict, remark) for label, member in members.items()}
    return members


def _corrected(member: Json, verdict: str, remark: str) -> Json:
    """`held`, `absent` and `unknown` say more than the verdict would."""
    kept = member["actual"] in ("held", "absent", "unknown")
    return member if kept else {**member, "actual": verdict, "remarks": [*member["remarks"], remark]}
