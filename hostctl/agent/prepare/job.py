"""One running job: what it tells its followers, and the programs that it runs. Its log is its unit's journal."""

import os
import re
import subprocess
from collections import deque
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path

from hostctl.agent.context import Context
from hostctl.agent.errors import AgentError
from hostctl.agent.messages.failure import Failure
from hostctl.agent.messages.jobs import JobStatus
from hostctl.agent.prepare.file_lock import file_lock
from hostctl.agent.prepare.formatting import without_login
from hostctl.agent.prepare.job_files import JobFiles, job_unit, jobs_folder

_PUBLISH_EVERY_S = 0.2
_LINES_KEPT = 400
_LINES_SHOWN = 12
_LONGEST_LINE = 300
_ERROR = re.compile(r"\b(error|fatal)\b[: ]|^E: |No space left", re.IGNORECASE)


class ProgramFailed(AgentError):
    def __init__(self, message: str, output: str) -> None:
        super().__init__(message)
        self.output = output
        """The lines that tell most about the failure, each indented after a line break."""


class Job:
    def __init__(self, context: Context, artifact_id: str) -> None:
        self.paths = context.paths
        self.clock = context.clock
        self._artifact_id = artifact_id
        self._files = JobFiles(context.paths, artifact_id)
        self._status = JobStatus()
        self._published_at = 0.0
        self._secrets: list[str] = []

    def hide(self, secret: str) -> None:
        """Mask this value in all that the job says from now on."""
        self._secrets.append(secret)

    def begin_step(self, text: str, *, done_bytes: int | None = None, total_bytes: int | None = None) -> None:
        self._status = JobStatus(
            step=self._log(text), done_bytes=done_bytes, total_bytes=total_bytes, warnings=self._status.warnings
        )
        self._publish()

    def report_bytes(self, done: int, total: int) -> None:
        self._status = replace(self._status, done_bytes=done, total_bytes=total)
        self._publish_now_and_then()

    def warn(self, text: str) -> None:
        self._status = replace(self._status, warnings=(*self._status.warnings, self._log(text)))
        self._publish()

    def fail(self, failure: Failure) -> None:
        failure = replace(failure, summary=self._mask(failure.summary))
        if failure.hint:
            failure = replace(failure, hint=self._mask(failure.hint))
        self._log(failure.message)
        self._status = replace(self._status, failure=failure)
        self._publish()

    @contextmanager
    def exclusive(self, activity: str) -> Iterator[None]:
        """Wait until no other job is at this activity. Builds share memory, and downloads share space and files."""
        lock = jobs_folder(self.paths) / f"{activity}.lock"
        with file_lock(lock, on_wait=lambda: self.begin_step(f"waiting for another {activity}")):
            yield

    def run(self, step: str, command: Sequence[str | Path], env: Mapping[str, str] | None = None) -> None:
        """Run a program as one step, with its output in the log. It raises ProgramFailed unless the status is 0."""
        self.begin_step(step)
        lines: deque[str] = deque(maxlen=_LINES_KEPT)
        with subprocess.Popen(
            command,
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            encoding="utf-8",
            errors="replace",
            env={**os.environ, **(env or {})},
        ) as process:
            assert process.stdout is not None
            for line in process.stdout:
                if line.strip():
                    lines.append(self._log(line.rstrip())[:_LONGEST_LINE])
                    self._status = replace(self._status, detail=lines[-1].strip())
                    self._publish_now_and_then()
        if process.returncode:
            output = "".join(f"\n    {line}" for line in excerpt(list(lines)))
            advice = f"The whole output is in `journalctl -u {job_unit(self._artifact_id)}` on the host."
            raise ProgramFailed(f"{step} failed with status {process.returncode}:{output}\n  {advice}", output)

    def _mask(self, text: str) -> str:
        for secret in self._secrets:
            text = text.replace(secret, "***")
        return without_login(text)

    def _log(self, text: str) -> str:
        """Print the text with its secrets masked, and return it as it was printed."""
        text = self._mask(text)
        print(text, flush=True)
        return text

    def _publish_now_and_then(self) -> None:
        if self.clock.monotonic() - self._published_at > _PUBLISH_EVERY_S:
            self._publish()

    def _publish(self) -> None:
        self._published_at = self.clock.monotonic()
        self._files.write_status(self._status)


def excerpt(lines: list[str]) -> list[str]:
    """Return a few lines from the first error on, or the last few if none names an error.

    The end alone would not do, since a parallel build goes on printing after its first error.
    """
    first_error = next((number for number, line in enumerate(lines) if _ERROR.search(line)), len(lines))
    start = max(0, min(first_error, len(lines) - _LINES_SHOWN))
    return lines[start : start + _LINES_SHOWN]
