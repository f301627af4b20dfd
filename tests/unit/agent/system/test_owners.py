import signal
import subprocess
import sys
from dataclasses import replace

import pytest

from hostctl.agent.gpus.drivers.card import Holder, holder
from hostctl.agent.gpus.occupancy import tenant
from hostctl.agent.holding.kill import is_alive, terminate
from hostctl.agent.system import owners
from hostctl.agent.system.containers import Container, Details, container_of, starts
from hostctl.agent.system.owners import Owner, owner_in

ID = "ab" * 32
USER = "/user.slice/user-1000.slice/user@1000.service"


@pytest.mark.parametrize(
    ("cgroup", "owner"),
    [
        ("/system.slice/ollama.service", Owner("ollama.service")),
        ("/system.slice/system-llm.slice/llm@a.service/worker", Owner("llm@a.service")),
        (f"{USER}/app.slice/comfy.service", Owner("comfy.service", 1000)),
        ("/user.slice/user-1000.slice/session-99999.scope", Owner(within="session-99999.scope")),
        (f"{USER}/app.slice/vte-spawn-1.scope", Owner(within="vte-spawn-1.scope")),
        (f"{USER}/app.slice/app-firefox@1.service", Owner(within="app-firefox@1.service", graphical=True)),
        ("/system.slice/gdm.service", Owner(within="gdm.service", graphical=True)),
        ("/", Owner()),
    ],
)
def test_a_cgroup_names_its_owner(cgroup, owner):
    assert owner_in(cgroup) == owner


@pytest.mark.parametrize("name", ["ssh", "sshd@3-10.0.0.1:22", "cron", "docker", "containerd", "sddm", "getty@tty1"])
def test_what_runs_other_peoples_programs_owns_none_of_them(name):
    assert owner_in(f"/system.slice/{name}.service").kind == "loose"


@pytest.mark.parametrize(
    ("cgroup", "container"),
    [
        (f"/system.slice/docker-{ID}.scope", Container("docker", ID)),
        (f"/docker/{ID}", Container("docker", ID)),
        (f"/system.slice/chat.service/libpod-payload-{ID}", Container("podman", ID)),
        (f"{USER}/user.slice/libpod-{ID}.scope/container", Container("podman", ID, 1000)),
        (f"/machine.slice/libpod-conmon-{ID}.scope", None),
    ],
)
def test_a_cgroup_names_its_container(cgroup, container):
    assert container_of(0, cgroup) == container


def test_a_worker_that_outlives_its_container_is_loose(monkeypatch):
    monkeypatch.setattr(owners, "cgroup_of", lambda _: f"/system.slice/docker-{ID}.scope")
    monkeypatch.setattr(owners, "inspect", lambda _: None)
    assert owners.owner_of(0) == Owner(within=f"docker-{ID}.scope")


@pytest.mark.parametrize(
    ("command", "expected"),
    [
        ("/usr/bin/docker run --name=llm image", True),
        ("docker start -a llm", True),
        ("docker compose -f /srv/llm/compose.yml up -d", True),
        ("docker compose up", False),
        ("docker run --name other llm", False),
        ("docker logs -f llm", False),
        ("echo start llm", False),
    ],
)
def test_only_the_command_that_starts_a_container_is_its_starter(command, expected):
    details = Details("llm", True, "image", {"com.docker.compose.project.working_dir": "/srv/llm"}, "no", False)
    assert starts(command.split(), "/srv/other", Container("docker", ID), details) is expected


@pytest.mark.parametrize(
    ("held", "owner", "desktop"),
    [
        (Holder(1, 900, compute=True, name="gnome-shell"), Owner(), True),
        (Holder(1, 900, compute=False, name="firefox"), Owner(graphical=True), True),
        (Holder(1, 9000, compute=True, name="python"), Owner(graphical=True), False),
        (Holder(1, 9000, compute=False, name="llama-server"), Owner(within="session-3.scope"), False),
        (Holder(1, 100, compute=False, name="llama-server"), Owner("vulkan.service"), False),
    ],
)
def test_what_counts_as_the_desktop(held, owner, desktop):
    assert tenant(held, owner, 512).desktop is desktop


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
    terminate([holder(each.pid, 0, compute=True) for each in (polite, stubborn)], grace_s=0.2)
    assert (polite.wait(5), stubborn.wait(5)) == (-signal.SIGTERM, -signal.SIGKILL)


@needs_proc
def test_a_pid_that_has_passed_to_another_process_is_spared(sleeper):
    process = sleeper("SIG_DFL")
    now = holder(process.pid, 0, compute=True)
    terminate([replace(now, started=now.started - 1)], grace_s=0)
    with pytest.raises(subprocess.TimeoutExpired):
        process.wait(0.2)
    assert is_alive(now)
    assert "hunter2" not in repr(now)
