"""Both ends of a model's copy. A file gets its own name only once its checksum is right, and replaces no other.

A model's folder may be a user's, on either host, so root reaches everything through `pinned`.
"""

import base64
import grp
import hashlib
import os
import pwd
import shutil
import stat
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import BinaryIO

from hostctl.agent.context import Context
from hostctl.agent.errors import AgentError
from hostctl.agent.handlers import handles
from hostctl.agent.messages.call import Nothing, Progress
from hostctl.agent.messages.copies import (
    FIND_COPIES,
    FINISH_COPY,
    HASH_FILE,
    LIST_FILES,
    READ_PIECE,
    WRITE_PIECE,
    CopyProgress,
    FileDigest,
    FileFacts,
    FileList,
    FilePiece,
    FinishedCopy,
    PathList,
    PieceRequest,
)
from hostctl.agent.messages.service import SERVICE_USER
from hostctl.agent.system.accounts import Account, ensure_system_user, find_account
from hostctl.agent.system.files import flush
from hostctl.agent.system.shared_folders import pinned

_BLOCK_BYTES = 8 << 20
_UNCHANGED = -1


@handles(LIST_FILES)
def list_files(context: Context, request: PathList) -> FileList:
    """Return these files, and all that are in these folders. A link counts as the file that it leads to."""
    files = []
    for path in map(Path, request.paths):
        if not path.exists():
            raise AgentError(f"{path} does not exist")
        if not path.is_dir():
            files.append(path)
        for folder, _, names in os.walk(path, followlinks=True):
            # A link that is refused must end the walk, which could otherwise take in the whole disk.
            with pinned(Path(folder)):
                files += [Path(folder, name) for name in names]
    return FileList(tuple(_describe(file) for file in sorted(files) if file.is_file()))


@handles(READ_PIECE)
def read_piece(context: Context, request: PieceRequest) -> FilePiece:
    with _open_to_read(Path(request.path)) as stream:
        stream.seek(request.offset)
        data = stream.read(request.size)
    return FilePiece(path=request.path, offset=request.offset, data=base64.b64encode(data).decode())


@handles(HASH_FILE)
def hash_file(context: Context, file: FileFacts) -> FileDigest:
    with _open_to_read(Path(file.path)) as stream:
        return FileDigest(_checksum(context, stream))


@handles(FIND_COPIES)
def find_copies(context: Context, request: PathList) -> CopyProgress:
    paths = [Path(path) for path in request.paths]
    nearest_folder = next(folder for folder in paths[0].parents if folder.is_dir())
    return CopyProgress(
        whole={str(path): path.stat().st_size for path in paths if path.exists()},
        partial={str(path): _partial(path).stat().st_size for path in paths if _partial(path).exists()},
        free=shutil.disk_usage(nearest_folder).free,
    )


@handles(WRITE_PIECE)
def write_piece(context: Context, piece: FilePiece) -> Nothing:
    path = Path(piece.path)
    with _folder_for(path) as folder, _open_partial(folder, path) as stream:
        stream.truncate(piece.offset)
        stream.seek(piece.offset)
        stream.write(base64.b64decode(piece.data))
    return Nothing()


@handles(FINISH_COPY)
def finish_copy(context: Context, copy: FinishedCopy) -> Nothing:
    path = Path(copy.file.path)
    with _folder_for(path) as folder, _open_partial(folder, path) as stream:
        place = folder / path.name
        if _checksum(context, stream) != copy.sha256:
            _partial(place).unlink()
            raise AgentError(f"the copy of {path} has another checksum than its original, and was deleted")
        _give_owner_and_mode(context, stream.fileno(), copy)
        os.fsync(stream.fileno())
        if os.path.lexists(place):
            raise AgentError(f"something else has put {path} there meanwhile")
        _partial(place).rename(place)
        flush(folder)
    return Nothing()


def _describe(file: Path) -> FileFacts:
    with pinned(file) as reached:
        status = reached.stat()
    owner = None
    group = None
    with suppress(KeyError):
        owner = pwd.getpwuid(status.st_uid).pw_name
    with suppress(KeyError):
        group = grp.getgrgid(status.st_gid).gr_name
    mode = status.st_mode & 0o777
    if not _can_anyone_reach(file):
        mode &= stat.S_IRWXU
    return FileFacts(path=str(file), size=status.st_size, mode=mode, owner=owner, group=group)


def _can_anyone_reach(file: Path) -> bool:
    return all(folder.stat().st_mode & stat.S_IXOTH for folder in file.resolve().parents)


def _partial(path: Path) -> Path:
    return path.with_name(f".{path.name}.hostctl-partial")


def _open_to_read(path: Path) -> BinaryIO:
    with pinned(path) as reached:
        if not reached.is_file():
            raise AgentError(f"{path} is not a file")
        return reached.open("rb")


@contextmanager
def _folder_for(path: Path) -> Iterator[Path]:
    """Yield the pinned folder of a file. Any that is made must let the service in, whatever umask sudo passed on."""
    umask = os.umask(0o022)
    try:
        with pinned(path.parent, create=True) as folder:
            yield folder
    finally:
        os.umask(umask)


def _open_partial(folder: Path, path: Path) -> BinaryIO:
    """The folder may be a user's, who could leave a link there for root to write through."""
    stream = os.fdopen(os.open(_partial(folder / path.name), os.O_RDWR | os.O_CREAT | os.O_NOFOLLOW, 0o600), "r+b")
    status = os.fstat(stream.fileno())
    if not stat.S_ISREG(status.st_mode) or status.st_nlink > 1:
        stream.close()
        raise AgentError(f"{_partial(path)} is not a file of hostctl's. Remove it")
    return stream


def _checksum(context: Context, stream: BinaryIO) -> str:
    digest = hashlib.sha256()
    while block := stream.read(_BLOCK_BYTES):
        digest.update(block)
        if not context.report(Progress()):
            raise AgentError("the controller has gone")
    return digest.hexdigest()


def _give_owner_and_mode(context: Context, descriptor: int, copy: FinishedCopy) -> None:
    """A private file stays private. It goes to the service's user, unless the same group can read it here too."""
    original = copy.file
    owner = _find_user(original.owner)
    group_id = _find_group_id(original.group)
    is_public = original.mode & stat.S_IROTH
    is_shared_by_group = original.mode & stat.S_IRGRP and group_id is not None
    if is_public or is_shared_by_group:
        os.fchown(descriptor, owner.uid if owner else _UNCHANGED, _UNCHANGED if group_id is None else group_id)
        os.fchmod(descriptor, original.mode)
        return
    if copy.reader == SERVICE_USER:
        ensure_system_user(SERVICE_USER, context.paths.state / "home")
    if copy.reader.isdigit():
        # A container's user need not exist on its host.
        os.fchown(descriptor, int(copy.reader), _UNCHANGED)
    elif reader := _find_user(copy.reader):
        os.fchown(descriptor, reader.uid, reader.gid)
    os.fchmod(descriptor, original.mode & stat.S_IRWXU | stat.S_IRUSR)


def _find_user(name: str | None) -> Account | None:
    try:
        return find_account(name) if name else None
    except KeyError:
        return None


def _find_group_id(name: str | None) -> int | None:
    try:
        return grp.getgrnam(name).gr_gid if name else None
    except KeyError:
        return None
