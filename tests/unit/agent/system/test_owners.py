import pytest

from hostctl.agent.system import owners
from hostctl.agent.system.owners import Owner, cgroup_owner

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
    assert cgroup_owner(cgroup) == owner


@pytest.mark.parametrize("name", ["ssh", "sshd@3-10.0.0.1:22", "cron", "docker", "containerd", "sddm", "getty@tty1"])
def test_what_runs_other_peoples_programs_owns_none_of_them(name):
    assert cgroup_owner(f"/system.slice/{name}.service").kind == "loose"


def test_a_worker_that_outlives_its_container_is_loose(monkeypatch):
    monkeypatch.setattr(owners, "cgroup_of", lambda _: f"/system.slice/docker-{ID}.scope")
    monkeypatch.setattr(owners, "inspect_container", lambda _: None)
    assert owners.owner_of(0) == Owner(within=f"docker-{ID}.scope")
