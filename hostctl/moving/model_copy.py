"""Copying a `path` model to another host. The bytes pass through the controller, and a copy that was cut goes on."""

import posixpath
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

from hostctl.agent.frozen import frozen
from hostctl.agent.headers.model import all_parts
from hostctl.agent.messages.call import Call, ReplyType, RequestType
from hostctl.agent.messages.copies import (
    FIND_COPIES,
    FINISH_COPY,
    HASH_FILE,
    LIST_FILES,
    READ_PIECE,
    WRITE_PIECE,
    FileFacts,
    FilePiece,
    FinishedCopy,
    PathList,
    PieceRequest,
)
from hostctl.agent.prepare.formatting import size_in_words
from hostctl.errors import HostctlError
from hostctl.inventory.model.fleet import Host, Model
from hostctl.transport.base import Transport

PIECE_BYTES = 8 << 20
_REPORT_EVERY_S = 5
# A slow link takes this long over one piece, and a slow disk over syncing a file.
_LONGEST_SILENCE_S = 300


@frozen(kw_only=True)
class FileCopy:
    original: FileFacts
    path: str
    """Where it goes."""
    exists: bool
    """A file of the right size is there, so only its checksum is compared."""
    offset: int
    """How much an earlier copy got across."""

    @property
    def bytes_left(self) -> int:
        return 0 if self.exists else self.original.size - self.offset


@frozen(kw_only=True)
class ModelCopy:
    model: Model
    """As the target knows it."""
    files: tuple[FileCopy, ...]

    @property
    def bytes_left(self) -> int:
        return sum(file.bytes_left for file in self.files)


@frozen
class ModelCopier:
    transport: Transport
    source: Host
    target: Host
    reader: str
    """The user that the service runs as there."""

    def plan(self, original: Model, model: Model) -> ModelCopy | None:
        """Return what the target lacks of a model, or None if it is not to be copied. This only reads."""
        if original.path is None or model.path is None:
            return None
        # A path that the inventory gives to the target alone is the owner's word that the model is there.
        if model.path != original.path and self._ask(self.target, FIND_COPIES, PathList((model.path,))).whole:
            return None
        originals = self._list_files(original.path, model.path, original.checksums)
        if not originals:
            raise HostctlError(f"{self.source.name}: {original.path} is empty. Correct the path of {original.name}.")
        found = self._ask(self.target, FIND_COPIES, PathList(tuple(originals)))
        files = []
        for path, file in originals.items():
            if found.whole.get(path, file.size) != file.size:
                raise self._another_file(path)
            offset = min(found.partial.get(path, 0), file.size)
            files.append(FileCopy(original=file, path=path, exists=path in found.whole, offset=offset))
        copy = ModelCopy(model=model, files=tuple(files))
        if copy.bytes_left > found.free:
            raise HostctlError(
                f"{self.target.name} needs {size_in_words(copy.bytes_left)} for {model.path}, and has "
                f"{size_in_words(found.free)} free there. Make room, or give {model.name} another path on that host."
            )
        return copy

    def copy(self, copy: ModelCopy, say: Callable[[str], None]) -> None:
        """Bring every file across whole, or raise HostctlError."""
        for file in copy.files:
            name = posixpath.basename(file.path)
            if file.exists:
                say(f"{self.target.name}: comparing its {name} with the original")
                self._compare(file)
            else:
                self._send(file, say)
                say(f"{self.target.name}: verifying {name}")
                sha256 = self._ask(self.source, HASH_FILE, file.original).sha256
                finished = FinishedCopy(replace(file.original, path=file.path), sha256, self.reader)
                self._ask(self.target, FINISH_COPY, finished)
            say(f"{self.target.name}: {name} has the SHA-256 checksum of the original")

    def _list_files(self, source: str, target: str, checksums: str | None) -> dict[str, FileFacts]:
        """Return the files of a model, by their paths on the target."""
        files = self._ask(self.source, LIST_FILES, PathList(tuple(all_parts(source)))).files
        if not files or files[0].path != posixpath.normpath(source):
            return {posixpath.join(target, self._name_within(source, file)): file for file in files}
        if len(all_parts(target)) != len(files):
            raise HostctlError(f"{source} has {len(files)} parts, and {target} is not named as the first of as many.")
        by_path = dict(zip(all_parts(posixpath.normpath(target)), files, strict=True))
        if checksums:
            beside = PathList((posixpath.join(posixpath.dirname(source), checksums),))
            for file in self._ask(self.source, LIST_FILES, beside).files:
                by_path[posixpath.join(posixpath.dirname(target), checksums)] = file
        return by_path

    def _name_within(self, folder: str, file: FileFacts) -> str:
        """One host must not choose where root writes on another."""
        name = posixpath.relpath(file.path, folder)
        if name.split("/")[0] == "..":
            raise HostctlError(f"{self.source.name} lists {file.path}, which is not in {folder}. Nothing was copied.")
        return name

    def _send(self, file: FileCopy, say: Callable[[str], None]) -> None:
        size = file.original.size

        def read(offset: int) -> FilePiece:
            request = PieceRequest(path=file.original.path, offset=offset, size=PIECE_BYTES)
            return self._ask(self.source, READ_PIECE, request)

        def report(done: int) -> None:
            amount = f"{size_in_words(done)} of {size_in_words(size)} ({done / max(size, 1):.0%})"
            say(f"{self.target.name}: copying {posixpath.basename(file.path)}: {amount}")

        report(file.offset)
        reported = time.monotonic()
        # Each piece is read while the one before is written.
        with ThreadPoolExecutor(max_workers=1) as reader:
            coming = reader.submit(read, file.offset)
            for offset in range(file.offset, size, PIECE_BYTES):
                piece = coming.result()
                coming = reader.submit(read, offset + PIECE_BYTES)
                self._ask(self.target, WRITE_PIECE, replace(piece, path=file.path))
                done = min(offset + PIECE_BYTES, size)
                if done == size or time.monotonic() - reported >= _REPORT_EVERY_S:
                    report(done)
                    reported = time.monotonic()

    def _compare(self, file: FileCopy) -> None:
        theirs = self._ask(self.target, HASH_FILE, replace(file.original, path=file.path))
        if theirs != self._ask(self.source, HASH_FILE, file.original):
            raise self._another_file(file.path)

    def _another_file(self, path: str) -> HostctlError:
        return HostctlError(
            f"{self.target.name} has another file at {path} than {self.source.name} has, and hostctl overwrites "
            "none. Remove it, or give the model another path on that host."
        )

    def _ask(self, host: Host, call: Call[RequestType, ReplyType], request: RequestType) -> ReplyType:
        try:
            return self.transport.ask(host, call, request, root=True, timeout=_LONGEST_SILENCE_S)
        except HostctlError as error:
            named = HostctlError(f"{host.name}: {error}")
            named.exit_code = error.exit_code
            raise named from None
