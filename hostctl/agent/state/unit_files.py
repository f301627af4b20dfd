"""Telling hostctl's own unit files from those that a person wrote or edited."""

import hashlib
import json
from collections.abc import Sequence
from pathlib import Path

from hostctl.agent.messages.service import Ownership, ServiceRecord, unit_name
from hostctl.agent.state.paths import Paths
from hostctl.agent.system.files import read_text
from hostctl.agent.system.systemd import Unit

# A model server has nothing to save, and may hang on SIGTERM if it is busy. So it is killed after this long.
STOP_GRACE_S = 3
FILE_PROPERTIES = ("FragmentPath", "SourcePath", "DropInPaths", "UnitFileState")
_MARKER = "# Managed by hostctl: change the inventory, not this file. Format 1, sha256 "
# Packages install their units elsewhere.
_ADMINISTRATORS_FOLDERS = ("etc", "usr/local", "run/systemd/system")


def marked(body: str) -> str:
    """Return a unit's text under a first line that names hostctl and holds a hash of the rest."""
    return f"{_MARKER}{hashlib.sha256(body.encode()).hexdigest()[:16]}\n{body}"


def is_intact(text: str | None) -> bool:
    """Whether hostctl wrote this text, and nobody has edited it."""
    return text is not None and text == marked(text.partition("\n")[2])


def hand_written_files(paths: Paths, service: str, unit: Unit) -> tuple[str, ...]:
    """Return the files that a person wrote or edited for this one unit. `unit` needs the FILE_PROPERTIES."""
    name = unit_name(service)
    own_file = paths.unit_file(service)
    files = [file for file in _unit_files(paths, name, unit) if file != own_file]
    if own_file.exists() and not is_intact(read_text(own_file)):
        files.append(own_file)
    if unit.get("UnitFileState") == "generated" and unit.get("SourcePath"):
        files.append(Path(unit["SourcePath"]))
    for drop_in in map(Path, unit.get("DropInPaths", "").split()):
        if drop_in.parent.name == f"{name}.d" and not drop_in.name.startswith("hostctl-"):
            files.append(drop_in)
    folders = [paths.root / folder for folder in _ADMINISTRATORS_FOLDERS]
    return tuple(str(file) for file in files if any(file.is_relative_to(folder) for folder in folders))


def files_digest(files: Sequence[str]) -> str | None:
    """Return a hash of these files' names and texts, or None if this user may not read them."""
    try:
        contents = [(file, read_text(Path(file))) for file in files]
    except OSError:
        return None
    return hashlib.sha256(json.dumps(contents).encode()).hexdigest()[:16]


def describe_drift(record: ServiceRecord | None, hand_written: Sequence[str]) -> str | None:
    """Say what a person has edited in a unit that hostctl manages, or return None."""
    if record is None:
        return None
    if record.ownership is Ownership.ADOPTED and files_digest(hand_written) not in (None, record.adopted_digest):
        return f"edited by hand since it was adopted, in {', '.join(hand_written) or 'its unit'}"
    if record.ownership is Ownership.ADOPTED and (edited := edited_inputs(record)):
        return f"edited by hand since it was adopted, in {', '.join(edited)}"
    if record.is_own and hand_written:
        return f"edited by hand in {', '.join(hand_written)}"
    return None


def edited_inputs(record: ServiceRecord) -> list[str]:
    """Return the scripts and other files that have changed since an adopted unit's entry was made from them."""
    return [file for file, digest in record.adopted_inputs.items() if files_digest([file]) not in (None, digest)]


def _unit_files(paths: Paths, name: str, unit: Unit) -> list[Path]:
    # systemd shows a unit that was linked in from elsewhere by its target, but it is the link that must go.
    places = (paths.etc_units / name, paths.root / "run/systemd/system" / name)
    if links := [place for place in places if place.is_symlink()]:
        return links
    fragment = Path(unit.get("FragmentPath", ""))
    # An instance's file is a template, which other units share.
    return [fragment] if fragment.name == name else []
