"""The edge to systemd and its journal."""

import subprocess
from collections.abc import Iterable, Sequence

from hostctl.agent.errors import Unknown
from hostctl.agent.system.programs import run_program

_SHOW_TIMEOUT_S = 15
_SHOW_TIMEOUT_PER_UNIT_S = 0.5
_JOURNAL_TIMEOUT_S = 10

Unit = dict[str, str]
"""A unit's properties, by name."""


class StartJob:
    """A `systemctl start` that runs in the background, since it lasts as long as the model takes to load."""

    def __init__(self, unit: str) -> None:
        self._client = subprocess.Popen(["systemctl", "start", "--", unit], stderr=subprocess.PIPE, text=True)

    def has_ended(self) -> bool:
        return self._client.poll() is not None

    def complaint(self) -> str:
        """The first line that systemctl printed, once it has ended."""
        assert self._client.stderr is not None
        return str(self._client.stderr.readline().strip())

    def close(self) -> None:
        """Stop waiting. The start itself goes on."""
        with self._client:
            self._client.kill()


class Systemd:
    """With `uid`, a call goes to that user's own manager."""

    def systemctl(
        self, *args: str, check: bool = True, timeout: float | None = None, uid: int | None = None
    ) -> subprocess.CompletedProcess[str]:
        """Run systemctl. With `check`, a failure raises AgentError with systemd's own words."""
        scope = [] if uid is None else ["--user"]
        return run_program(["systemctl", *scope, *args], uid=uid, check=check, timeout=timeout)

    def show(self, units: Iterable[str], properties: Iterable[str], *, uid: int | None = None) -> dict[str, Unit]:
        """Return each unit's properties, under the name that was asked for. A missing unit has LoadState=not-found."""
        names = list(dict.fromkeys(units))
        if not names:
            return {}
        blocks = self.show_matching(names, properties, uid=uid)
        if len(blocks) != len(names):
            raise Unknown(f"systemd described {len(blocks)} of these {len(names)} units: {', '.join(names)}")
        return dict(zip(names, blocks, strict=True))

    def show_matching(self, patterns: list[str], properties: Iterable[str], *, uid: int | None = None) -> list[Unit]:
        """Return the properties, and always `Id`, of the loaded units that match."""
        wanted = "--property=" + ",".join(["Id", *properties])
        timeout = max(_SHOW_TIMEOUT_S, _SHOW_TIMEOUT_PER_UNIT_S * len(patterns))
        done = self.systemctl("show", wanted, "--", *patterns, check=False, timeout=timeout, uid=uid)
        if done.returncode:
            raise Unknown(f"systemd could not be read: {done.stderr.strip()}")
        return [_parse_block(block) for block in done.stdout.split("\n\n") if block.strip()]

    def is_unit_running(self, unit: str, *, uid: int | None = None) -> bool:
        """Whether one unit runs, or is about to."""
        return is_running(self.show([unit], ["ActiveState", "Job"], uid=uid)[unit])

    def start_in_background(self, unit: str) -> StartJob:
        return StartJob(unit)

    def run_transient(self, unit: str, description: str, properties: Sequence[str], argv: Sequence[str]) -> None:
        """Run a program in a unit of its own, which outlives this process and SSH."""
        options = ["--quiet", "--collect", f"--unit={unit}", f"--description={description}"]
        options += [f"--property={each}" for each in properties]
        run_program(["systemd-run", *options, *argv])

    def output_since(self, unit: str, since: float, most_lines: int) -> str:
        """Return what a unit's own processes have printed since a time."""
        run_program(["journalctl", "--sync"], check=False, timeout=_JOURNAL_TIMEOUT_S)
        # Asking for stdout alone leaves out the events that Podman logs.
        words = ["journalctl", f"_SYSTEMD_UNIT={unit}", "_TRANSPORT=stdout", f"--since=@{since:.6f}"]
        words += ["--quiet", "--output=cat", f"--lines={most_lines}"]
        return run_program(words, check=False, timeout=_JOURNAL_TIMEOUT_S).stdout


def is_running(unit: Unit) -> bool:
    """Whether it runs, or is about to. This needs the properties ActiveState and Job."""
    return unit["ActiveState"] not in ("inactive", "failed") or bool(unit.get("Job"))


def _parse_block(block: str) -> Unit:
    values: Unit = {}
    for line in block.split("\n"):
        if not line:
            continue
        key, _, value = line.partition("=")
        if key in values:
            # ExecStart and its like come once for each command.
            values[key] += f"\n{value}"
        else:
            values[key] = value
    return values
