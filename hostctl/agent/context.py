"""All that the agent's code reaches the world through. A unit test replaces any part of it."""

from collections.abc import Callable
from dataclasses import field

from hostctl.agent.frozen import frozen
from hostctl.agent.messages.call import Progress
from hostctl.agent.state.paths import Paths
from hostctl.agent.system.clock import Clock
from hostctl.agent.system.systemd import Systemd


def _nobody_listens(progress: Progress) -> bool:
    return True


@frozen
class Context:
    paths: Paths = field(default_factory=Paths)
    systemd: Systemd = field(default_factory=Systemd)
    clock: Clock = field(default_factory=Clock)
    report: Callable[[Progress], bool] = _nobody_listens
    """Sends progress to the controller, and returns whether the controller is still there."""

    def say(self, line: str) -> None:
        self.report(Progress((line,)))
