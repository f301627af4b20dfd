"""Podman and Docker containers: which one a process is in, and which unit runs it."""

import json
import re
from dataclasses import dataclass
from functools import cache
from pathlib import PurePath

from hostctl.agent.errors import AgentError
from hostctl.agent.system import systemd
from hostctl.agent.system.processes import PROC, all_pids, ancestors, cgroup_of, command_line, read_entry
from hostctl.agent.system.programs import run_program

UNIT_LABELS = ("hostctl.unit", "PODMAN_SYSTEMD_UNIT")
_COMPOSE_FOLDER = "com.docker.compose.project.working_dir"
_IN_CGROUP = re.compile(r"/(docker|libpod)[-/](?:payload-)?([0-9a-f]{64})")
_ID = re.compile(r"[0-9a-f]{64}")
_INSPECT_TIMEOUT_S = 5


@dataclass(frozen=True)
class Container:
    engine: str  # podman | docker
    id: str
    uid: int | None = None  # Whose it is, if it is rootless.
    monitor: int | None = None  # The PID of Podman's conmon, which stays in the cgroup that started it.


@dataclass(frozen=True)
class Details:
    name: str
    running: bool
    image: str
    labels: dict[str, str]
    restart: str  # As `--restart` takes it.
    auto_remove: bool


def container_of(pid: int, cgroup: str) -> Container | None:
    conmon = next((process for process in ancestors(pid) if process.name == "conmon"), None)
    if found := _IN_CGROUP.search(cgroup):
        user = re.search(r"/user@(\d+)\.service/", cgroup)
        engine = "docker" if found[1] == "docker" else "podman"
        return Container(engine, found[2], (int(user[1]) or None) if user else None, conmon.pid if conmon else None)
    # Without cgroups of its own, a Podman container is known only by its monitor.
    if conmon and (ids := [word for word in command_line(conmon.pid) if _ID.fullmatch(word)]):
        return Container("podman", ids[0], conmon.uid or None, conmon.pid)
    return None


def inspect(container: Container) -> Details | None:
    """None if there is no such container. Raises AgentError if its engine cannot be asked."""
    words = [container.engine, "container", "inspect", container.id]
    done = run_program(words, uid=container.uid, check=False, timeout=_INSPECT_TIMEOUT_S)
    if done.returncode:
        if re.search("no such (container|object)", done.stderr, re.IGNORECASE):
            return None
        raise AgentError(f"{container.engine} could not describe {container.id[:12]}: {done.stderr.strip()}")
    data = json.loads(done.stdout)[0]
    policy = data["HostConfig"].get("RestartPolicy") or {}
    retries = policy.get("MaximumRetryCount")
    return Details(
        name=data["Name"].lstrip("/"),
        running=data["State"]["Running"] or data["State"]["Status"] in ("paused", "stopping"),
        image=data["Config"].get("Image", ""),
        labels=data["Config"].get("Labels") or {},
        restart=(policy.get("Name") or "no") + (f":{retries}" if retries else ""),
        auto_remove=bool(data["HostConfig"].get("AutoRemove")),
    )


def address_of(engine: str, name: str) -> str | None:
    """None if it is not running, or has no network of its own."""
    addresses = "{{range .NetworkSettings.Networks}}{{.IPAddress}} {{end}}"
    words = [engine, "container", "inspect", "--format", addresses, name]
    found = re.search(r"[\d.]{7,}", run_program(words, check=False, timeout=_INSPECT_TIMEOUT_S).stdout)
    return found[0] if found else None


def client_cgroups(container: Container, details: Details) -> list[str]:
    """Where the processes live that started the container and still wait on it."""
    if container.monitor:
        return [cgroup_of(container.monitor)]
    return [cgroup_of(pid) for pid in all_pids() if _is_client(pid, container, details)]


def detached_starter(container: Container, details: Details) -> str | None:
    """The active system unit that ran `docker start`, `run -d` or `compose up -d` for it, and returned."""
    for unit in _active_services():
        for command in re.findall(r"argv\[\]=(.*?) ; ", unit.get("ExecStart", "")):
            if starts(command.split(), unit.get("WorkingDirectory", ""), container, details):
                return unit["Id"]
    return None


def starts(words: list[str], folder: str, container: Container, details: Details) -> bool:
    """Whether this command, run in this folder, is one that starts the container."""
    if not words or not PurePath(words[0]).name.startswith(container.engine):
        return False
    words = [part for word in words for part in (word.split("=", 1) if word.startswith("--") else [word])]
    if "up" in words and (project := details.labels.get(_COMPOSE_FOLDER)):
        files = [words[at + 1] for at, word in enumerate(words[:-1]) if word in ("-f", "--file")]
        return project == str(PurePath(folder, files[0]).parent if files else folder)
    if "--name" in words[:-1]:
        return words[words.index("--name") + 1] == details.name
    if "start" in words[1:3]:
        return details.name in words or container.id in words
    return False


def _is_client(pid: int, container: Container, details: Details) -> bool:
    if not read_entry(pid, "comm").startswith(container.engine):
        return False
    try:
        folder = str((PROC / str(pid) / "cwd").readlink())
    except OSError:
        folder = ""
    return starts(command_line(pid), folder, container, details)


@cache
def _active_services() -> list[dict[str, str]]:
    units = systemd.show_matching(["*.service"], ["ActiveState", "ExecStart", "WorkingDirectory"])
    return [unit for unit in units if unit.get("ActiveState") == "active"]
