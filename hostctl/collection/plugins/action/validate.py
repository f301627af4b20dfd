"""The task homelab.hostctl.validate."""

from hostctl.deploy.play.planning import ValidateAction


class ActionModule(ValidateAction):
    pass
