"""Each service's program as it was when it was last proved, so that one which is rebuilt in place is noticed.

Only the program and the libraries beside it are watched. Python packages, and what a script starts, are not.
"""

import zlib
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path

from hostctl.agent.errors import Unknown
from hostctl.agent.frozen import frozen
from hostctl.agent.messages.service import ServiceRecord
from hostctl.agent.state.documents import read_document, write_document
from hostctl.agent.state.paths import Paths

# A larger file is known by its size and time alone, so that neither a start nor a status waits for it.
_LARGEST_CHECKSUMMED = 32 * 2**20


@frozen
class FileStamp:
    path: str
    size: int
    modified_ns: int
    checksum: int | None


@frozen
class ProgramStamp:
    program: str
    files: tuple[FileStamp, ...]
    """The program, and then the shared libraries beside it."""


def stamp_program(paths: Paths, record: ServiceRecord) -> ProgramStamp | None:
    """Return the program as it is now, or None if that is stored already or there is none to look at."""
    if not record.is_own or record.program is None:
        return None
    stored = _read_stamp(paths, record)
    try:
        if stored and all(_is_untouched(file) for file in stored.files):
            return None
    except OSError:
        pass  # One of its files has gone, so they are listed anew.
    try:
        program = _installed_path(record.program, record)
        libraries = [file for file in sorted(program.resolve().parent.glob("lib*.so*")) if not file.is_symlink()]
        return ProgramStamp(record.program, tuple(_stamp_file(file) for file in (program, *libraries)))
    except OSError:
        return None


def store_stamp(paths: Paths, service: str, stamp: ProgramStamp | None) -> None:
    """A full disk must not fail a start, so an error is dropped."""
    if stamp:
        with suppress(OSError):
            write_document(_file(paths, service), stamp)


def tidy_stamps(paths: Paths, records: Mapping[str, ServiceRecord]) -> None:
    """Stamp the enabled services that an older hostctl proved, and forget those that have gone."""
    for record in records.values():
        if record.enabled and not _file(paths, record.name).exists():
            store_stamp(paths, record.name, stamp_program(paths, record))
    with suppress(OSError):
        for file in _folder(paths).glob("*.json"):
            if file.stem not in records:
                file.unlink()


def program_has_changed(paths: Paths, record: ServiceRecord | None) -> bool:
    """Whether the next start of an enabled service would run a program that was never proved."""
    if record is None or not (record.is_own and record.enabled):
        return False
    stored = _read_stamp(paths, record)
    if stored is None:
        return False
    try:
        return any(_differs(file) for file in stored.files)
    except FileNotFoundError:
        # A program that has gone altogether, with its disk perhaps, is no new build to prove.
        return Path(stored.files[0].path).exists()
    except OSError:
        return False


def _installed_path(program: str, record: ServiceRecord) -> Path:
    renamed = record.launch.renamed_program if record.launch else None
    if renamed and not Path(program).exists():
        return Path(renamed)
    return Path(program)


def _stamp_file(path: Path) -> FileStamp:
    status = path.stat()
    checksum = zlib.crc32(path.read_bytes()) if status.st_size <= _LARGEST_CHECKSUMMED else None
    return FileStamp(str(path), status.st_size, status.st_mtime_ns, checksum)


def _is_untouched(file: FileStamp) -> bool:
    status = Path(file.path).stat()
    return (status.st_size, status.st_mtime_ns) == (file.size, file.modified_ns)


def _differs(file: FileStamp) -> bool:
    """The same bytes with a new time are no reason to restart a model."""
    if _is_untouched(file):
        return False
    path = Path(file.path)
    if file.checksum is None or path.stat().st_size != file.size:
        return True
    return zlib.crc32(path.read_bytes()) != file.checksum


def _read_stamp(paths: Paths, record: ServiceRecord) -> ProgramStamp | None:
    """Return None for a stamp that is damaged, or of another program. The next proof replaces it."""
    try:
        stored = read_document(_file(paths, record.name), ProgramStamp)
    except Unknown:
        return None
    return stored if stored and stored.program == record.program else None


def _folder(paths: Paths) -> Path:
    return paths.state / "programs"


def _file(paths: Paths, service: str) -> Path:
    return _folder(paths) / f"{service}.json"
