"""The task homelab.hostctl.record."""

from hostctl.deploy.play.applying import RecordAction


class ActionModule(RecordAction):
    pass
