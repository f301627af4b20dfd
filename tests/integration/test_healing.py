"""What a host does by itself for a service that is down or hung, and what it tells its owner."""

import json
import re
from pathlib import Path

import pytest

from tests.lab import pythons
from tests.lab.project import llama_service
from tests.lab.scenes import GO, await_state, declare, hurry_until, monitor_paused
from tests.lab.waiting import wait_until

HOSTS_PAGE = Path(__file__).parents[2] / "docs/reference/hosts.md"
URL = "http://127.0.0.1:9999/hush-hush"
RECEIVER = """
import http.server
class Receiver(http.server.BaseHTTPRequestHandler):
    def do_POST(self):
        with open("/srv/received", "ab") as file:
            file.write(self.rfile.read(int(self.headers["Content-Length"])) + b"\\n")
        self.send_response(200)
        self.end_headers()
http.server.HTTPServer(("127.0.0.1", 9999), Receiver).serve_forever()
"""
# This halts one thread. With llama.cpp's first, its work stands still and its HTTP threads go on.
HALT_THREAD = """
import ctypes, sys, time
for request in (0x4206, 0x4207):  # PTRACE_SEIZE and PTRACE_INTERRUPT.
    assert ctypes.CDLL(None).ptrace(request, int(sys.argv[1]), None, None) == 0
time.sleep(600)
"""
NEEDS_GO = {
    "state": "enabled",
    "runtime": "sh",
    "args": ["-c", f"test -e {GO} && exec sleep 1000; echo error: no go; exit 1"],
}


def start_receiver(host):
    host.write("/srv/receiver.py", RECEIVER)
    host.run("touch /srv/received; systemd-run --quiet python3 /srv/receiver.py")
    wait_until(lambda: host.succeeds("ss -Hltn | grep -q :9999"))


def received(host):
    return [json.loads(line) for line in host.output("cat /srv/received").splitlines()]


def runs_anew(host, name, pid):
    unit = host.unit(name)
    return unit["ActiveState"] == "active" and unit["MainPID"] not in ("0", pid)


def test_a_host_heals_a_crash_and_a_hang_respects_a_stop_and_tells_its_owner(host, project):
    start_receiver(host)
    host.run(f"touch {GO}")
    services = {"chat": llama_service(8000, ["rtx3090"], watchdog=2), "job": NEEDS_GO}
    declare(project, host, services, hostctl_notify={"url": URL, "format": "json"})
    project.hostctl("deploy")
    assert project.hostctl("status", "--check").stdout == ""

    with monitor_paused(host):
        host.run(f"rm {GO}; systemctl kill --signal=KILL job")
        await_state(host, "job", "inactive")
        said = project.hostctl("status", "--check", expect=1).stdout
        assert all(words in said for words in ("job is enabled and failed", "error: no go", "will try again"))
        assert "not-ready" in project.hostctl("check", "--live", expect=1).stdout
    host.run(f"touch {GO}")
    hurry_until(host, lambda: runs_anew(host, "job", "0"), "job to be healed")

    # The stop comes when it is down already, and so changes nothing in the unit itself.
    host.run(f"rm {GO}; systemctl kill --signal=KILL job")
    await_state(host, "job", "inactive")
    host.run(f"systemctl stop job; touch {GO}")
    pid = host.unit("chat")["MainPID"]
    host.run(f"kill -STOP {pid}")
    hurry_until(host, lambda: runs_anew(host, "chat", pid), "chat to be restarted")

    assert "Paris" in host.ask(8000)
    (message,) = wait_until(lambda: [each for each in received(host) if each["service"] == "chat"])
    assert (message["host"], message["event"]) == ("dankserver", "down")
    assert "unresponsive" in message["text"]
    assert host.unit("job")["ActiveState"] == "inactive"
    assert "stopped on purpose" in project.hostctl("status", "--check", expect=1).stdout
    assert not host.succeeds("grep -rs hush /var/lib/hostctl /run/hostctl /usr/local/lib/systemd", root=False)
    assert "hush" not in host.output("journalctl -t hostctl -u 'hostctl-*' -o cat")
    assert not [file for file in project.folder.glob(".cache/**/*.pickle") if b"hush" in file.read_bytes()]

    host.run("for each in $(seq 12); do systemctl restart chat; done")
    assert "Paris" in host.ask(8000)
    host.run("mv /var/lib/hostctl /srv/")
    assert "state-lost" in project.hostctl("check", "--live", expect=1).stdout

    host.run(re.search(r"## Removing it all.*?```sh\n(.*?)```", HOSTS_PAGE.read_text(), re.DOTALL)[1])
    assert not host.succeeds("find /etc/systemd /usr/local/lib | grep hostctl")
    assert host.output("systemctl list-units --no-legend --state=active 'hostctl-*' chat.service") == ""


@pytest.mark.exhaustive
def test_a_mount_that_fails_at_boot_or_goes_later_is_healed_and_a_dead_receiver_is_told_later(host, project):
    host.run(f"mkdir /srv/nas /mnt/my-nas; touch {GO}")
    mount = "[Unit]\nAssertPathExists=/srv/nas\n[Mount]\nWhat=tmpfs\nWhere=/mnt/my-nas\nType=tmpfs\n"
    host.write("/etc/systemd/system/mnt-my\\x2dnas.mount", mount)
    unit = "/mnt/my-nas"
    host.run(f"systemctl daemon-reload; systemctl start {unit}")
    notify = {"url": URL, "format": "json"}
    declare(project, host, {"job": NEEDS_GO}, hostctl_mounts=["/mnt/my-nas"], hostctl_notify=notify)
    project.hostctl("deploy")
    host.run("rmdir /srv/nas")

    host.power_cut()

    hurry_until(host, lambda: host.succeeds("test -e /run/hostctl/notify-error"), "a message to fail")
    said = project.hostctl("status", "--check", expect=1).stdout
    assert "/mnt/my-nas is not mounted" in said
    assert "messages are waiting" in said
    host.run("mkdir /srv/nas")
    start_receiver(host)
    hurry_until(host, lambda: runs_anew(host, "job", "0"), "job to be healed")
    hurry_until(host, lambda: len(received(host)) == 2, "both messages")
    assert [message["event"] for message in received(host)] == ["down", "recovered"]
    project.hostctl("status", "--check")
    project.hostctl("wiki")
    assert [event["action"] for event in project.json("history")["events"]] == ["deploy", "boot", "down", "recovered"]

    # This is the job that an unplug or an automount's idle time-out queues.
    host.run(f"systemctl stop {unit}")
    hurry_until(host, lambda: len(received(host)) == 3, "a message about the unmount")
    assert "to unmount /mnt/my-nas" in received(host)[-1]["text"]
    assert "to unmount /mnt/my-nas" in project.hostctl("status", "--check", expect=1).stdout
    host.run("systemctl start hostctl-monitor")
    assert host.unit(unit)["ActiveState"] == "inactive"
    host.run(f"systemctl start {unit}")
    hurry_until(host, lambda: runs_anew(host, "job", "0"), "job to follow its mount")

    with monitor_paused(host):
        host.run(f"rm {GO}; systemctl kill --signal=KILL job")
        await_state(host, "job", "inactive")
        host.run(f"systemctl stop {unit}; systemctl start {unit}; touch {GO}")
    hurry_until(host, lambda: runs_anew(host, "job", "0"), "job to be healed, though it was down at the unmount")

    host.run(f"systemctl stop job; systemctl stop {unit}; systemctl start {unit}; systemctl start hostctl-monitor")
    assert "stopped on purpose" in project.hostctl("status", "--check", expect=1).stdout


@pytest.mark.exhaustive
def test_a_systemd_older_than_the_oldest_that_is_supported_heals_too(lab, project):
    host = lab.host("dankserver", suite="bullseye", mounts={"/opt/python": pythons.bare("node")})
    assert host.output("systemctl --version").startswith("systemd 247")
    start_receiver(host)
    host.write("/etc/systemd/system/mnt.mount", "[Mount]\nWhat=tmpfs\nWhere=/mnt\nType=tmpfs\n")
    host.run(f"touch {GO}; systemctl daemon-reload; systemctl start /mnt")
    services = {"chat": llama_service(8000, ["rtx3090"], watchdog=2), "job": NEEDS_GO | {"secret_env": {"A": "hush"}}}
    shared = {"hostctl_mounts": ["/mnt"], "hostctl_notify": {"url": URL, "format": "json"}}
    declare(project, host, services, ansible_python_interpreter="/opt/python/bin/python3", **shared)
    project.hostctl("deploy")

    pid = host.unit("job")["MainPID"]
    with monitor_paused(host):
        host.run("systemctl kill --signal=KILL job")
        wait_until(lambda: runs_anew(host, "job", pid), what="the first restart")
        host.run(f"rm {GO}; systemctl kill --signal=KILL job")
        await_state(host, "job", "inactive")
        assert "will try again" in project.hostctl("status", "--check", expect=1).stdout
    host.run(f"touch {GO}")
    hurry_until(host, lambda: runs_anew(host, "job", "0"), "job to be healed")
    host.run("for each in $(seq 12); do systemctl restart job; done; systemctl stop job")

    pid = host.unit("chat")["MainPID"]
    host.run(f"kill -STOP {pid}")
    hurry_until(host, lambda: any("unresponsive" in each["text"] for each in received(host)), "the hang to be told")
    hurry_until(host, lambda: runs_anew(host, "chat", pid), "chat to be restarted")

    host.run("systemctl stop /mnt; systemctl start /mnt")
    hurry_until(host, lambda: runs_anew(host, "chat", "0"), "chat to follow its mount")
    assert "Paris" in host.ask(8000)
    assert host.unit("job")["ActiveState"] == "inactive"


@pytest.mark.exhaustive
def test_a_listen_address_that_comes_late_is_waited_for(host, project):
    address = host.address.rpartition(".")[0] + ".254"
    host.change_address("add", address)
    declare(project, host, {"chat": llama_service(8000, listen=address)})
    project.hostctl("deploy")
    host.change_address("del", address)

    host.power_cut()

    hurry_until(host, lambda: host.unit("chat")["ActiveState"] in ("inactive", "failed"), "the start to fail")
    assert "bind" in project.hostctl("status", "--check", expect=1).stdout
    host.change_address("add", address)
    hurry_until(host, lambda: runs_anew(host, "chat", "0"), "chat to be healed")
    assert host.succeeds(f"curl -sf {address}:8000/health")


@pytest.mark.exhaustive
def test_a_cdi_specification_that_comes_late_is_waited_for(lab, project):
    host = lab.host("dankserver", variant="full")
    host.run("/opt/lab/bin/make-image podman localhost/box:1")
    runtime = {"engine": "command", "image": "localhost/box:1", "container_engine": "podman"}
    service = {"state": "enabled", "runtime": "box", "gpus": ["rtx3090"], "args": ["hold", "1000"]}
    project.inventory({host: {"job": service}}, hostctl_runtimes={"box": runtime})
    project.hostctl("deploy")
    host.run("mv /etc/cdi/nvidia.json /srv/; sync")

    host.power_cut()

    hurry_until(host, lambda: host.unit("job")["ActiveState"] in ("inactive", "failed"), "the start to fail")
    assert "CDI" in project.hostctl("status", "--check", expect=1).stdout
    host.run("mv /srv/nvidia.json /etc/cdi/")
    hurry_until(host, lambda: any(host.holders().values()), "job to hold its card again")


@pytest.mark.exhaustive
def test_a_full_queue_is_left_alone_and_a_stall_behind_a_good_health_check_is_not(host, project):
    chat = llama_service(8000, ["rtx3090"], watchdog=1, args={"ctx-size": 2048, "parallel": 1, "threads": 1})
    declare(project, host, {"chat": chat})
    project.hostctl("deploy")
    pid = host.unit("chat")["MainPID"]
    request = json.dumps({"prompt": "One", "max_tokens": 1500, "ignore_eos": True})
    host.write(
        "/srv/ask", f"for each in $(seq 12); do curl -s --json '{request}' 127.0.0.1:8000/completion & done; wait"
    )
    host.run("systemd-run --quiet --unit clients sh /srv/ask")

    # This is half as long again as a stall may last.
    host.run("timeout 15 sh -c 'while systemctl start hostctl-monitor; do sleep 1; done'", check=False)
    assert (host.unit("chat")["MainPID"], host.unit("clients")["ActiveState"]) == (pid, "active")

    host.run("systemctl stop clients")
    host.write("/srv/halt.py", HALT_THREAD)
    host.run(f"systemd-run --quiet --unit halt python3 /srv/halt.py {pid}")
    wait_until(lambda: host.succeeds(f"grep -q 'tracing stop' /proc/{pid}/status"))
    host.run(f"systemd-run --quiet curl -s --json '{request}' 127.0.0.1:8000/completion")
    assert host.succeeds("curl -sf 127.0.0.1:8000/health")
    hurry_until(host, lambda: host.succeeds("grep -q 'no progress' /var/lib/hostctl/events.jsonl"), "the stall")
    host.run("systemctl stop halt")
    wait_until(lambda: runs_anew(host, "chat", pid), 120, "chat to be restarted")


@pytest.mark.exhaustive
def test_what_a_hold_stopped_is_stopped_again_and_a_stranger_is_not(lab, project):
    host = lab.host("dankserver", variant="full")
    project.inventory({host: {}})
    host.run("/opt/lab/bin/make-image docker box")
    host.run(
        "/usr/bin/docker run --network none --gpus all -d --init --restart unless-stopped --name box box hold 1000"
    )
    wait_until(lambda: any(host.holders().values()))
    project.hostctl("free-gpu", "dankserver", "--yes")
    stranger = host.hold(2000)

    host.run("/usr/bin/docker start box")

    is_running = "/usr/bin/docker inspect -f '{{.State.Running}}' box"
    wait_until(lambda: host.output(is_running) == "false", 120, "the container to be stopped again")
    assert [pid for held in host.holders().values() for pid in held] == [stranger]
    project.hostctl("restore-gpu", "dankserver")
    assert host.output(is_running) == "true"
    assert not host.succeeds("find /etc/systemd /usr/local/lib/systemd | grep hostctl")
