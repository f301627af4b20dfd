"""Who a process belongs to: a system unit, a user's unit, a container, or nobody."""

import re
from dataclasses import dataclass, replace
from fnmatch import fnmatchcase
from functools import cache
from pathlib import Path

from hostctl.agent.errors import AgentError
from hostctl.agent.system.containers import (
    UNIT_LABELS,
    Container,
    client_cgroups,
    container_of,
    detached_starter,
    inspect,
)
from hostctl.agent.system.processes import cgroup_of, user_name

_DISPLAY_MANAGERS = (
    *("display-manager", "gdm", "gdm3", "sddm", "lightdm", "lxdm", "xdm", "greetd", "ly", "ly@*", "plasmalogin"),
    *("cosmic-greeter", "xrdp*", "gnome-remote-desktop", "vncserver@*", "tigervncserver@*"),
)
# Units that run other people's programs. To stop one would take far more than the GPU process with it.
_HOSTING_UNITS = (
    *_DISPLAY_MANAGERS,
    *("ssh", "sshd", "ssh@*", "sshd@*", "dropbear*", "tailscaled", "teleport", "cockpit*", "*getty*", "user@*"),
    *("cron", "crond", "cronie", "fcron", "anacron", "atd", "rc-local", "supervisor", "supervisord", "slurmd"),
    *("docker", "containerd", "podman", "podman-restart", "crio", "snap.docker.*", "k3s*", "kubelet", "nomad"),
    *("snap.microk8s.*", "rke2-*", "lxd", "snap.lxd.*", "incus", "lxc", "lxc@*", "pve-container@*", "libvirtd"),
    *("dbus*", "systemd-*", "tmux", "tmux@*", "screen", "screen@*", "*-terminal-server"),
    *("app-*@*", "org.gnome.*", "gnome-*", "plasma-*", "wayland-wm@*", "xdg-*"),
)
_SESSIONS = Path("/run/systemd/sessions")


@dataclass(frozen=True)
class Owner:
    unit: str | None = None
    uid: int | None = None  # Set if the unit belongs to that user's own manager.
    container: Container | None = None
    container_name: str | None = None
    within: str | None = None  # For a loose process: the session or daemon in whose cgroup it lives.
    graphical: bool = False  # For a loose process: whether that is a desktop.

    @property
    def kind(self) -> str:
        if self.container:
            return "container"
        if self.unit:
            return "unit" if self.uid is None else "user-unit"
        return "loose"

    @property
    def system_unit(self) -> str | None:
        return self.unit if self.uid is None else None

    def describe(self) -> str:
        unit = self.unit if self.uid is None else f"{self.unit} (user unit of {user_name(self.uid)})"
        if self.container:
            container = f"{self.container.engine} container {self.container_name}"
            return f"{unit}, {container}" if self.unit else container
        return unit or ("a loose process" + (f" in {self.within}" if self.within else ""))


def owner_of(pid: int) -> Owner:
    cgroup = cgroup_of(pid)
    container = container_of(pid, cgroup)
    return _container_owner(container, cgroup) if container else owner_in(cgroup)


def owner_in(cgroup: str) -> Owner:
    """The owner that a cgroup's path names."""
    names = [name.removeprefix("_") for name in cgroup.split("/") if name.endswith((".service", ".scope"))]
    if not names:
        return Owner()
    manager = re.fullmatch(r"user@(\d+)\.service", names[0])
    name = names[1] if manager and len(names) > 1 else names[0]
    if name.endswith(".service") and not is_hosting_unit(name) and "/session.slice/" not in cgroup:
        return Owner(unit=name, uid=int(manager[1]) if manager else None)
    if manager:
        return Owner(within=name, graphical=not name.startswith(("tmux", "screen", "run-", "vte-spawn-")))
    return Owner(within=name, graphical=_is_among(name, _DISPLAY_MANAGERS) or _is_graphical_session(name))


def is_hosting_unit(unit: str) -> bool:
    return _is_among(unit, _HOSTING_UNITS)


@cache
def _container_owner(container: Container, cgroup: str) -> Owner:
    around = owner_in(cgroup)
    unnamed = Owner(around.unit, around.uid, container, container.id[:12])
    try:
        details = inspect(container)
    except AgentError:
        return unnamed
    if details is None or not details.running:
        return around  # The process has outlived its container.
    owner = replace(unnamed, container_name=details.name)
    if owner.unit:
        return owner
    for label in UNIT_LABELS:
        if (unit := details.labels.get(label)) and not is_hosting_unit(unit):
            return replace(owner, unit=unit, uid=container.uid)
    for client in map(owner_in, client_cgroups(container, details)):
        if client.unit:
            return replace(owner, unit=client.unit, uid=client.uid)
    try:
        return replace(owner, unit=detached_starter(container, details))
    except AgentError:
        return owner


def _is_among(unit: str, patterns: tuple[str, ...]) -> bool:
    name = unit.removesuffix(".service")
    # Compiling a pattern is slow, so only those whose fixed part is in the name are tried.
    return any(pattern.strip("*").partition("*")[0] in name and fnmatchcase(name, pattern) for pattern in patterns)


def _is_graphical_session(scope: str) -> bool:
    try:
        lines = (_SESSIONS / scope.removeprefix("session-").removesuffix(".scope")).read_text().splitlines()
    except OSError:
        return False
    return "TYPE=x11" in lines or "TYPE=wayland" in lines
