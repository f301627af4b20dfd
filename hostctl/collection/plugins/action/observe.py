"""The task homelab.hostctl.observe."""

from hostctl.deploy.play.planning import ObserveAction


class ActionModule(ObserveAction):
    pass
