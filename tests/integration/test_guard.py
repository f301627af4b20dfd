"""Deployed services beside holds and strangers: the guard, and status, free-gpu and restore-gpu with real servers."""

import pytest

from tests.lab.project import llama_service
from tests.lab.scenes import await_state
from tests.lab.waiting import wait_until

RTX = "0000:01:00.0"
# The server is paused in mid-stream until free-gpu has placed its hold, so the request is certain to be in flight.
PAUSED_REQUEST = """
server=$(systemctl show -P MainPID chat)
curl -sN --json '{"prompt": "Count:", "max_tokens": 40, "ignore_eos": true, "stream": true}' \
    127.0.0.1:8000/v1/completions >/tmp/stream 2>&1 </dev/null &
until [ -s /tmp/stream ]; do sleep 0.01; done
kill -STOP $server
(until [ -e /var/lib/hostctl/holds/rtx3090.json ]; do sleep 0.1; done; sleep 1; kill -CONT $server) >/dev/null 2>&1 &
"""


def chat(gpu="rtx3090", mib=18000, **keys):
    return llama_service(8000, [gpu], memory=f"{mib} MiB", env={"LAB_GPU_MIB": mib}, **keys)


def services(project, *targets):
    return {each["name"]: each for host in project.json("status", *targets)["hosts"] for each in host["services"]}


def bare_start(host, name="chat"):
    """The unit's state afterwards, and its journal's last lines."""
    host.run(f"systemctl reset-failed {name}; systemctl start {name}; journalctl --sync", check=False)
    return host.unit(name)["ActiveState"], host.output(f"journalctl -u {name} -n 6 -o cat")


def test_a_hold_outlasts_a_bare_start_a_deploy_and_a_reboot(host, project):
    spare = {"state": "disabled", "extends": "chat"}
    project.inventory({host: {"chat": chat(), "spare": spare}})
    project.hostctl("deploy", "--yes")
    (holder,) = project.json("status")["hosts"][0]["gpus"][0]["holders"]
    assert (holder["unit"], holder["memory_mib"]) == ("chat.service", 18000)

    host.run(PAUSED_REQUEST)
    assert "[DONE]" not in host.output("cat /tmp/stream")
    project.hostctl("free-gpu", "dankserver", "--reason", "a training run", "--yes")
    assert host.output("cat /tmp/stream").endswith("[DONE]")

    state, journal = bare_start(host)
    assert state == "inactive"
    assert "a training run" in journal
    project.hostctl("deploy", "--yes")
    host.reboot()
    host.run("systemctl is-system-running --wait", check=False)
    assert host.holders()[RTX] == {}
    assert {name: each["actual"] for name, each in services(project).items()} == {"chat": "held", "spare": "stopped"}

    project.hostctl("restore-gpu", "dankserver")
    assert "Paris" in host.ask(8000)
    assert {name: each["actual"] for name, each in services(project).items()} == {"chat": "ready", "spare": "stopped"}
    events = [(each["action"], each["reason"]) for each in project.json("history", "chat")["events"]]
    assert events[-2:] == [("free-gpu", "a training run"), ("restore-gpu", None)]


def test_the_guard_refuses_only_for_want_of_room_waits_for_what_is_late_and_shows_when_broken(host, project):
    project.inventory({host: {"chat": chat(args={"ctx-size": 512, "sleep-idle-seconds": 1})}})
    project.hostctl("deploy", "--yes")

    def asleep():
        return '"is_sleeping":true' in host.output("curl -s 127.0.0.1:8000/props")

    wait_until(asleep)
    project.hostctl("status", "--free", expect=1)
    assert asleep()

    host.run("systemctl stop chat")
    stranger = host.hold(23800)
    state, journal = bare_start(host)
    assert state == "inactive"
    assert f"hold (pid {stranger}, 23800 MiB)" in journal
    assert f"pid {stranger}" in " ".join(services(project)["chat"]["remarks"])

    host.simulate(release_delay_s=1.5)
    host.hold(400, "--graphics")
    host.run(f"kill {stranger}")
    state, _ = bare_start(host)
    assert state == "active"
    assert "still being released" in host.output("journalctl -u chat -o cat")

    host.simulate(release_delay_s=0)
    host.run("systemctl stop chat")
    host.hold(3000)
    host.simulate(driver_delay_s=1.5)
    assert bare_start(host)[0] == "active"
    assert "module is not loaded" in host.output("journalctl -u chat -o cat")
    assert sorted(host.holders()[RTX].values()) == [400, 3000, 18000]

    host.run("systemctl stop chat; sed -i '1i raise SystemError' /usr/local/lib/hostctl/*/*/*/services/guard.py")
    assert bare_start(host)[0] != "active"
    await_state(host, "chat", "failed")
    broken = services(project)["chat"]
    assert broken["actual"] == "failed"
    assert "guard is broken" in " ".join(broken["remarks"])

    host.run("systemctl stop chat; rm -r /usr/local/lib/hostctl")
    assert "guard is missing" in " ".join(services(project)["chat"]["remarks"])


@pytest.mark.exhaustive
def test_a_service_lands_on_its_own_card_whatever_the_order(lab, project):
    donherm, twins = lab.boot("donherm", "twins")
    project.inventory({donherm: {"chat": chat("r9700-b")}, twins: {"chat": chat("rtx3090")}})
    project.hostctl("deploy", "--yes")
    donherm.simulate(order=["0000:0e:00.0", "0000:07:00.0", "0000:03:00.0"])
    donherm.reboot()
    wait_until(lambda: donherm.ask(8000))
    assert [[pci for pci, held in host.holders().items() if held] for host in (donherm, twins)] == [
        ["0000:07:00.0"],
        [RTX],
    ]


@pytest.mark.exhaustive
def test_a_load_that_would_freeze_the_spark_is_aborted(lab, project):
    spark = lab.host("spark")
    greedy = "while hold 8000 & do sleep 0.4; done"
    service = {"state": "enabled", "runtime": "shell", "gpus": ["gb10"], "port": 8000, "args": ["-c", greedy]}
    project.inventory(
        {spark: {"greedy": service}}, hostctl_runtimes={"shell": {"engine": "command", "path": "/bin/sh"}}
    )
    spark.simulate(system_mib=9000)
    failed = project.hostctl("deploy", "--yes", expect=1)
    assert "before it froze the host" in " ".join((failed.stdout + failed.stderr).split())
    project.hostctl("status", "--free")
