"""Changes on a host that is in use: steady clients, a server that ignores SIGTERM, secrets in arguments, many units."""

import pytest

from tests.lab.project import LLAMA_SERVER, llama_service
from tests.lab.traffic import steady_clients
from tests.lab.waiting import wait_until

SH = {"sh": {"engine": "command", "path": "/bin/sh"}}
PRINTS_ITS_ARGUMENT = ["-c", 'echo "given $1, and no more"; while :; do sleep 1000; done', "sh"]
AWKWARD = "Zq8 'first' $HOME %h \"one\""


def last_event(project, service):
    return project.json("history", service)["events"][-1]


def test_a_switch_under_traffic_counts_what_it_cuts_and_kills_a_server_that_hangs(host, project):
    old = llama_service(8000, ["rtx3090"], drain_timeout=1, listen="0.0.0.0")
    project.inventory({host: {"old": old, "new": {"state": "disabled", "extends": "old"}}})
    project.hostctl("deploy", "--yes")
    assert "it has no API key" in project.hostctl("status").stdout

    with steady_clients(host) as times:
        said = project.hostctl("switch", "new", "--yes").stderr
        answered = len(times("begun"))
        wait_until(lambda: len(times("begun")) > answered, 120, "the new server to answer the clients")
        seen_cut = len(times("cut"))

    event = last_event(project, "old")
    assert f"the stop of old cut {event['requests_cut']} request" in said
    assert seen_cut <= 2
    assert 1 <= event["requests_cut"] <= 2
    assert host.output("systemctl show -P TimeoutStopUSec new") == "3s"
    assert event["downtime_s"] < 60


def test_a_secret_argument_reaches_only_its_process(host, project):
    def deploy(value, **others):
        tool = {"state": "enabled", "runtime": "sh", "args": [*PRINTS_ITS_ARGUMENT, {"secret": "LOGIN"}]}
        project.inventory({host: {"tool": tool | {"secret_env": {"LOGIN": value}}, **others}}, hostctl_runtimes=SH)
        return project.hostctl("deploy", "--yes", expect=1 if others else 0)

    leaky = {"state": "enabled", "runtime": "sh", "args": ["--gradio-auth", "me:Zq8-literal"]}
    assert "[exposed-secret]" in deploy(AWKWARD, leaky=leaky).stderr
    assert host.output("cat /proc/$(systemctl show -P MainPID tool)/cmdline").split("\0")[-2] == AWKWARD
    assert host.unit("leaky")["LoadState"] == "not-found"
    stored = "systemctl show tool; grep -r . /usr/local/lib/systemd/system /var/lib/hostctl/*.json*"
    assert "Zq8" not in host.output(stored)

    deploy("Zq8-second")
    project.hostctl("retire", "tool", "--yes")

    assert project.hostctl("logs", "tool").stdout.count("given ********, and no more") == 2
    written = [file for file in project.folder.rglob("*") if file.is_file() and "inventory" not in file.parts]
    assert [file for file in written if b"Zq8" in file.read_bytes()] == []


def test_the_playbook_fails_on_a_broken_hosts_file(project):
    project.write("inventory/hosts.yml", "gpu_hosts:\n\thosts: {dankserver: }\n")

    done = project.playbook(expect=None)

    assert done.returncode != 0
    assert "hosts.yml:2" in done.stderr


@pytest.mark.exhaustive
@pytest.mark.parametrize("engine", ["podman", "docker"])
def test_a_busy_container_is_drained_and_stopped_promptly(lab, project, engine):
    (host,) = lab.boot("dankserver", variant="full")
    host.run(f"""/opt/lab/bin/make-image {engine} localhost/llama:1 --change 'ENTRYPOINT ["{LLAMA_SERVER}"]'""")
    chat = llama_service(runtime="image", container={"volumes": ["/opt/lab:/opt/lab:ro"]}, drain_timeout=1)
    runtimes = {"image": {"engine": "llamacpp", "image": "localhost/llama:1", "container_engine": engine}}
    project.inventory({host: {"chat": chat}}, hostctl_runtimes=runtimes)
    project.hostctl("deploy", "--yes")

    with steady_clients(host):
        project.hostctl("disable", "chat", "--yes")

    event = last_event(project, "chat")
    assert event["requests_cut"] >= 1
    assert event["duration_s"] < 30
    assert host.output(f"{engine} ps --all --quiet") == ""


@pytest.mark.exhaustive
def test_a_hundred_services_start_in_one_deploy(host, project):
    services = {f"s{number}": {"state": "enabled", "runtime": "sleep", "args": ["infinity"]} for number in range(100)}
    project.inventory({host: services}, hostctl_runtimes={"sleep": {"engine": "command", "path": "/bin/sleep"}})

    project.hostctl("deploy", "--yes", timeout=900)

    assert [service["actual"] for service in project.json("status")["hosts"][0]["services"]] == ["ready"] * 100
