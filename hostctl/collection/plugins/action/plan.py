"""The task homelab.hostctl.plan."""

from hostctl.deploy.play.planning import PlanAction


class ActionModule(PlanAction):
    pass
