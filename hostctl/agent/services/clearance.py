"""Running a unit's guard in the process that is about to start it, so that the start needs no Python of its own.

Starting that Python cost 0.19 s of each switch on an H100.
"""

import os
from collections.abc import Sequence
from contextlib import suppress

from hostctl.agent.context import Context
from hostctl.agent.errors import AgentError
from hostctl.agent.messages.service import ServiceRecord
from hostctl.agent.services.guard import guard
from hostctl.agent.services.load_monitor import is_alive
from hostctl.agent.services.obstacles import present_obstacle
from hostctl.agent.state.start_status import forget_start, last_start
from hostctl.agent.state.store import records_in_force
from hostctl.agent.system.files import make_folder

# A start that systemd holds back for longer than this runs its guard again.
_VALID_S = 0.25


class Clearance:
    """A link that lets one start skip its guard. It is made only if nothing is in the way, and `close` removes it."""

    def __init__(self, context: Context, starting: Sequence[ServiceRecord]) -> None:
        self._clock = context.clock
        self._file = context.paths.clearance(starting[0].name)
        # Where several start, each must see what the one before it has taken.
        if len(starting) == 1 and starting[0].is_own:
            # Whatever goes wrong here is left to the unit's own guard, which waits for it or reports it.
            with suppress(AgentError, OSError):
                self._grant(context, starting[0].name)
        self._granted_at = self._clock.monotonic()

    def close_if_old(self) -> None:
        if self._clock.monotonic() - self._granted_at > _VALID_S:
            self.close()

    def close(self) -> None:
        self._file.unlink(missing_ok=True)

    def _grant(self, context: Context, name: str) -> None:
        # A start does nothing to a unit that runs already, so nothing would make its proof again.
        last = last_start(context.paths, name)
        if last and last.pid and is_alive(last.pid):
            return
        records = records_in_force(context.paths)
        if name in records and present_obstacle(context, records[name]) is None:
            forget_start(context.paths, name)
            guard(context, records[name], list(records.values()))
            make_folder(self._file.parent)
            # The link dangles once this process has gone, so a clearance that a kill leaves behind is void.
            self._file.symlink_to(f"/proc/{os.getpid()}")
