"""A service's journal, with every secret that the host has or has had masked."""

import re
import select
import subprocess
from collections import Counter

from hostctl.agent.context import Context
from hostctl.agent.errors import Unknown
from hostctl.agent.handlers import handles
from hostctl.agent.messages.call import Nothing, Progress
from hostctl.agent.messages.logs import LOGS, LogsRequest
from hostctl.agent.messages.service import unit_name
from hostctl.agent.redact import mask_likely_secrets, mask_values
from hostctl.agent.state.former_secrets import former_secrets_in, read_fingerprints
from hostctl.agent.state.paths import Paths
from hostctl.agent.state.secrets import stored_values

LAST_LINES = 15
_LONGEST_LINE = 300
# This is enough to reach behind a quarter of an hour of logged health checks.
_LINES_READ = 6000
_MOST_ALIKE = 4
_HEARTBEAT_S = 5
_FRAME = re.compile(r'  File "[^"]*", line \d+')


def last_lines(context: Context, service: str, since: float, most: int = LAST_LINES) -> list[str]:
    """Return the end of what the engine itself has printed since a time."""
    text = context.systemd.output_since(unit_name(service), since, _LINES_READ)
    text = mask_log(context.paths, text)
    lines = [line[:_LONGEST_LINE] for line in text.splitlines() if line.strip() and not line.startswith("hostctl: ")]
    if len(lines) > most:
        lines = without_frames(lines)
    return without_repeats(lines)[-most:]


def mask_log(paths: Paths, text: str) -> str:
    """Mask the host's secrets, those that it has deleted, and whatever else is plainly one."""
    secrets = {*stored_values(paths), *former_secrets_in(text, read_fingerprints(paths))}
    return mask_likely_secrets(mask_values(text, sorted(secrets, key=len, reverse=True)), prose=True)


def without_frames(lines: list[str]) -> list[str]:
    """Keep only the errors of Python's tracebacks. A server prints its own after that of the child that failed."""
    kept = []
    margin = None
    for line in lines:
        if frame := _FRAME.search(line):
            margin = frame.start()
        elif margin is None or not line.startswith("    ", margin):
            margin = None
            if not line.endswith("Traceback (most recent call last):"):
                kept.append(line)
    return kept


def without_repeats(lines: list[str]) -> list[str]:
    """Keep only the last of many lines that differ only in their numbers, or health checks would hide the cause."""
    shapes = [re.sub(r"\d+", "0", line) for line in lines]
    counts = Counter(shapes)
    last_place = {shape: place for place, shape in enumerate(shapes)}
    kept = []
    for place, (line, shape) in enumerate(zip(lines, shapes, strict=True)):
        if counts[shape] <= _MOST_ALIKE:
            kept.append(line)
        elif place == last_place[shape]:
            kept.append(f"{line} (the last of {counts[shape]} like it)")
    return kept


@handles(LOGS)
def stream_logs(context: Context, request: LogsRequest) -> Nothing:
    words = ["journalctl", f"--unit={unit_name(request.service)}", f"--lines={request.lines}", "--output=short-iso"]
    words += ["--no-hostname", "--no-pager"]
    if request.follow:
        words.append("--follow")
    partial_line = b""
    with subprocess.Popen(words, stdout=subprocess.PIPE, stderr=subprocess.PIPE, bufsize=0) as journal:
        assert journal.stdout is not None
        assert journal.stderr is not None
        while True:
            lines: list[bytes] = []
            if select.select([journal.stdout], [], [], _HEARTBEAT_S)[0]:
                chunk = journal.stdout.read(1 << 16)
                if not chunk:
                    break
                *lines, partial_line = (partial_line + chunk).split(b"\n")
            progress = Progress(())
            if lines:
                # The secrets are read each time, since a key may be rotated while the log is followed.
                text = mask_log(context.paths, b"\n".join(lines).decode(errors="replace"))
                progress = Progress(tuple(text.split("\n")))
            # It is sent even when it is empty, since a failed write is the only sign that the reader has left.
            if not context.report(progress):
                journal.kill()
        complaint = journal.stderr.read().decode(errors="replace").strip()
    if journal.returncode or "not seeing messages" in complaint:
        first_line = complaint.partition("\n")[0]
        raise Unknown(f"the journal could not be read in full: {first_line} Try -K.")
    return Nothing()
