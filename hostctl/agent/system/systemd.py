"""The edge to systemd. With `uid`, a call goes to that user's own manager."""

import subprocess
from collections.abc import Iterable

from hostctl.agent.errors import Unknown
from hostctl.agent.system.programs import run_program

_SHOW_TIMEOUT_S = 15

Unit = dict[str, str]  # Its properties, by name.


def systemctl(
    *args: str, check: bool = True, timeout: float | None = None, uid: int | None = None
) -> subprocess.CompletedProcess[str]:
    """With `check`, a failure raises AgentError with systemd's own words."""
    scope = [] if uid is None else ["--user"]
    return run_program(["systemctl", *scope, *args], uid=uid, check=check, timeout=timeout)


def show(units: Iterable[str], properties: Iterable[str], *, uid: int | None = None) -> dict[str, Unit]:
    """Properties of each unit, under the name that was asked for. A missing unit has LoadState=not-found."""
    names = list(dict.fromkeys(units))
    if not names:
        return {}
    blocks = show_matching(names, properties, uid=uid)
    if len(blocks) != len(names):
        raise Unknown(f"systemd described {len(blocks)} of these {len(names)} units: {', '.join(names)}")
    return dict(zip(names, blocks, strict=True))


def show_matching(patterns: list[str], properties: Iterable[str], *, uid: int | None = None) -> list[Unit]:
    """Properties, and always `Id`, of the loaded units that match."""
    wanted = ",".join(["Id", *properties])
    done = systemctl("show", f"--property={wanted}", "--", *patterns, check=False, timeout=_SHOW_TIMEOUT_S, uid=uid)
    if done.returncode:
        raise Unknown(f"systemd could not be read: {done.stderr.strip()}")
    return [_parse_block(block) for block in done.stdout.split("\n\n") if block.strip()]


def is_running(unit: Unit) -> bool:
    """Or about to be. It needs the properties ActiveState and Job."""
    return unit["ActiveState"] not in ("inactive", "failed") or bool(unit.get("Job"))


def _parse_block(block: str) -> dict[str, str]:
    values: dict[str, str] = {}
    for line in filter(None, block.split("\n")):
        key, _, value = line.partition("=")
        # ExecStart and its like come once for each command.
        values[key] = f"{values[key]}\n{value}" if key in values else value
    return values


class Systemd:
    def systemctl(
        self, *args: str, check: bool = True, timeout: float | None = None, uid: int | None = None
    ) -> subprocess.CompletedProcess[str]:
        return systemctl(*args, check=check, timeout=timeout, uid=uid)

    def show(self, units: Iterable[str], properties: Iterable[str], *, uid: int | None = None) -> dict[str, Unit]:
        return show(units, properties, uid=uid)

    def show_matching(self, patterns: list[str], properties: Iterable[str], *, uid: int | None = None) -> list[Unit]:
        return show_matching(patterns, properties, uid=uid)
