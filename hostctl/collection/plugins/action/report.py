"""The task homelab.hostctl.report."""

from hostctl.deploy.play.applying import ReportAction


class ActionModule(ReportAction):
    pass
