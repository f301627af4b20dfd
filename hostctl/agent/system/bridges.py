"""A bridge is the system unit through which hostctl starts and stops a user's own unit that it has adopted.

It has that unit's name, and counts as the hand-written unit, so hostctl's own takes its place at the next restart.

The guard and the rollback then work as for any hand-written unit, and adopting restarts nothing.
"""

import re
from pathlib import Path

SYSTEM_UNITS = Path("/etc/systemd/system")
_FIRST_LINE = "# Written by `hostctl adopt`. It starts and stops the unit of this name that belongs to the user "
_TEXT = """\
{first_line}{uid}.
[Unit]
Description={unit}, in the manager of its user
Requires=user@{uid}.service
After=user@{uid}.service

[Service]
Type=oneshot
RemainAfterExit=yes
User={uid}
Environment=XDG_RUNTIME_DIR=/run/user/{uid}
ExecStart=systemctl --user start %n
ExecStop=systemctl --user stop %n
TimeoutStopSec=infinity

[Install]
WantedBy=multi-user.target
"""


def bridge_text(unit: str, uid: int) -> str:
    return _TEXT.format(first_line=_FIRST_LINE, unit=unit, uid=uid)


def bridged_user(unit: str) -> int | None:
    """Return the id of the user to whom the system unit of this name is a bridge, or None if it is no bridge."""
    try:
        with (SYSTEM_UNITS / unit).open(encoding="utf-8", errors="replace") as file:
            match = re.match(re.escape(_FIRST_LINE) + r"(\d+)", file.readline())
    except OSError:
        return None
    return int(match[1]) if match else None
