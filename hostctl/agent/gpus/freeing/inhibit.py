"""Keeping what has no guard of ours from starting again, even after a reboot, without touching its own files."""

import pwd
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

from hostctl.agent.context import Context
from hostctl.agent.gpus.freeing.control import container_ref
from hostctl.agent.messages.holds import Workload
from hostctl.agent.state.holds import hold_path
from hostctl.agent.state.paths import Paths
from hostctl.agent.system.containers import inspect_container
from hostctl.agent.system.programs import run_program

# Drop-ins are written and removed through a shell, so that a user's files are touched only as that user.
_WRITE_SCRIPT = 'umask 022 && mkdir -p "$1" && cat >"$1/$2" && sync "$1/$2" "$1"'
_REMOVE_SCRIPT = 'rm -f "$1/$2" && { rmdir "$1" || true; }'
_HEADER = "# Written by hostctl free-gpu, and removed by hostctl restore-gpu.\n"
_TIMEOUT_S = 60


class Inhibition(NamedTuple):
    """A workload, and the GPU whose hold keeps it from starting."""

    workload: Workload
    gpu: str


class _HoldDropIn(NamedTuple):
    path: Path
    text: str
    uid: int | None


def update_inhibitions(context: Context, *, add: Sequence[Inhibition] = (), remove: Sequence[Inhibition] = ()) -> bool:
    """Put these in force and lift those, and return whether the system's own systemd had to be reloaded."""
    to_write = _drop_ins(context.paths, add)
    to_remove = _drop_ins(context.paths, remove)
    for drop_in in to_write:
        _run_script(_WRITE_SCRIPT, drop_in)
    for drop_in in to_remove:
        _run_script(_REMOVE_SCRIPT, drop_in)
    managers = {drop_in.uid for drop_in in to_write + to_remove}
    for uid in managers:
        # A user's manager that is not running will read the change when it starts.
        context.systemd.systemctl("daemon-reload", uid=uid, check=uid is None, timeout=_TIMEOUT_S)

    for workload, _ in add:
        _set_docker_policy(workload, "no")
    still_inhibited = {workload.key for workload, _ in add}
    for workload, _ in remove:
        if workload.key not in still_inhibited:
            _set_docker_policy(workload, workload.restart or "no")
    return None in managers


def _drop_ins(paths: Paths, inhibitions: Sequence[Inhibition]) -> list[_HoldDropIn]:
    drop_ins = []
    for workload, gpu in inhibitions:
        hold_file = hold_path(paths, gpu)
        if workload.engine == "podman" and workload.restart in ("always", "unless-stopped"):
            # Before 5.1 Podman cannot change a policy, so what it starts at boot is stopped again at once.
            name = f"podman-restart.service.d/hostctl-hold-{gpu}-{workload.name}.conf"
            command = f"test -e {hold_file} && podman stop {workload.container_id}"
            text = f'[Service]\nExecStartPost=-/bin/sh -c "{command}"\n'
        elif _needs_condition(workload):
            name = f"{workload.name}.d/hostctl-hold-{gpu}.conf"
            text = f"[Unit]\nConditionPathExists=!{hold_file}\n"
        else:
            continue
        drop_ins.append(_HoldDropIn(_unit_folder(paths, workload.uid) / name, _HEADER + text, workload.uid))
    return drop_ins


def _needs_condition(workload: Workload) -> bool:
    """Whether it is a unit that could start again and take the GPU, with no guard to refuse that."""
    return workload.lasting and not (workload.is_container or workload.managed or workload.follows)


def _run_script(script: str, drop_in: _HoldDropIn) -> None:
    words = ["sh", "-c", script, "sh", str(drop_in.path.parent), drop_in.path.name]
    run_program(words, uid=drop_in.uid, stdin=drop_in.text, timeout=_TIMEOUT_S)


def _set_docker_policy(workload: Workload, policy: str) -> None:
    """Set the restart policy of a Docker container whose own policy would start it again at boot."""
    container = container_ref(workload)
    if container is None or container.engine != "docker" or workload.restart in ("no", "unless-stopped"):
        return
    if inspect_container(container):
        run_program(["docker", "update", f"--restart={policy}", container.id], uid=container.uid, timeout=_TIMEOUT_S)


def _unit_folder(paths: Paths, uid: int | None) -> Path:
    if uid is None:
        return paths.etc_units
    return Path(pwd.getpwuid(uid).pw_dir, ".config/systemd/user")
