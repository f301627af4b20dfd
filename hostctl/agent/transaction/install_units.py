"""Putting unit files in place: as candidates in /run, and for good once the commit is made."""

import shutil
import time
from collections.abc import Iterator
from pathlib import Path

from hostctl.agent.protocol import Json
from hostctl.agent.state.install import HELPERS
from hostctl.agent.state.secrets import prune_secrets
from hostctl.agent.state.store import ENABLED, STATE, TRIAL, is_own, unit_name, with_formers
from hostctl.agent.state.unit_files import CANDIDATES, guard_drop_in, lasting_path
from hostctl.agent.system.files import flush, make_folder, remove, text_of, write_atomically
from hostctl.agent.system.systemd import show, systemctl
from hostctl.agent.transaction.journal import RETIRE

ARCHIVE = STATE / "archive"
_LINKS = Path("/etc/systemd/system")
_HELPER_GRACE_S = 24 * 3600


def stage(steps: list[Json]) -> None:
    """Makes systemd see these services as the change wants them, until `unstage` or a boot."""
    staged = False
    for step in steps:
        name, record = step["name"], step["record"]
        if not is_own(record):
            # On disk before the commit, or a power cut could leave a hand-written unit to race its successor.
            staged |= _put(guard_drop_in(name), record["guard"])
        elif step["displaces"] or not is_own(step["old"]) or text_of(lasting_path(name)) != record["unit"]:
            staged |= _put(CANDIDATES / unit_name(name), record["unit"])
            for path in _drop_ins(step):
                staged |= _put(CANDIDATES / path.parent.name / path.name, "")  # Hides the one of that name.
    if staged:
        systemctl("daemon-reload")


def unstage(steps: list[Json]) -> None:
    for step in steps:
        remove(CANDIDATES / unit_name(step["name"]))
        for path in _drop_ins(step):
            remove(CANDIDATES / path.parent.name / path.name)
    remove(TRIAL)


def archive(change: Json) -> None:
    """Keeps a copy of each file that the commit will remove, overwrite or adopt."""
    for step in change["steps"]:
        retired = [str(lasting_path(step["name"]))] * (step["kind"] == RETIRE)
        for path in map(Path, dict.fromkeys([*step["displaces"], *step.get("archives", ()), *retired])):
            if path.is_file():
                copy = archive_of(change, step) / path.relative_to("/")
                make_folder(ARCHIVE, 0o700)  # A hand-written unit may hold a secret.
                make_folder(copy.parent)
                shutil.copyfile(path, copy)
                flush(copy)
                flush(copy.parent)


def archive_of(change: Json, step: Json) -> Path:
    return ARCHIVE / f"{step['name']}.{change['time'][:10]}.{change['id'][:8]}"


def settle(steps: list[Json], records: dict[str, Json], *, committed: bool) -> list[str]:
    """Makes the files agree with the last commit. It can be repeated from any point at which it was cut off.

    Returns what systemctl would not enable or disable, since repeating that would never end the change.
    """
    unstage(steps)
    faults: list[str] = []
    if committed:
        # While their files are still there, since those say which links they have.
        faults += _disable([step for step in steps if not _is_enabled(step) or step["displaces"]])
        for step in steps:
            _write_files(step)
    for step in steps:
        if (record := records.get(step["name"])) and not is_own(record):
            _put(guard_drop_in(step["name"]), record["guard"])
        else:
            remove(guard_drop_in(step["name"]))
    if committed:
        faults += _enable([step for step in steps if _is_enabled(step)])
        for folder in (_LINKS, *_LINKS.glob("*.wants")):
            flush(folder)
    systemctl("daemon-reload")
    return faults


def prune(records: dict[str, Json], helper: str) -> None:
    """Removes the secrets and helpers that no unit refers to any more."""
    prune_secrets(records.values())
    used = {helper, *(path for record in with_formers(records.values()) for path in record["helper"])}
    for folder in HELPERS.glob("node-*"):
        # A download or a build may still be running from a recent one.
        if str(folder) not in used and time.time() - folder.stat().st_mtime > _HELPER_GRACE_S:
            shutil.rmtree(folder)


def _write_files(step: Json) -> None:
    record, lasting = step["record"], lasting_path(step["name"])
    if record is None:
        remove(lasting)
    elif is_own(record) and not step["keeps_unit"]:
        _put(lasting, record["unit"])
    for path in map(Path, step["displaces"]):
        if path != lasting:
            remove(path)


def _disable(steps: list[Json]) -> Iterator[str]:
    units = show([unit_name(step["name"]) for step in steps], ["UnitFileState"])
    kept = {unit_name(step["name"]) for step in steps if step["record"] and not step["displaces"]}
    for name, unit in units.items():
        if unit.get("UnitFileState") == "enabled":
            link = _LINKS / name
            target = link.readlink() if link.is_symlink() and name in kept else None
            yield from _switch("disable", name)
            # `disable` also removes the link that brought the unit in from elsewhere.
            if target and not link.is_symlink():
                link.symlink_to(target)


def _enable(steps: list[Json]) -> Iterator[str]:
    if any(step["displaces"] for step in steps):
        systemctl("daemon-reload")  # A generated unit lingers until then, and cannot be enabled.
    for step in steps:
        if is_own(step["record"]) or step["boots"] is False:
            yield from _switch("enable", unit_name(step["name"]))


def _switch(verb: str, unit: str) -> Iterator[str]:
    if (done := systemctl(verb, "--no-reload", "--", unit, check=False)).returncode:
        said = " ".join(done.stderr.split()).rstrip(".")
        yield f"`systemctl {verb} {unit}` failed, so the next boot may differ: {said}. Put that right, and deploy again"


def _is_enabled(step: Json) -> bool:
    return step["record"] is not None and step["record"]["state"] == ENABLED


def _drop_ins(step: Json) -> list[Path]:
    paths = [
        *map(Path, step["displaces"]),
        *[guard_drop_in(step["name"])] * (is_own(step["record"]) and not is_own(step["old"])),
    ]
    return [path for path in paths if path.parent.suffix == ".d"]


def _put(path: Path, text: str) -> bool:
    if text_of(path) == text:
        return False
    write_atomically(path, text)
    return True
