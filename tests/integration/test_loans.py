"""Loans, over real SSH and with the real monitor."""

import os
import signal

import openai
import pytest

from tests.integration.test_free_gpu import RTX, gpu_of, start_unit, wait_for_memory
from tests.integration.test_page_and_metrics import fetch
from tests.lab.gateway import GATEWAY, RUNTIMES, answer, install_light_server, light_service, openai_client
from tests.lab.project import HOLD
from tests.lab.scenes import hurry_until
from tests.lab.waiting import wait_until

HOLD_FILE = "/var/lib/hostctl/holds/rtx3090.json"


@pytest.fixture
def lender(host, project):
    project.inventory({host: {}})
    start_unit(host, "ollama", f"{HOLD} 9000")
    wait_for_memory(host, 9000)
    return host


def start_borrower(project, script):
    """Return hostctl once the script has printed `ready`, which shows that its output streams."""
    running = project.start("free-gpu", "rtx3090", "--yes", "--", HOLD, "20000", "--", "sh", "-c", script)
    seen = []
    for line in running.stdout:
        if line == "ready\n":
            return running
        seen.append(line)
    raise AssertionError("".join(seen))


def wait_for_return(host):
    def is_back():
        return list(host.holders()[RTX].values()) == [9000] and not host.succeeds(f"test -e {HOLD_FILE}")

    hurry_until(host, is_back, "the end of the loan")


def let_the_time_pass(host):
    host.run(f"""sed -i 's/"until": "[0-9]*/"until": "2001/' {HOLD_FILE}""")


def test_a_command_borrows_the_card_and_neither_ctrl_c_nor_a_lost_link_leaves_it_idle(lender, project):
    script = 'id -un; printf "%s\\n" "$1"; cat; echo oops >&2; exit 255'
    words = ["sh", "-c", script, "sh", "a 'b' $HOME"]
    done = project.hostctl("free-gpu", "rtx3090", "--yes", "--", *words, stdin="typed\n", expect=255)
    assert done.stdout == "ops\na 'b' $HOME\ntyped\n"
    assert "oops" in done.stderr
    assert "the loan has ended" in done.stderr
    wait_for_memory(lender, 9000)
    assert not lender.succeeds("systemctl is-active hostctl-monitor.timer")

    running = start_borrower(project, "trap 'echo saved; exit 9' INT; echo ready; while sleep 0.1; do :; done")
    os.killpg(running.pid, signal.SIGINT)
    assert "saved" in running.communicate(timeout=120)[0]
    assert running.returncode == 9
    wait_for_memory(lender, 9000)

    running = start_borrower(project, "echo ready; until test -e /tmp/enough; do echo step; sleep 0.1; done")
    os.killpg(running.pid, signal.SIGKILL)
    running.communicate()
    wait_until(lambda: "step" in lender.output("journalctl -t hostctl-loan"))
    assert "lent until its command ends" in " ".join(project.hostctl("status").stdout.split())
    lender.run("touch /tmp/enough")
    wait_for_return(lender)
    wait_until(lambda: lender.unit("hostctl-loans")["ActiveState"] == "inactive")
    project.hostctl("wiki")
    reasons = [event["reason"] for event in project.json("history")["events"] if event["action"] == "restore-gpu"]
    assert reasons == [f"the loan's command ended with status {status}" for status in (255, 9, 0)]


@pytest.mark.exhaustive
def test_a_loan_waits_for_its_borrower_and_ends_after_a_power_cut(lender, project):
    lent = project.json("free-gpu", "dankserver", "--for", "4h", "--yes")
    hold = gpu_of(project)["hold"]
    assert hold["until"] > hold["time"]
    assert (lent["gpus"], lent["done"], lent["until"]) == (["rtx3090"], True, hold["until"])
    assert project.json("restore-gpu")["start"] == lent["stop"] != []
    wait_for_memory(lender, 9000)
    assert "No host has a hold" in project.hostctl("restore-gpu").stdout

    project.hostctl("free-gpu", "dankserver", "--for", "1h", "--yes")
    job = lender.hold(5000)
    let_the_time_pass(lender)
    lender.run("systemctl start hostctl-monitor")
    wait_until(lambda: lender.unit("hostctl-loans")["ActiveState"] == "inactive")
    assert "waiting for the card" in " ".join(project.hostctl("status").stdout.split())
    assert "the loan of rtx3090 was to end" in project.hostctl("status", "--check", expect=1).stdout
    assert lender.holders()[RTX] == {job: 5000}
    lender.power_cut()
    wait_for_return(lender)

    running = start_borrower(project, "echo ready; sleep infinity")
    lender.power_cut()
    assert "journalctl -t hostctl-loan" in running.communicate(timeout=120)[0]
    assert running.returncode == 3
    wait_for_return(lender)


@pytest.mark.exhaustive
def test_clients_are_told_when_a_loan_ends_and_are_answered_again_afterwards(host, project):
    install_light_server(host)
    chat = light_service("chat", 8000, gpu_mib=9000, start="boot")
    project.inventory({host: {"chat": chat}}, hostctl_gateway=GATEWAY, hostctl_runtimes=RUNTIMES)
    project.hostctl("deploy")
    client = openai_client(host)

    project.hostctl("free-gpu", "rtx3090", "--for", "90 min", "--yes")
    until = gpu_of(project)["hold"]["until"]
    with pytest.raises(openai.InternalServerError, match=f"lent until {until}") as refusal:
        answer(client, "chat")
    assert 5000 < int(refusal.value.response.headers["Retry-After"]) <= 5400
    assert f"lent until {until}" in fetch(f"http://{host.address}:4000/")

    let_the_time_pass(host)
    wait_for_return(host)
    wait_until(lambda: host.unit("hostctl-loans")["ActiveState"] == "inactive")
    assert answer(client, "chat").choices

    missing = project.hostctl("free-gpu", "rtx3090", "--yes", "--", "nothing here", expect=127)
    assert "could not be run" in missing.stderr
    assert answer(client, "chat").choices

    running = start_borrower(project, "trap 'echo no' INT TERM; echo ready; while :; do sleep 0.1; done")
    for _ in ("INT", "TERM"):
        os.killpg(running.pid, signal.SIGINT)
        assert "no\n" in running.stdout
    os.killpg(running.pid, signal.SIGINT)
    running.communicate(timeout=120)
    assert running.returncode == 128 + signal.SIGKILL
    assert answer(client, "chat").choices


@pytest.mark.exhaustive
def test_a_command_is_shown_only_the_card_that_was_lent(lab, project):
    (twins,) = lab.boot("twins")
    project.inventory({twins: {}})
    uuid = gpu_of(project, f"twins:{RTX}")["uuid"]

    done = project.hostctl("free-gpu", f"twins:{RTX}", "--", "printenv", "CUDA_VISIBLE_DEVICES")

    assert done.stdout == f"{uuid}\n"
