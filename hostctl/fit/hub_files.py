"""A repository on the hub as a folder whose files are read a piece at a time."""

import io
import os
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from fnmatch import fnmatchcase
from http.client import HTTPException
from typing import IO

from hostctl.agent.errors import AgentError
from hostctl.agent.headers.model import describe_checkpoint, describe_gguf
from hostctl.agent.headers.reports import reported
from hostctl.agent.prepare.hub import DEFAULT_ENDPOINT, File, Repository
from hostctl.agent.protocol import Json
from hostctl.folders import hugging_face_folder
from hostctl.inventory.model.fleet import Model

_PIECE = 64 << 10
_AT_ONCE = 2


class _HubFile(io.RawIOBase):
    def __init__(self, folder: "HubFolder", file: File) -> None:
        self.folder, self.file, self.position = folder, file, 0

    def readable(self) -> bool:
        return True

    def seekable(self) -> bool:
        return True

    def seek(self, offset: int, whence: int = os.SEEK_SET) -> int:
        self.position = offset + (0, self.position, self.file.size)[whence]
        return self.position

    def readall(self) -> bytes:
        return self._take(self.file.size)

    def readinto(self, buffer: memoryview) -> int:  # type: ignore[override]
        data = self._take(len(buffer))
        buffer[: len(data)] = data
        return len(data)

    def _take(self, count: int) -> bytes:
        start, end = self.position, min(self.file.size, self.position + count)
        if start >= end:
            return b""
        with self.folder.repository.open(self.folder.commit, self.file, start, end) as response:
            # A mirror that knows no ranges starts at the beginning.
            for skipped in range(0, start * (response.status == 200), _PIECE):
                response.read(min(_PIECE, start - skipped))
            data = response.read(end - start)
        if len(data) < end - start:
            raise AgentError(f"the hub broke off in {self.file.name}")
        self.position = end
        return data


class HubFolder:
    def __init__(self, repository: Repository, revision: str) -> None:
        self.repository, self.commit = repository, repository.commit_of(revision)
        self.files = repository.files(self.commit)

    def names(self) -> list[str]:
        return [name for name in self.files if "/" not in name]

    def open(self, name: str) -> IO[bytes]:
        if name not in self.files:
            raise FileNotFoundError(name)
        return io.BufferedReader(_HubFile(self, self.files[name]), _PIECE)

    def __str__(self) -> str:
        return self.repository.name


def header_on_hub(model: Model, endpoint: str | None) -> Json:
    assert model.hf is not None
    try:
        repository = Repository(endpoint or os.environ.get("HF_ENDPOINT") or DEFAULT_ENDPOINT, model.hf, _token())
        folder = HubFolder(repository, model.revision or "main")
        if model.file is None:
            with ThreadPoolExecutor(_AT_ONCE) as pool:
                return reported(model.hf, lambda: describe_checkpoint(folder, pool.map))
        if not (names := _matching(model.file, folder)):
            return {"problem": f"{model.hf} has no file {model.file}", "absent": True}
        return reported(model.hf, lambda: describe_gguf(folder, names[0]))
    except (AgentError, HTTPException) as error:
        return {"problem": str(error).rstrip(".").replace("hostctl_hf_token", "HF_TOKEN")}


def _matching(file: str, folder: HubFolder) -> list[str]:
    if "*" not in file:
        return [file] * (file in folder.files)
    return sorted(name for name in folder.files if fnmatchcase(name.lower(), file.lower()) and "mmproj" not in name)


def _token() -> str | None:
    """This user's own, where Hugging Face's tools keep it."""
    with suppress(OSError, ValueError):
        home = hugging_face_folder()
        return os.environ.get("HF_TOKEN") or (home / "token").read_text().strip()
    return None
