"""One file from the hub into the cache: resumed, hashed as it arrives, and given its name only once it is whole."""

import hashlib
import os
from collections.abc import Callable
from http import HTTPStatus
from http.client import HTTPException, HTTPResponse
from pathlib import Path
from typing import BinaryIO

from hostctl.agent.errors import AgentError
from hostctl.agent.prepare.cache import RepositoryCache, make_link
from hostctl.agent.prepare.fetched_blobs import forget_fetched, record_fetched, record_link, record_partial
from hostctl.agent.prepare.hub import HubFile, HubUnavailable, RateLimited, Repository
from hostctl.agent.prepare.job import Job
from hostctl.agent.prepare.rate_limit import RateLimitWaits
from hostctl.agent.prepare.verify import CHUNK_BYTES, store_checksum
from hostctl.agent.system.shared_folders import give_to_folder_owner, open_plain_file, pinned

# A download gives up once it has got no further for this long.
PATIENCE_S = 300.0
FIRST_PAUSE_S = 0.5
_LONGEST_PAUSE_S = 15
# The hub's servers refuse to send 50 GB in one answer.
LONGEST_RANGE_BYTES = 8 << 30


class _PartialFile:
    """The bytes that have come so far, and their hash."""

    def __init__(self, stream: BinaryIO, file: HubFile, on_growth: Callable[[int], None]) -> None:
        self._stream = stream
        self._file = file
        self._on_growth = on_growth
        self._reset_hash()
        while chunk := stream.read(CHUNK_BYTES):
            self._add_to_hash(chunk)

    def append(self, chunk: bytes) -> None:
        self._stream.write(chunk)
        self._add_to_hash(chunk)

    def clear(self) -> None:
        self._stream.seek(0)
        self._stream.truncate()
        self._reset_hash()

    def matches_checksum(self) -> bool:
        return self._hash.hexdigest() == self._file.blob

    def is_web_page(self) -> bool:
        self._stream.seek(0)
        return self._stream.read(200).lstrip().lower().startswith((b"<!doctype html", b"<html"))

    def _reset_hash(self) -> None:
        self.size = 0
        if self._file.is_large:
            self._hash = hashlib.sha256()
        else:
            self._hash = hashlib.sha1(b"blob %d\0" % self._file.size)  # This is how git hashes a file.

    def _add_to_hash(self, chunk: bytes) -> None:
        self._hash.update(chunk)
        self.size += len(chunk)
        self._on_growth(self.size)


class Download:
    """Several files of one commit, which count as one for progress."""

    def __init__(self, job: Job, repository: Repository, commit: str, cache: RepositoryCache, total_bytes: int) -> None:
        self._job = job
        self._repository = repository
        self._commit = commit
        self._cache = cache
        self._total_bytes = total_bytes
        self._finished_bytes = 0

    def add_to_snapshot(self, file: HubFile) -> None:
        """Link the file into the commit's snapshot, and download it first if the cache lacks its blob."""
        blob = self._cache.blob(file)
        waiting = f"waiting for another program that is downloading {file.name}"
        with self._cache.lock_blob(file, on_wait=lambda: self._job.begin_step(waiting)):
            if not file.is_whole_at(blob):
                with pinned(blob.parent, create=True) as folder:
                    self._download_blob(file, folder)
            link = self._cache.snapshot(self._commit) / file.name
            record_link(self._job.paths, blob, link)
            make_link(link, blob)

    def _download_blob(self, file: HubFile, folder: Path) -> None:
        path = folder / self._cache.partial(file).name
        self._announce(file, 0)
        try:
            with os.fdopen(open_plain_file(path, os.O_RDWR | os.O_CREAT), "r+b") as stream:
                give_to_folder_owner(path)
                partial = _PartialFile(stream, file, self._report_progress)
                if partial.size == 0:
                    record_partial(self._job.paths, self._cache.partial(file), os.fstat(stream.fileno()))
                self._complete(partial, file)
                stream.flush()
                os.fsync(stream.fileno())
                is_web_page = partial.is_web_page()
        except OSError as error:
            raise OSError(error.errno, error.strerror, f"{file.name} in {self._cache.folder}") from None
        if not partial.matches_checksum():
            path.unlink()
            forget_fetched(self._job.paths, self._cache.partial(file))
            cause = "a web page came in its place" if is_web_page else "what came differs from the hub's own checksum"
            raise AgentError(
                f"{file.name}: {cause}, and was thrown away. Check any proxy or mirror, and run this again."
            )
        record_fetched(self._job.paths, self._cache.blob(file), path.lstat())
        path.replace(folder / file.blob)
        forget_fetched(self._job.paths, self._cache.partial(file))
        if file.is_large:
            store_checksum(self._job.paths, self._cache.blob(file), file.blob)
        self._finished_bytes += file.size

    def _announce(self, file: HubFile, size_so_far: int) -> None:
        done = self._finished_bytes + size_so_far
        self._job.begin_step(f"downloading {file.name}", done_bytes=done, total_bytes=self._total_bytes)

    def _report_progress(self, size_so_far: int) -> None:
        self._job.report_bytes(self._finished_bytes + size_so_far, self._total_bytes)

    def _complete(self, partial: _PartialFile, file: HubFile) -> None:
        was_resumed = partial.size > 0
        self._receive_with_retries(partial, file)
        if was_resumed and not partial.matches_checksum():  # A power cut may have spoilt what was there.
            partial.clear()
            self._receive_with_retries(partial, file)

    def _receive_with_retries(self, partial: _PartialFile, file: HubFile) -> None:
        clock = self._job.clock
        furthest = partial.size
        last_gain_at = clock.monotonic()
        pause_s = FIRST_PAUSE_S
        waits = RateLimitWaits(self._job)
        while partial.size < file.size:
            try:
                if not self._receive_one_answer(partial, file):
                    return
            except RateLimited as limit:
                waits.wait(limit)
                last_gain_at = clock.monotonic()
                self._announce(file, partial.size)
            except HubUnavailable as cause:
                if partial.size > furthest:
                    furthest = partial.size
                    last_gain_at = clock.monotonic()
                    pause_s = FIRST_PAUSE_S
                if clock.monotonic() - last_gain_at > PATIENCE_S:
                    raise AgentError(f"{file.name}: {cause}. Run this again, and it resumes.") from None
                self._job.begin_step(f"downloading {file.name} again in {pause_s:g} s: {cause}")
                clock.sleep(pause_s)
                pause_s = min(2 * pause_s, _LONGEST_PAUSE_S)
                self._announce(file, partial.size)

    def _receive_one_answer(self, partial: _PartialFile, file: HubFile) -> bool:
        """Append the next range of the file. Return False if the answer is plainly something else."""
        end = min(file.size, partial.size + LONGEST_RANGE_BYTES)
        with self._repository.open(self._commit, file, partial.size, end) as response:
            if response.status != HTTPStatus.PARTIAL_CONTENT:  # The server sends the file from its start.
                partial.clear()
                end = file.size
                if not _could_be_whole_file(response, file):
                    partial.append(_read_chunk(response, end))  # Its start shows what came instead.
                    return False
            while partial.size < end:
                chunk = _read_chunk(response, end - partial.size)
                if not chunk:
                    raise HubUnavailable("the connection was closed")
                partial.append(chunk)
        return True


def _could_be_whole_file(response: HTTPResponse, file: HubFile) -> bool:
    if file.is_large and response.headers.get_content_type() == "text/html":
        return False
    return response.length in (None, file.size)


def _read_chunk(response: HTTPResponse, most_bytes: int) -> bytes:
    try:
        return response.read1(min(CHUNK_BYTES, most_bytes))
    except (OSError, HTTPException) as error:
        raise HubUnavailable(f"the connection broke ({error})") from None
