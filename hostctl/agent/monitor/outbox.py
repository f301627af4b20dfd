"""The monitor's duty to have waiting messages sent. A unit of its own sends them, so a dead receiver delays nothing."""

from hostctl.agent.context import Context
from hostctl.agent.monitor.background import run_in_background
from hostctl.agent.state.notify import waiting_messages

NOTIFY_UNIT = "hostctl-notify.service"


def start_delivery(context: Context) -> None:
    if waiting_messages(context.paths):
        # A mail program leaves the delivery to a child, which systemd would kill at the unit's end.
        properties = ["KillMode=process"]
        run_in_background(context, NOTIFY_UNIT, "send the messages that are waiting", "notify", properties=properties)
