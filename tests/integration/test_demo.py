import os
import re
import signal
import subprocess
import sys

import pytest

from tests.lab.system import REPOSITORY


def start_demo(lab, folder):
    environment = os.environ | {"LAB_LENT": str(lab.number)}
    pipes = {"stdin": subprocess.DEVNULL, "stdout": subprocess.PIPE, "stderr": subprocess.STDOUT}
    command = [sys.executable, "-m", "tests.demo", folder]
    return subprocess.Popen(command, cwd=REPOSITORY, env=environment, text=True, start_new_session=True, **pipes)


def test_the_demo_prints_a_real_answer_before_and_after_a_reboot_and_a_curl_that_works(lab, tmp_path):
    demo = start_demo(lab, tmp_path / "demo")
    printed, _ = demo.communicate(timeout=600)

    assert demo.returncode == 0, printed
    assert printed.count("Answered: The capital of France is Paris") == 4
    assert re.search(r"coder +idle.*\n.*reviewer +ready", printed)
    last_lines = printed[printed.index("  for model in") :]
    pasted = subprocess.run(
        ["sh", "-c", last_lines], env=os.environ | {"no_proxy": "*"}, capture_output=True, text=True
    )
    assert pasted.stdout.count('"role":"assistant"') == 2, pasted.stdout
    assert "SIMULATED" in printed
    assert list(lab.hosts()) == ["dankserver", "donherm", "spark"]


@pytest.mark.exhaustive
@pytest.mark.parametrize("interruption", [signal.SIGINT, signal.SIGTERM])
def test_an_interrupted_demo_leaves_nothing(lab, tmp_path, interruption):
    demo = start_demo(lab, tmp_path / "demo")
    assert any("$ hostctl deploy" in line for line in demo.stdout)
    assert lab.hosts()

    os.killpg(demo.pid, interruption)
    printed, _ = demo.communicate(timeout=120)

    assert "Interrupted" in printed
    assert lab.hosts() == {}
    assert not (tmp_path / "demo").exists()
