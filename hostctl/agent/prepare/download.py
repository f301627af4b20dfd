"""One file from the hub into the cache: resumed, hashed as it arrives, and given its name only once it is whole."""

import hashlib
import os
import time
from collections.abc import Callable
from http.client import HTTPException
from typing import BinaryIO

from hostctl.agent.errors import AgentError
from hostctl.agent.prepare import checksums
from hostctl.agent.prepare.cache import Cache, hand_over
from hostctl.agent.prepare.hub import File, Interrupted, Repository
from hostctl.agent.prepare.progress import Job

PATIENCE_S = 300.0
FIRST_PAUSE_S = 0.5
_LONGEST_PAUSE_S = 15
# The hub's servers refuse to send 50 GB in one answer.
LONGEST_RANGE = 8 << 30


class _Partial:
    """The bytes so far, and their hash."""

    def __init__(self, stream: BinaryIO, file: File, on_bytes: Callable[[int], None]) -> None:
        self._stream, self._file, self._on_bytes = stream, file, on_bytes
        self._forget()
        while chunk := stream.read(checksums.CHUNK):
            self._count(chunk)

    def append(self, chunk: bytes) -> None:
        self._stream.write(chunk)
        self._count(chunk)

    def restart(self) -> None:
        self._stream.seek(0)
        self._stream.truncate()
        self._forget()

    def is_right(self) -> bool:
        return self._hash.hexdigest() == self._file.blob

    def _forget(self) -> None:
        self.size = 0
        self._hash = hashlib.sha256() if self._file.is_large else hashlib.sha1(b"blob %d\0" % self._file.size)

    def _count(self, chunk: bytes) -> None:
        self._hash.update(chunk)
        self.size += len(chunk)
        self._on_bytes(self.size)


class Download:
    """Several files of one commit, which count as one for progress."""

    def __init__(self, job: Job, repository: Repository, commit: str, cache: Cache, total: int) -> None:
        self._job, self._repository, self._commit, self._cache = job, repository, commit, cache
        self._done, self._total = 0, total

    def fetch(self, file: File) -> None:
        path = self._cache.partial(file)
        self._job.step(f"downloading {file.name}", done=self._done, total=self._total)
        try:
            with os.fdopen(os.open(path, os.O_RDWR | os.O_CREAT | os.O_NOFOLLOW, 0o644), "r+b") as stream:
                hand_over(path)
                right = self._fill(_Partial(stream, file, self._show), file)
                stream.flush()
                os.fsync(stream.fileno())
                stream.seek(0)
                is_page = stream.read(200).lstrip().lower().startswith((b"<!doctype html", b"<html"))
        except OSError as error:
            raise OSError(error.errno, error.strerror, f"{file.name} in {self._cache.folder}") from None
        if not right:
            path.unlink()
            what = "a web page came in its place" if is_page else "what came differs from the hub's own checksum"
            raise AgentError(
                f"{file.name}: {what}, and was thrown away. Check any proxy or mirror, and run this again."
            )
        path.replace(self._cache.blob(file))
        if file.is_large:
            checksums.remember_digest(self._cache.blob(file), file.blob)
        self._done += file.size

    def _show(self, size: int) -> None:
        self._job.advance(done=self._done + size, total=self._total)

    def _fill(self, partial: _Partial, file: File) -> bool:
        resumed = partial.size > 0
        self._receive_patiently(partial, file)
        if resumed and not partial.is_right():  # A power cut may have spoilt what was there.
            partial.restart()
            self._receive_patiently(partial, file)
        return partial.is_right()

    def _receive_patiently(self, partial: _Partial, file: File) -> None:
        furthest, gained_at, pause = partial.size, time.monotonic(), FIRST_PAUSE_S
        while partial.size < file.size:
            try:
                if not self._receive(partial, file):
                    return
            except Interrupted as cause:
                if partial.size > furthest:
                    furthest, gained_at, pause = partial.size, time.monotonic(), FIRST_PAUSE_S
                if time.monotonic() - gained_at > PATIENCE_S:
                    raise AgentError(f"{file.name}: {cause}. Run this again, and it resumes.") from None
                self._job.step(f"downloading {file.name} again in {pause:g} s: {cause}")
                time.sleep(pause)
                pause = min(2 * pause, _LONGEST_PAUSE_S)
                self._job.step(f"downloading {file.name}", done=self._done + partial.size, total=self._total)

    def _receive(self, partial: _Partial, file: File) -> bool:
        """Takes one answer. False if it is plainly not the file."""
        end = min(file.size, partial.size + LONGEST_RANGE)
        with self._repository.open(self._commit, file, partial.size, end) as response:
            is_foreign = False
            if response.status != 206:
                partial.restart()
                end = file.size
                is_page = response.headers.get_content_type() == "text/html"
                is_foreign = response.length not in (None, end) or (is_page and file.is_large)
            while partial.size < end:
                try:
                    chunk = response.read1(min(checksums.CHUNK, end - partial.size))
                except (OSError, HTTPException) as error:
                    raise Interrupted(f"the connection broke ({error})") from None
                partial.append(chunk)
                if is_foreign:
                    return False
                if not chunk:
                    raise Interrupted("the connection was closed")
        return True
