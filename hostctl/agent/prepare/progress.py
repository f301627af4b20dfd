"""One running job: what it tells its followers, and the programs that it runs. Its log is its unit's journal."""

import fcntl
import json
import os
import re
import subprocess
import time
from collections import deque
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path

from hostctl.agent.errors import AgentError
from hostctl.agent.prepare.formatting import without_login
from hostctl.agent.protocol import Json
from hostctl.agent.state.store import RUN

JOBS = RUN / "prepare"
_TELL_EVERY_S = 0.2
_LINES_KEPT, _LINES_SHOWN, _LONGEST_LINE = 400, 12, 300
_ERROR = re.compile(r"\b(error|fatal)\b[: ]|^E: |No space left", re.IGNORECASE)


class ProgramFailed(AgentError):
    def __init__(self, message: str, output: str) -> None:
        super().__init__(message)
        self.output = output


def unit_of(name: str) -> str:
    return f"hostctl-prepare-{name}.service"


def request_file(name: str) -> Path:
    return JOBS / f"{name}.request"


def progress_file(name: str) -> Path:
    return JOBS / f"{name}.json"


@contextmanager
def locked(path: Path, on_wait: Callable[[], None] | None = None) -> Iterator[None]:
    path.parent.mkdir(parents=True, exist_ok=True)
    with os.fdopen(os.open(path, os.O_RDWR | os.O_CREAT | os.O_NOFOLLOW, 0o644)) as lock:
        try:
            fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            if on_wait:
                on_wait()
            fcntl.flock(lock, fcntl.LOCK_EX)
        yield


class Job:
    def __init__(self, name: str, endpoint: str | None = None, token: str | None = None) -> None:
        self.name, self.endpoint, self.token = name, endpoint, token
        self.warnings: list[str] = []
        self._said: Json = {"step": "starting"}
        self._told_at = 0.0

    def step(self, text: str, **progress: int) -> None:
        self._said = {"step": self._log(text), **progress}
        self._tell()

    def advance(self, **progress: int | str) -> None:
        """`done` and `total` are bytes; `detail` is the last line that a program printed."""
        self._said |= progress
        if time.monotonic() - self._told_at > _TELL_EVERY_S:
            self._tell()

    def warn(self, text: str) -> None:
        self.warnings.append(self._log(text))
        self._tell()

    def fail(self, text: str) -> None:
        self._said["error"] = self._log(text)
        self._tell()

    @contextmanager
    def turn(self, kind: str) -> Iterator[None]:
        """One job of a kind at a time: builds share memory, and downloads share free space and files."""
        with locked(JOBS / f"{kind}.lock", lambda: self.step(f"waiting for another {kind}")):
            yield

    def run(self, step: str, words: Sequence[str | Path], env: Mapping[str, str] | None = None) -> None:
        self.step(step)
        lines: deque[str] = deque(maxlen=_LINES_KEPT)
        with subprocess.Popen(
            words,
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            encoding="utf-8",
            errors="replace",
            env={**os.environ, **(env or {})},
        ) as process:
            for line in filter(str.strip, process.stdout or ()):
                lines.append(self._log(line.rstrip())[:_LONGEST_LINE])
                self.advance(detail=lines[-1].strip())
        if process.returncode:
            said = "".join(f"\n    {line}" for line in excerpt(list(lines)))
            more = f"The whole output is in `journalctl -u {unit_of(self.name)}` on the host."
            raise ProgramFailed(f"{step} failed with status {process.returncode}:{said}\n  {more}", said)

    def _log(self, text: str) -> str:
        text = without_login(text.replace(self.token, "***") if self.token else text)
        print(text, flush=True)
        return text

    def _tell(self) -> None:
        self._told_at = time.monotonic()
        draft = JOBS / f"{self.name}.draft"
        draft.write_text(json.dumps({**self._said, "warnings": self.warnings}))
        draft.replace(progress_file(self.name))


def excerpt(lines: list[str]) -> list[str]:
    """From the first error on, since a parallel build goes on printing after it. With none, the end."""
    first = next((number for number, line in enumerate(lines) if _ERROR.search(line)), len(lines))
    start = max(0, min(first, len(lines) - _LINES_SHOWN))
    return lines[start : start + _LINES_SHOWN]
