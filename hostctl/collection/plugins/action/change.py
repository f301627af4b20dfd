"""The task homelab.hostctl.change."""

from hostctl.deploy.play.applying import ChangeAction


class ActionModule(ChangeAction):
    pass
