"""Vars files that were meant for a host or a group, and that Ansible ignores in silence because of their names."""

from collections.abc import Iterable, Iterator
from pathlib import Path

from ansible import constants

from hostctl.inventory.model.problems import Problem
from hostctl.inventory.model.values import PREFIX, Location
from hostctl.inventory.reading.paths import short_path

# An editor on Windows or macOS adds this. Any other ending, like .bak, is taken to be meant.
_EDITORS_ENDING = ".txt"


def misnamed_files(folder: Path, owners: Iterable[str], all_names: Iterable[str]) -> Iterator[Problem]:
    """Yield a problem for each such file with a variable of hostctl's. `all_names` are in the fleet or not."""
    if not folder.is_dir():
        return
    extensions = ["", *constants.YAML_FILENAME_EXTENSIONS]
    read_names = {f"{name}{extension}" for name in all_names for extension in extensions}
    meant_names = {f"{name}{extension}".lower(): f"{name}{extension}" for name in owners for extension in extensions}
    for path in sorted(folder.iterdir()):
        meant = meant_names.get(path.name.lower().removesuffix(_EDITORS_ENDING))
        if meant and path.name not in read_names:
            yield from _problem_unless_read(path, meant)
        elif meant and path.is_dir():
            yield from _misnamed_in_folder(path)


def _misnamed_in_folder(folder: Path) -> Iterator[Problem]:
    extensions = constants.YAML_FILENAME_EXTENSIONS
    for path in sorted(folder.rglob("[!.]*")):
        meant = Path(path.name.lower().removesuffix(_EDITORS_ENDING))
        if path.suffix not in extensions and meant.suffix in extensions and _has_our_variables(path):
            yield _problem(path, meant.name)


def _problem_unless_read(path: Path, meant: str) -> Iterator[Problem]:
    """A file system that ignores letter case gives Ansible the file under its proper name."""
    proper = path.with_name(meant)
    is_read = proper.exists() and path.exists() and proper.samefile(path)
    if not is_read and _has_our_variables(path):
        yield _problem(path, meant)


def _has_our_variables(path: Path) -> bool:
    files = path.rglob("*") if path.is_dir() else [path]
    contents = [file.read_bytes() for file in files if file.is_file()]
    return any(PREFIX.encode() in content or content.startswith(b"$ANSIBLE_VAULT") for content in contents)


def _problem(path: Path, meant: str) -> Problem:
    return Problem(
        f"Ansible ignores this because of its name; call it {meant}", location=Location(short_path(str(path)))
    )
