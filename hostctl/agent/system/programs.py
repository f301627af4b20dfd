"""Running the host's own programs, as root or as the user who owns a unit or a container."""

import os
import pwd
import subprocess
from collections.abc import Sequence
from typing import Any

from hostctl.agent.errors import AgentError, Unknown

# What systemd gives a unit.
SYSTEM_PATH = "/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin"


def run_program(
    words: Sequence[str],
    *,
    uid: int | None = None,
    check: bool = True,
    timeout: float | None = None,
    stdin: str = "",
) -> subprocess.CompletedProcess[str]:
    shown = " ".join(words[:4])
    try:
        done = subprocess.run(
            words,
            input=stdin,
            capture_output=True,
            encoding="utf-8",
            errors="replace",
            timeout=timeout,
            **_as_user(uid),
        )
    except subprocess.TimeoutExpired:
        raise Unknown(f"`{shown}` did not answer within {timeout:g} s") from None
    except OSError as error:
        raise Unknown(f"{words[0]} could not be run: {error.strerror}") from None
    if check and done.returncode:
        raise AgentError(f"`{shown}` failed: {done.stderr.strip() or f'exit status {done.returncode}'}")
    return done


def _as_user(uid: int | None) -> dict[str, Any]:
    if uid is None:
        return {}
    try:
        user = pwd.getpwuid(uid)
    except KeyError:
        raise Unknown(f"no account has the user id {uid}") from None
    env = {
        "PATH": os.environ.get("PATH", os.defpath),
        "HOME": user.pw_dir,
        "USER": user.pw_name,
        "XDG_RUNTIME_DIR": f"/run/user/{uid}",
    }
    if uid == os.geteuid():
        return {"env": env}
    groups = os.getgrouplist(user.pw_name, user.pw_gid)
    return {"env": env, "cwd": "/", "user": uid, "group": user.pw_gid, "extra_groups": groups}
