"""Reads a model's header on the hub, a piece at a time, without downloading its weights."""

import io
import os
from concurrent.futures import ThreadPoolExecutor
from fnmatch import fnmatchcase
from http import HTTPStatus
from http.client import HTTPException
from typing import IO

from hostctl.agent.errors import AgentError
from hostctl.agent.headers.model import describe_checkpoint, describe_gguf
from hostctl.agent.headers.reports import catch_problems
from hostctl.agent.messages.headers import HeaderFault, HeaderProblem, HeaderReport
from hostctl.agent.prepare.file_choice import choose_projector, choose_quant
from hostctl.agent.prepare.hub import DEFAULT_ENDPOINT, HubFile, Repository
from hostctl.folders import hugging_face_folder
from hostctl.inventory.model.fleet import Model

_PIECE_BYTES = 64 << 10
_SHARDS_AT_ONCE = 2


class _RangeReader(io.RawIOBase):
    """A seekable file whose every read is a request to the hub for that range."""

    def __init__(self, repository: Repository, commit: str, file: HubFile) -> None:
        self.repository = repository
        self.commit = commit
        self.file = file
        self.position = 0

    def readable(self) -> bool:
        return True

    def seekable(self) -> bool:
        return True

    def seek(self, offset: int, whence: int = os.SEEK_SET) -> int:
        origins = {os.SEEK_SET: 0, os.SEEK_CUR: self.position, os.SEEK_END: self.file.size}
        self.position = origins[whence] + offset
        return self.position

    def readall(self) -> bytes:
        return self._fetch(self.file.size)

    def readinto(self, buffer: memoryview) -> int:  # type: ignore[override]
        data = self._fetch(len(buffer))
        buffer[: len(data)] = data
        return len(data)

    def _fetch(self, count: int) -> bytes:
        start = self.position
        end = min(self.file.size, start + count)
        if start >= end:
            return b""
        with self.repository.open(self.commit, self.file, start, end) as response:
            if response.status == HTTPStatus.OK:
                # A mirror that knows no ranges sends the whole file, so all before `start` is thrown away.
                for skipped in range(0, start, _PIECE_BYTES):
                    response.read(min(_PIECE_BYTES, start - skipped))
            data = response.read(end - start)
        if len(data) < end - start:
            raise AgentError(f"the hub broke off in {self.file.name}")
        self.position = end
        return data


class HubFolder:
    """One revision of a repository, as the `Folder` that the header readers take."""

    def __init__(self, repository: Repository, revision: str) -> None:
        self.repository = repository
        self.commit = repository.resolve_commit(revision)
        self.files = repository.files(self.commit)

    def names(self) -> list[str]:
        return [name for name in self.files if "/" not in name]

    def open(self, name: str) -> IO[bytes]:
        if name not in self.files:
            raise FileNotFoundError(name)
        return io.BufferedReader(_RangeReader(self.repository, self.commit, self.files[name]), _PIECE_BYTES)

    def __str__(self) -> str:
        return self.repository.name


def read_hub_header(model: Model, endpoint: str | None, *, projector: bool = False) -> HeaderReport:
    """Describe an `hf` model or its projector, with this user's token. A failure of the hub comes back as a problem."""
    assert model.hf is not None
    endpoint = endpoint or os.environ.get("HF_ENDPOINT") or DEFAULT_ENDPOINT
    try:
        repository = Repository(endpoint, model.hf, _find_token(), token_source="HF_TOKEN")
        folder = HubFolder(repository, model.revision or "main")
        if model.is_whole_repository:
            with ThreadPoolExecutor(_SHARDS_AT_ONCE) as pool:
                return catch_problems(model.hf, lambda: describe_checkpoint(folder, pool.map))
        name = choose_quant(model.quant, folder.files) if model.quant else _find_file(folder, model.file or "")
        if name is None:
            return HeaderProblem(f"{model.hf} has no file {model.file or f'for {model.quant}'}", HeaderFault.ABSENT)
        if projector:
            name = model.named_projector or choose_projector(name, folder.files)
        if name is None:
            return HeaderProblem(f"{model.hf} has no projector", HeaderFault.ABSENT)
        return catch_problems(model.hf, lambda: describe_gguf(folder, name))
    except (AgentError, HTTPException) as error:
        return HeaderProblem(str(error).rstrip("."))


def _find_file(folder: HubFolder, pattern: str) -> str | None:
    """Return the file of that name. For a pattern with `*`, return the first match that is not a projector."""
    if "*" not in pattern:
        return pattern if pattern in folder.files else None
    matches = [name for name in folder.files if fnmatchcase(name.lower(), pattern.lower()) and "mmproj" not in name]
    return min(matches, default=None)


def _find_token() -> str | None:
    """Return this user's token, from where Hugging Face's own tools keep it."""
    try:
        return os.environ.get("HF_TOKEN") or (hugging_face_folder() / "token").read_text().strip()
    except (OSError, ValueError):
        return None
