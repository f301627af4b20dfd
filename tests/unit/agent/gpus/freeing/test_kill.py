import signal
import subprocess
import sys
from dataclasses import replace

import pytest

from hostctl.agent.gpus.drivers.common import read_holder
from hostctl.agent.gpus.freeing.kill import is_alive, terminate
from hostctl.agent.system.clock import Clock


@pytest.fixture
def sleeper():
    started = []

    def start(on_term):
        code = f"import signal; signal.signal(15, signal.{on_term}); print(flush=True); signal.pause()"
        started.append(subprocess.Popen([sys.executable, "-ISc", code, "--api-key", "hunter2"], stdout=subprocess.PIPE))
        started[-1].stdout.readline()
        return started[-1]

    yield start
    for process in started:
        process.kill()
        process.communicate()


needs_proc = pytest.mark.skipif(sys.platform != "linux", reason="reads /proc")


@needs_proc
def test_term_comes_first_and_kill_only_for_what_ignores_it(sleeper):
    polite, stubborn = sleeper("SIG_DFL"), sleeper("SIG_IGN")
    terminate(Clock(), [read_holder(each.pid, 0, compute=True) for each in (polite, stubborn)], grace_s=0.2)
    assert (polite.wait(5), stubborn.wait(5)) == (-signal.SIGTERM, -signal.SIGKILL)


@needs_proc
def test_a_pid_that_has_passed_to_another_process_is_spared(sleeper):
    process = sleeper("SIG_DFL")
    now = read_holder(process.pid, 0, compute=True)
    terminate(Clock(), [replace(now, started=now.started - 1)], grace_s=0)
    with pytest.raises(subprocess.TimeoutExpired):
        process.wait(0.2)
    assert is_alive(now)
    assert "hunter2" not in repr(now)
