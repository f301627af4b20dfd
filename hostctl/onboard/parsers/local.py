"""Reads a source, and the files that it names, from this machine."""

import os
from pathlib import Path
from typing import BinaryIO

from hostctl.errors import InvalidInput
from hostctl.onboard.parsers.imported import MAX_BYTES, ImportContext, ImportResult
from hostctl.onboard.parsers.source import import_text

_COMPOSE_NAMES = ("compose", "docker-compose")
_NOT_TEXT = "it is not UTF-8 text; save it as UTF-8"


def import_stream(stream: BinaryIO) -> ImportResult:
    return import_text(_read_text(stream), ImportContext(read_local_file, os.environ, str(Path.cwd())))


def import_file(path: Path) -> ImportResult:
    """Import a file with its drop-ins or its override. `name@instance.service` may be read from its template."""
    path = path.absolute()
    try:
        with (path if path.exists() else _template(path)).open("rb") as stream:
            text = _read_text(stream)
    except OSError as error:
        raise InvalidInput(f"it cannot be read: {error.strerror}") from None
    amendments = {file: read_local_file(str(file)) for file in _amending_files(path)}
    context = ImportContext(read_local_file, os.environ, str(path.parent))
    result = import_text(text, context, str(path), [amendment for amendment in amendments.values() if amendment])
    unread = [f"{file} could not be read" for file, amendment in amendments.items() if amendment is None]
    return result + ImportResult(warnings=tuple(unread))


def read_local_file(path: str) -> str | None:
    """Return None for all but a small text file that this user may read."""
    try:
        if not Path(path).is_file():
            return None
        with Path(path).open("rb") as stream:
            return _read_text(stream)
    except (OSError, InvalidInput):
        return None


def _template(path: Path) -> Path:
    prefix, at_sign, _ = path.stem.partition("@")
    return path.with_stem(prefix + at_sign) if at_sign else path


def _amending_files(path: Path) -> list[Path]:
    if path.stem in _COMPOSE_NAMES:
        return sorted(path.parent.glob(f"{path.stem}.override.y*ml"))[:1]
    # An instance's drop-in hides its template's of the same name.
    drop_ins = {file.name: file for unit in (_template(path), path) for file in Path(f"{unit}.d").glob("*.conf")}
    return [drop_ins[name] for name in sorted(drop_ins)]


def _read_text(stream: BinaryIO) -> str:
    data = stream.read(MAX_BYTES + 1)
    if len(data) > MAX_BYTES:
        raise InvalidInput("it is larger than 1 MB, which no unit, script or Compose file is")
    try:
        text = data.decode("utf-8-sig")
    except UnicodeDecodeError:
        raise InvalidInput(_NOT_TEXT) from None
    if "\0" in text:
        raise InvalidInput(_NOT_TEXT)
    return text.replace("\r\n", "\n").replace("\r", "\n")
