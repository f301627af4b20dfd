"""Who a process belongs to: a system unit, a user's unit, a container, or nobody."""

import re
from dataclasses import replace
from fnmatch import fnmatchcase
from functools import cache
from pathlib import Path

from hostctl.agent.errors import AgentError
from hostctl.agent.frozen import frozen
from hostctl.agent.messages.cards import OwnerKind
from hostctl.agent.system.bridges import bridged_user
from hostctl.agent.system.containers import (
    UNIT_LABELS,
    ContainerRef,
    client_cgroups,
    find_container,
    find_detached_starter,
    inspect_container,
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
# What runs in these scopes of a user's manager was started from a terminal, and is no part of the desktop.
_TERMINAL_SCOPES = ("tmux", "screen", "run-", "vte-spawn-")
_SESSIONS = Path("/run/systemd/sessions")


@frozen
class Owner:
    """A process with neither a unit nor a container is called loose."""

    unit: str | None = None
    uid: int | None = None
    """It is set if the unit belongs to that user's own manager."""
    container: ContainerRef | None = None
    container_name: str | None = None
    within: str | None = None
    """For a loose process, the session or daemon in whose cgroup it lives."""
    graphical: bool = False
    """For a loose process, whether that is a desktop."""

    @property
    def kind(self) -> OwnerKind:
        if self.container:
            return OwnerKind.CONTAINER
        if self.unit is None:
            return OwnerKind.LOOSE
        if self.uid is None:
            return OwnerKind.UNIT
        return OwnerKind.USER_UNIT

    @property
    def system_unit(self) -> str | None:
        return self.unit if self.uid is None else None

    def describe(self) -> str:
        parts = []
        if self.unit and self.uid is not None:
            parts.append(f"{self.unit} (user unit of {user_name(self.uid)})")
        elif self.unit:
            parts.append(self.unit)
        if self.container:
            parts.append(f"{self.container.engine} container {self.container_name}")
        if parts:
            return ", ".join(parts)
        if self.within:
            return f"a loose process in {self.within}"
        return "a loose process"


def owner_of(pid: int) -> Owner:
    cgroup = cgroup_of(pid)
    container = find_container(pid, cgroup)
    if container:
        return _container_owner(container, cgroup)
    return cgroup_owner(cgroup)


def cgroup_owner(cgroup: str) -> Owner:
    """Return the owner that a cgroup's path names."""
    # systemd puts an underscore before a name that could clash with one of the kernel's.
    names = [name.removeprefix("_") for name in cgroup.split("/") if name.endswith((".service", ".scope"))]
    if not names:
        return Owner()
    name = names[0]
    uid = None
    user_manager = re.fullmatch(r"user@(\d+)\.service", name)
    if user_manager:
        uid = int(user_manager[1])
        if len(names) > 1:
            name = names[1]
    if name.endswith(".service") and not is_hosting_unit(name) and "/session.slice/" not in cgroup:
        if uid is not None and bridged_user(name) == uid:
            return Owner(unit=name)
        return Owner(unit=name, uid=uid)
    if user_manager:
        return Owner(within=name, graphical=not name.startswith(_TERMINAL_SCOPES))
    return Owner(within=name, graphical=_matches_any(name, _DISPLAY_MANAGERS) or _is_graphical_session(name))


def is_hosting_unit(unit: str) -> bool:
    """Whether it runs other people's programs, as sshd and cron do, and so must never be stopped for one of them."""
    return _matches_any(unit, _HOSTING_UNITS)


@cache
def _container_owner(container: ContainerRef, cgroup: str) -> Owner:
    """Return the container, with the unit behind it if its cgroup, a label, a client or an ExecStart= names one."""
    enclosing = cgroup_owner(cgroup)
    unnamed = Owner(enclosing.unit, enclosing.uid, container, container.id[:12])
    try:
        details = inspect_container(container)
    except AgentError:
        return unnamed
    if details is None or not details.running:
        return enclosing  # The process has outlived its container.
    owner = replace(unnamed, container_name=details.name)
    if owner.unit:
        return owner
    for label in UNIT_LABELS:
        unit = details.labels.get(label)
        if unit and not is_hosting_unit(unit):
            return replace(owner, unit=unit, uid=container.uid)
    for client in map(cgroup_owner, client_cgroups(container, details)):
        if client.unit:
            return replace(owner, unit=client.unit, uid=client.uid)
    try:
        return replace(owner, unit=find_detached_starter(container, details))
    except AgentError:
        return owner


def _matches_any(unit: str, patterns: tuple[str, ...]) -> bool:
    name = unit.removesuffix(".service")
    # Compiling a pattern is slow, so only those whose fixed part is in the name are tried.
    return any(pattern.strip("*").partition("*")[0] in name and fnmatchcase(name, pattern) for pattern in patterns)


def _is_graphical_session(scope: str) -> bool:
    try:
        lines = (_SESSIONS / scope.removeprefix("session-").removesuffix(".scope")).read_text().splitlines()
    except OSError:
        return False
    return "TYPE=x11" in lines or "TYPE=wayland" in lines
