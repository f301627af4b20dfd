"""Keeping what has no guard of ours from starting again, even after a reboot, without touching its own files."""

import pwd
from collections.abc import Iterable

from hostctl.agent.holding.workloads import Item
from hostctl.agent.state.holds import hold_path
from hostctl.agent.system.containers import inspect
from hostctl.agent.system.programs import run_program
from hostctl.agent.system.systemd import systemctl

DROP_IN_PREFIX = "hostctl-hold-"
# Through a shell, so that a user's files are written as that user.
_WRITE = 'umask 022 && mkdir -p "$1" && cat >"$1/$2" && sync "$1/$2" "$1"'
_REMOVE = 'rm -f "$1/$2" && { rmdir "$1" || true; }'
_HEADER = "# Written by hostctl free-gpu, and removed by hostctl restore-gpu.\n"
_TIMEOUT_S = 60

Placement = tuple[Item, str]  # An item, and the GPU whose hold keeps it.


def change_blocks(*, add: Iterable[Placement] = (), remove: Iterable[Placement] = ()) -> bool:
    """Says whether the system's manager was reloaded."""
    add, remove = list(add), list(remove)
    reload = set()
    for script, placements in ((_WRITE, add), (_REMOVE, remove)):
        for item, gpu in placements:
            if drop_in := _drop_in(item, gpu):
                unit, text = drop_in
                name = f"{DROP_IN_PREFIX}{gpu}{f'-{item.name}' if item.container else ''}.conf"
                place = [f"{_unit_folder(item.uid)}/{unit}.d", name]
                run_program(["sh", "-c", script, "sh", *place], uid=item.uid, stdin=_HEADER + text, timeout=_TIMEOUT_S)
                reload.add(item.uid)
    for uid in reload:
        # A user's manager that is not running will read the change when it starts.
        systemctl("daemon-reload", uid=uid, check=uid is None, timeout=_TIMEOUT_S)
    for item, _ in add:
        _set_docker_policy(item, "no")
    for item, _ in remove:
        if not any(item.key == kept.key for kept, _ in add):
            _set_docker_policy(item, item.restart or "no")
    return None in reload


def _drop_in(item: Item, gpu: str) -> tuple[str, str] | None:
    """The unit to amend, and the text."""
    if item.engine == "podman" and item.restart in ("always", "unless-stopped"):
        # Before 5.1 Podman cannot change a policy, so what it starts at boot is stopped again at once.
        command = f"test -e {hold_path(gpu)} && podman stop {item.container_id}"
        return "podman-restart.service", f'[Service]\nExecStartPost=-/bin/sh -c "{command}"\n'
    if item.container or item.managed or item.follows or not item.lasting:
        return None
    return item.name, f"[Unit]\nConditionPathExists=!{hold_path(gpu)}\n"


def _set_docker_policy(item: Item, policy: str) -> None:
    """Docker starts a stopped container again at boot under any policy but these."""
    container = item.container
    if container and item.engine == "docker" and item.restart not in ("no", "unless-stopped") and inspect(container):
        run_program(["docker", "update", f"--restart={policy}", container.id], uid=item.uid, timeout=_TIMEOUT_S)


def _unit_folder(uid: int | None) -> str:
    return "/etc/systemd/system" if uid is None else f"{pwd.getpwuid(uid).pw_dir}/.config/systemd/user"
