"""Podman and Docker containers: which one a process is in, and which unit runs it."""

import json
import re
from functools import cache
from itertools import pairwise
from pathlib import PurePath

from hostctl.agent.errors import AgentError
from hostctl.agent.frozen import frozen
from hostctl.agent.system.processes import PROC, all_pids, ancestors, cgroup_of, command_line, read_entry
from hostctl.agent.system.programs import run_program
from hostctl.agent.system.systemd import Systemd, Unit

UNIT_LABELS = ("hostctl.unit", "PODMAN_SYSTEMD_UNIT")
_COMPOSE_FOLDER = "com.docker.compose.project.working_dir"
_IN_CGROUP = re.compile(r"/(docker|libpod)[-/](?:payload-)?([0-9a-f]{64})")
_ID = re.compile(r"[0-9a-f]{64}")
_INSPECT_TIMEOUT_S = 5


@frozen
class ContainerRef:
    """All that is needed to ask an engine about a container."""

    engine: str
    """podman or docker."""
    id: str
    uid: int | None = None
    """Whose it is, if it is rootless."""
    monitor: int | None = None
    """The PID of Podman's conmon, which stays in the cgroup that started it."""


@frozen
class ContainerDetails:
    name: str
    running: bool
    image: str
    labels: dict[str, str]
    restart: str
    """Its restart policy, as `--restart` takes it."""
    auto_remove: bool


def find_container(pid: int, cgroup: str) -> ContainerRef | None:
    """Return the container that a process in this cgroup runs in, if any."""
    conmon = next((process for process in ancestors(pid) if process.name == "conmon"), None)
    in_cgroup = _IN_CGROUP.search(cgroup)
    if in_cgroup:
        engine = "docker" if in_cgroup[1] == "docker" else "podman"
        monitor = conmon.pid if conmon else None
        return ContainerRef(engine, in_cgroup[2], _rootless_owner(cgroup), monitor)
    if conmon:
        # Without cgroups of its own, a Podman container is known only by its monitor.
        for word in command_line(conmon.pid):
            if _ID.fullmatch(word):
                return ContainerRef("podman", word, conmon.uid or None, conmon.pid)
    return None


def inspect_container(container: ContainerRef) -> ContainerDetails | None:
    """Return None if there is no such container. Raise AgentError if its engine cannot be asked."""
    words = [container.engine, "container", "inspect", container.id]
    done = run_program(words, uid=container.uid, check=False, timeout=_INSPECT_TIMEOUT_S)
    if done.returncode:
        if re.search("no such (container|object)", done.stderr, re.IGNORECASE):
            return None
        raise AgentError(f"{container.engine} could not describe {container.id[:12]}: {done.stderr.strip()}")
    data = json.loads(done.stdout)[0]
    policy = data["HostConfig"].get("RestartPolicy") or {}
    restart = policy.get("Name") or "no"
    if policy.get("MaximumRetryCount"):
        restart += f":{policy['MaximumRetryCount']}"
    return ContainerDetails(
        name=data["Name"].lstrip("/"),
        running=data["State"]["Running"] or data["State"]["Status"] in ("paused", "stopping"),
        image=data["Config"].get("Image", ""),
        labels=data["Config"].get("Labels") or {},
        restart=restart,
        auto_remove=bool(data["HostConfig"].get("AutoRemove")),
    )


def address_of(engine: str, name: str) -> str | None:
    """Return a container's IP address, or None if it is not running or has no network of its own."""
    addresses = "{{range .NetworkSettings.Networks}}{{.IPAddress}} {{end}}"
    words = [engine, "container", "inspect", "--format", addresses, name]
    found = re.search(r"[\d.]{7,}", run_program(words, check=False, timeout=_INSPECT_TIMEOUT_S).stdout)
    return found[0] if found else None


def first_process(engine: str, name: str) -> int | None:
    """Return the host's PID for a container's first process, or None if it is not running."""
    words = [engine, "container", "inspect", "--format", "{{.State.Pid}}", name]
    pid = run_program(words, check=False, timeout=_INSPECT_TIMEOUT_S).stdout.strip()
    if not pid.isdigit() or pid == "0":
        return None
    return int(pid)


def client_cgroups(container: ContainerRef, details: ContainerDetails) -> list[str]:
    """Return the cgroups of the processes that started the container and still wait on it."""
    if container.monitor:
        return [cgroup_of(container.monitor)]
    return [cgroup_of(pid) for pid in all_pids() if _is_client(pid, container, details)]


def find_detached_starter(container: ContainerRef, details: ContainerDetails) -> str | None:
    """Return the active system unit that started it in the background, as `run -d` or `compose up -d` do."""
    for unit in _active_services():
        for command in re.findall(r"argv\[\]=(.*?) ; ", unit.get("ExecStart", "")):
            if starts_container(command.split(), unit.get("WorkingDirectory", ""), container, details):
                return unit["Id"]
    return None


def starts_container(words: list[str], folder: str, container: ContainerRef, details: ContainerDetails) -> bool:
    """Whether this command, run in this folder, is one that starts the container."""
    if not words or not PurePath(words[0]).name.startswith(container.engine):
        return False
    words = _split_option_values(words)
    if "up" in words and details.labels.get(_COMPOSE_FOLDER):
        return details.labels[_COMPOSE_FOLDER] == _compose_folder(words, folder)
    if "--name" in words[:-1]:
        return words[words.index("--name") + 1] == details.name
    if "start" in words[1:3]:
        return details.name in words or container.id in words
    return False


def _split_option_values(words: list[str]) -> list[str]:
    """Turn each `--name=value` into two words."""
    split = []
    for word in words:
        if word.startswith("--"):
            split += word.split("=", 1)
        else:
            split.append(word)
    return split


def _compose_folder(words: list[str], working_folder: str) -> str:
    """Return the project's folder, which is that of the first compose file."""
    for option, value in pairwise(words):
        if option in ("-f", "--file"):
            return str(PurePath(working_folder, value).parent)
    return working_folder


def _rootless_owner(cgroup: str) -> int | None:
    manager = re.search(r"/user@(\d+)\.service/", cgroup)
    if manager is None or manager[1] == "0":
        return None
    return int(manager[1])


def _is_client(pid: int, container: ContainerRef, details: ContainerDetails) -> bool:
    if not read_entry(pid, "comm").startswith(container.engine):
        return False
    try:
        folder = str((PROC / str(pid) / "cwd").readlink())
    except OSError:
        folder = ""
    return starts_container(command_line(pid), folder, container, details)


@cache
def _active_services() -> list[Unit]:
    units = Systemd().show_matching(["*.service"], ["ActiveState", "ExecStart", "WorkingDirectory"])
    return [unit for unit in units if unit.get("ActiveState") == "active"]
