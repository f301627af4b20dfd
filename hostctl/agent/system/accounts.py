"""The users that services run as."""

import grp
import os
import pwd
import zlib
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import Any

from hostctl.agent.frozen import frozen
from hostctl.agent.messages.service import SERVICE_USER, Launch, ServiceRecord
from hostctl.agent.system.programs import run_program

_GPU_GROUPS = ("render", "video")


@frozen
class Account:
    uid: int
    gid: int
    groups: tuple[int, ...]


def as_account(account: Account | None) -> dict[str, Any]:
    """Return the options that make `subprocess` run a program with an account's rights. None keeps our own."""
    if account is None:
        return {"cwd": "/"}
    return {"user": account.uid, "group": account.gid, "extra_groups": list(account.groups), "cwd": "/"}


def find_account(name: str) -> Account:
    """Return a user's rights, with the groups that every unit adds for the GPU. Raises KeyError for no such user."""
    user = pwd.getpwuid(int(name)) if name.isdigit() else pwd.getpwnam(name)
    groups = [*os.getgrouplist(user.pw_name, user.pw_gid), *map(_group_id, gpu_groups())]
    return Account(user.pw_uid, user.pw_gid, tuple(groups))


def service_account(launch: Launch) -> Account:
    """Return the rights that a service has in its unit. Raises KeyError if its user or a group does not exist."""
    account = find_account(launch.user)
    lines = launch.directives.get("Service", {}).get("SupplementaryGroups", [])
    extra_groups = [_group_id(name) for line in lines for name in line.split()]
    return replace(account, groups=(*account.groups, *extra_groups))


def gpu_groups() -> tuple[str, ...]:
    """Return the groups that give access to a GPU, of those that this host has."""
    found = []
    for name in _GPU_GROUPS:
        with suppress(KeyError):
            found.append(grp.getgrnam(name).gr_name)
    return tuple(found)


def ensure_system_user(name: str, home: Path) -> None:
    try:
        pwd.getpwnam(name)
    except KeyError:
        options = ["--system", "--user-group", "--home-dir", str(home), "--no-create-home"]
        run_program(["useradd", *options, "--shell", "/usr/sbin/nologin", name])


def own_group(record: ServiceRecord) -> str | None:
    """Return the group that keeps a service's secrets from the others that share its user, if it needs one.

    Linux shows a process's environment and memory only to a process that has both its user and its group.
    """
    launch = record.launch
    if launch is None or launch.user != SERVICE_USER or not launch.secret_names:
        return None
    if launch.directives.get("Service", {}).keys() & {"User", "Group"}:
        return None
    # A service's own name may be too long for a group's.
    return f"{SERVICE_USER}-{zlib.crc32(record.name.encode()):08x}"


def ensure_system_group(name: str) -> None:
    try:
        grp.getgrnam(name)
    except KeyError:
        run_program(["groupadd", "--system", name])


def _group_id(name: str) -> int:
    return int(name) if name.isdigit() else grp.getgrnam(name).gr_gid
