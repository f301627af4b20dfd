"""A user's file while it is edited. It keeps its line ends, byte-order mark, owner, mode and symbolic links."""

import codecs
import os
import secrets
import stat
from dataclasses import dataclass
from pathlib import Path

from hostctl.errors import HostctlError

_PRIVATE_MODE = 0o600
_NEW_FILE_MODE = 0o666  # The umask narrows it.


@dataclass
class TextFile:
    path: Path
    original: bytes | None
    """It is None if the file did not exist."""
    text: str
    _is_saved: bool = False

    @classmethod
    def read(cls, path: Path) -> "TextFile":
        original = _read_bytes(path)
        return cls(path.resolve(), original, _decode(original or b""))

    @property
    def is_changed(self) -> bool:
        return self.text != _decode(self.original or b"")

    def require_writable(self) -> None:
        if self.is_changed and self.original is not None and _is_read_only(self.path):
            raise HostctlError(f"{self.path} is read-only; make it writable, and run the command again")

    def save(self) -> None:
        """Write the text if it has changed. A file that is read-only, or was edited since it was read, is refused."""
        if not self.is_changed:
            return
        if _read_bytes(self.path) != self.original:
            raise HostctlError(f"{self.path} was edited meanwhile; run the command again")
        self.require_writable()
        self._write(_encode_like(self.original or b"", self.text))
        self._is_saved = True

    def was_edited_since_save(self) -> bool:
        return self._is_saved and _read_bytes(self.path) != _encode_like(self.original or b"", self.text)

    def restore(self) -> None:
        """Undo `save`, if it wrote anything."""
        if not self._is_saved:
            return
        if self.original is None:
            self.path.unlink()
        else:
            self._write(self.original)
        self._is_saved = False

    def _write(self, data: bytes) -> None:
        try:
            self.path.parent.mkdir(parents=True, exist_ok=True)
            _replace_content(self.path, data)
        except OSError as error:
            raise HostctlError(f"{self.path} cannot be written: {error.strerror}") from None


def _read_bytes(path: Path) -> bytes | None:
    return path.read_bytes() if path.exists() else None


def _is_read_only(path: Path) -> bool:
    """The mode is asked too, since `access` lets root write anything."""
    return not path.stat().st_mode & stat.S_IWUSR or not os.access(path, os.W_OK)


def _replace_content(path: Path, data: bytes) -> None:
    """Write a copy, and rename it over the file. The copy is never more widely readable than the file."""
    old = path.stat() if path.exists() else None
    # Ansible passes over a hidden file, should a power cut leave one behind.
    copy = path.with_name(f".{path.name}.{secrets.token_hex(4)}")
    descriptor = os.open(copy, os.O_WRONLY | os.O_CREAT | os.O_EXCL, _PRIVATE_MODE if old else _NEW_FILE_MODE)
    try:
        with os.fdopen(descriptor, "wb") as stream:
            stream.write(data)
            stream.flush()
            os.fsync(descriptor)
            is_like_the_file = old is None or _copy_owner_and_mode(old, descriptor)
        if is_like_the_file:
            copy.replace(path)
        else:
            # Only root can give a file away, so one that a colleague owns is written where it is.
            _overwrite(path, data)
    finally:
        copy.unlink(missing_ok=True)


def _copy_owner_and_mode(old: os.stat_result, descriptor: int) -> bool:
    """Return False, and leave the copy private, if this user may not give it that owner and group."""
    new = os.fstat(descriptor)
    if (new.st_uid, new.st_gid) != (old.st_uid, old.st_gid):
        try:
            os.fchown(descriptor, old.st_uid, old.st_gid)
        except PermissionError:
            return False
    os.fchmod(descriptor, stat.S_IMODE(old.st_mode))
    return True


def _overwrite(path: Path, data: bytes) -> None:
    """The file is cut to length last, so that it is never empty."""
    with path.open("r+b") as stream:
        stream.write(data)
        stream.truncate()


def _decode(data: bytes) -> str:
    text = data.decode("utf-8-sig", errors="surrogateescape")
    return text.replace("\r\n", "\n") if _is_crlf(data) else text


def _encode_like(original: bytes, text: str) -> bytes:
    if _is_crlf(original):
        text = text.replace("\n", "\r\n")
    mark = codecs.BOM_UTF8 if original.startswith(codecs.BOM_UTF8) else b""
    return mark + text.encode(errors="surrogateescape")


def _is_crlf(data: bytes) -> bool:
    """Whether every line ends in CRLF. A file with both kinds of line end keeps each as it is."""
    return 0 < data.count(b"\r\n") == data.count(b"\n")
