"""Finds a unit of a given name among those of the users' own managers."""

import pwd
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path

from hostctl.agent.context import Context
from hostctl.agent.errors import AgentError, Refused
from hostctl.agent.system.bridges import bridged_user
from hostctl.agent.system.systemd import Unit, is_running


def find_user_unit(context: Context, name: str, properties: Iterable[str]) -> tuple[pwd.struct_passwd, Unit] | None:
    """Return the one user who has this unit, and its properties. Only a manager that is running can be asked."""
    uids = [int(socket.parts[3]) for socket in Path("/run/user").glob("[0-9]*/systemd/private")]
    if (owner := bridged_user(name)) is not None:
        uids = [uid for uid in uids if uid == owner]
    found = []
    for uid in uids:
        # One user's broken manager must not hide another's unit.
        with suppress(AgentError, KeyError):
            unit = context.systemd.show([name], properties, uid=uid)[name]
            if unit["FragmentPath"]:
                found.append((pwd.getpwuid(uid), unit))
    candidates = [(account, unit) for account, unit in found if is_running(unit)] or found
    if len(candidates) > 1:
        users = " and ".join(account.pw_name for account, _ in candidates)
        raise Refused(f"{users} each have a unit of that name. Rename one, or run only the one that you mean.")
    return candidates[0] if candidates else None
