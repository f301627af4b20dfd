"""A service's journal, with every secret that the host knows masked."""

import re
import select
import subprocess
from collections import Counter

from hostctl.agent.errors import Unknown
from hostctl.agent.protocol import Json, report_progress
from hostctl.agent.redact import by_look
from hostctl.agent.state.secrets import masked, stored_values
from hostctl.agent.state.store import unit_name
from hostctl.agent.system.programs import run_program

_LAST_LINES = 15
_LINES_READ = 6000  # Enough to reach behind a quarter of an hour of logged health checks.
_MOST_ALIKE = 4
_HEARTBEAT_S = 5


def last_lines(service: str, since: float) -> list[str]:
    """What the engine itself has printed since then."""
    run_program(["journalctl", "--sync"], check=False, timeout=10)
    # With stdout alone, the events that Podman logs are left out.
    words = ["journalctl", f"_SYSTEMD_UNIT={unit_name(service)}", "_TRANSPORT=stdout", f"--since=@{since:.6f}"]
    words += ["-q", "-o", "cat", "-n", str(_LINES_READ)]
    text = by_look(masked(run_program(words, check=False, timeout=10).stdout, stored_values()), prose=True)
    lines = [line[:300] for line in text.splitlines() if line.strip() and not line.startswith("hostctl: ")]
    return without_repeats(lines)[-_LAST_LINES:]


def without_repeats(lines: list[str]) -> list[str]:
    """Of many lines that differ only in their numbers, the last. Else our own health checks would hide the cause."""
    shapes = [re.sub(r"\d+", "0", line) for line in lines]
    counts, last = Counter(shapes), {shape: place for place, shape in enumerate(shapes)}
    kept = []
    for place, (line, shape) in enumerate(zip(lines, shapes, strict=True)):
        if counts[shape] <= _MOST_ALIKE:
            kept.append(line)
        elif place == last[shape]:
            kept.append(f"{line} (the last of {counts[shape]} like it)")
    return kept


def logs_command(request: Json) -> Json:
    words = ["journalctl", "-u", unit_name(request["service"]), "-n", str(request["lines"]), "-o", "short-iso"]
    words += ["--no-hostname", "--no-pager", *(["--follow"] * request["follow"])]
    secrets, partial = stored_values(), b""
    with subprocess.Popen(words, stdout=subprocess.PIPE, stderr=subprocess.PIPE, bufsize=0) as journal:
        assert journal.stdout and journal.stderr  # noqa: PT018
        while True:
            lines: list[bytes] = []
            if select.select([journal.stdout], [], [], _HEARTBEAT_S)[0]:
                if not (chunk := journal.stdout.read(1 << 16)):
                    break
                *lines, partial = (partial + chunk).split(b"\n")
            # Sent even when empty, since a failed write is the only sign that the reader has left.
            if not report_progress({"lines": [masked(line.decode(errors="replace"), secrets) for line in lines]}):
                journal.kill()
        complaint = journal.stderr.read().decode(errors="replace").strip()
    if journal.returncode or "not seeing messages" in complaint:
        raise Unknown(
            f"the journal could not be read in full: {complaint.splitlines()[0] if complaint else ''} Try -K."
        )
    return {}
