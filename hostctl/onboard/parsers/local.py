"""Reads a source, and the files that it names, from this machine."""

import os
from pathlib import Path
from typing import BinaryIO

from hostctl.errors import InvalidInput
from hostctl.onboard.parsers.imported import MAX_BYTES, ImportContext, ImportResult
from hostctl.onboard.parsers.source import import_text

_COMPOSE_NAMES = ("compose", "docker-compose")


def import_stream(stream: BinaryIO) -> ImportResult:
    return import_text(_text(stream), ImportContext(side_file, os.environ, str(Path.cwd())))


def import_file(path: Path) -> ImportResult:
    """`name@instance.service` is read from its template, as systemd does."""
    path = path.absolute()
    template = path.with_stem(path.stem.partition("@")[0] + "@") if "@" in path.stem else path
    try:
        with (path if path.exists() else template).open("rb") as stream:
            text = _text(stream)
    except OSError as error:
        raise InvalidInput(f"it cannot be read: {error.strerror}") from None
    drop_ins = {file.name: file for unit in (template, path) for file in Path(f"{unit}.d").glob("*.conf")}
    amending = [drop_ins[name] for name in sorted(drop_ins)]
    if path.stem in _COMPOSE_NAMES:
        amending = sorted(path.parent.glob(f"{path.stem}.override.y*ml"))[:1]
    extras = [side_file(str(file)) for file in amending]
    result = import_text(
        text, ImportContext(side_file, os.environ, str(path.parent)), str(path), [*filter(None, extras)]
    )
    unread = [f"{file} could not be read" for file, extra in zip(amending, extras, strict=True) if extra is None]
    return result + ImportResult(warnings=tuple(unread))


def _text(stream: BinaryIO) -> str:
    data = stream.read(MAX_BYTES + 1)
    if len(data) > MAX_BYTES:
        raise InvalidInput("it is larger than 1 MB, which no unit, script or Compose file is")
    try:
        text = data.decode("utf-8-sig")
    except UnicodeDecodeError:
        raise InvalidInput("it is not UTF-8 text; save it as UTF-8") from None
    if "\0" in text:
        raise InvalidInput("it is not UTF-8 text; save it as UTF-8")
    return text.replace("\r\n", "\n").replace("\r", "\n")


def side_file(path: str) -> str | None:
    try:
        if not Path(path).is_file():
            return None
        with Path(path).open("rb") as stream:
            return _text(stream)
    except (OSError, InvalidInput):
        return None
