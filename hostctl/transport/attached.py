"""Running a command of a host's installed agent as the user who logs in, on this process's own three streams.

A loan's command runs in such a plain SSH session, so that it gets the user's own environment.
"""

import signal
import subprocess
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager

from hostctl.agent.state.paths import Paths
from hostctl.inventory.model.host_settings import Connection
from hostctl.transport.command_line import attached_command_line
from hostctl.transport.ssh import cannot_run, socket_folder, ssh_environment


@contextmanager
def start_attached(connection: Connection, arguments: Sequence[str]) -> Iterator[subprocess.Popen[bytes]]:
    """Yield the process, which takes no notice of SIGINT and SIGTERM. The caller decides what those mean."""
    words = attached_command_line(connection, [str(Paths().agent_link), *arguments])
    with ExitStack() as stack:
        env = ssh_environment(connection, socket_folder(), stack)
        # A child inherits the mask. A signal that comes meanwhile reaches this process afterwards.
        mask = signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGINT, signal.SIGTERM])
        try:
            process = subprocess.Popen(words, env=env)
        except OSError as error:
            raise cannot_run(words[0], error) from None
        finally:
            signal.pthread_sigmask(signal.SIG_SETMASK, mask)
        yield process
