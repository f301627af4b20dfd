"""The task homelab.hostctl.prepare."""

from hostctl.deploy.play.applying import PrepareAction


class ActionModule(PrepareAction):
    pass
