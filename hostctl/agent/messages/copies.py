"""The calls that copy files from one host to another through the controller, since neither can log in to the other."""

from dataclasses import field

from hostctl.agent.frozen import frozen
from hostctl.agent.messages.call import Call, Nothing


@frozen(kw_only=True)
class FileFacts:
    path: str
    size: int
    mode: int
    """It grants only the owner anything if a folder above the file keeps others out."""
    owner: str | None
    """The name of its user, if that has one."""
    group: str | None = None


@frozen
class FileList:
    files: tuple[FileFacts, ...] = ()


@frozen
class PathList:
    paths: tuple[str, ...]


@frozen(kw_only=True)
class CopyProgress:
    """How far some files have arrived on a host."""

    whole: dict[str, int]
    """The size of each that exists, by path."""
    partial: dict[str, int]
    """How much there is of each whose copy was cut off."""
    free: int
    """The bytes that the disk of the first can take."""


@frozen(kw_only=True)
class PieceRequest:
    path: str
    offset: int
    size: int


@frozen(kw_only=True)
class FilePiece:
    path: str
    offset: int
    data: str = field(repr=False)
    """In base64."""


@frozen
class FileDigest:
    sha256: str


@frozen
class FinishedCopy:
    file: FileFacts
    """The original's, with the path of the copy."""
    sha256: str
    reader: str
    """The user that the service runs as."""


LIST_FILES = Call("list-files", "prepare.copies", PathList, FileList)
READ_PIECE = Call("read-piece", "prepare.copies", PieceRequest, FilePiece)
HASH_FILE = Call("hash-file", "prepare.copies", FileFacts, FileDigest)
FIND_COPIES = Call("find-copies", "prepare.copies", PathList, CopyProgress)
WRITE_PIECE = Call("write-piece", "prepare.copies", FilePiece, Nothing)
FINISH_COPY = Call("finish-copy", "prepare.copies", FinishedCopy, Nothing)
