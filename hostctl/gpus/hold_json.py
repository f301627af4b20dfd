"""The JSON of `free-gpu --json` and `restore-gpu --json`. It is public."""

from hostctl.agent.messages.codec import Json
from hostctl.agent.messages.freeing import FreeReply
from hostctl.gpus.free import PlannedFree
from hostctl.gpus.restore import PlannedRestore


def free_json(planned: PlannedFree, reply: FreeReply | None) -> Json:
    """There is no reply after a dry run."""
    plan = planned.plan
    return {
        "host": planned.host.name,
        "gpus": list(plan.holds),
        "stop": [workload.label for workload in plan.stop if workload.running],
        "kill": [process.label for process in plan.kill],
        "done": reply is not None,
        "until": reply.loan.until if reply and reply.loan else None,
    }


def restore_json(planned: PlannedRestore | None, *, done: bool) -> Json:
    """There is no plan if no host was named and none has a hold."""
    if planned is None:
        return {"host": None, "gpus": [], "start": [], "done": done}
    return {
        "host": planned.host.name,
        "gpus": [hold.gpu for hold in planned.plan.holds],
        "start": [workload.label for workload in planned.plan.start],
        "done": done,
    }
