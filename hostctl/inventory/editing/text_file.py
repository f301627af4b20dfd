"""A user's file while it is edited. It keeps its line ends, byte-order mark, mode and links."""

import codecs
import os
import shutil
from dataclasses import dataclass
from pathlib import Path

from hostctl.errors import HostctlError


@dataclass
class TextFile:
    path: Path
    original: bytes | None
    text: str
    _written: bool = False

    @classmethod
    def read(cls, path: Path) -> "TextFile":
        original = path.read_bytes() if path.exists() else None
        return cls(path.resolve(), original, _text_of(original or b""))

    @property
    def is_changed(self) -> bool:
        return self.text != _text_of(self.original or b"")

    def save(self) -> None:
        original = self.original or b""
        if not self.is_changed:
            return
        if self.original != TextFile.read(self.path).original:
            raise HostctlError(f"{self.path} was edited meanwhile; run the command again")
        text = self.text.replace("\n", "\r\n") if _is_crlf(original) else self.text
        self._replace(codecs.BOM_UTF8 * original.startswith(codecs.BOM_UTF8) + text.encode(errors="surrogateescape"))
        self._written = True

    def restore(self) -> None:
        if self._written and self.original is None:
            self.path.unlink()
        elif self._written:
            self._replace(self.original or b"")
        self._written = False

    def _replace(self, data: bytes) -> None:
        # Ansible passes over a hidden file, should one be left behind.
        new = self.path.with_name(f".{self.path.name}.{os.getpid()}")
        try:
            self.path.parent.mkdir(parents=True, exist_ok=True)
            new.write_bytes(data)
            if self.path.exists():
                shutil.copymode(self.path, new)
            new.replace(self.path)
        except OSError as error:
            raise HostctlError(f"{self.path} cannot be written: {error.strerror}") from None


def _text_of(data: bytes) -> str:
    text = data.decode("utf-8-sig", errors="surrogateescape")
    return text.replace("\r\n", "\n") if _is_crlf(data) else text


def _is_crlf(data: bytes) -> bool:
    """A file with both kinds of line end keeps each as it is."""
    return 0 < data.count(b"\r\n") == data.count(b"\n")
