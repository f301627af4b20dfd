"""Putting unit files in place: as candidates in /run, and for good once the commit is made.

A candidate is in /run/systemd/system.control, which outranks /etc and which a boot forgets.
"""

import shutil
from collections.abc import Sequence
from pathlib import Path

from hostctl.agent.context import Context
from hostctl.agent.messages.change import ChangeStep, StepKind
from hostctl.agent.messages.failure import Failure, FailureCode
from hostctl.agent.state.paths import Paths
from hostctl.agent.state.store import read_committed
from hostctl.agent.state.trials import trials_in_force
from hostctl.agent.system.files import flush, make_folder, read_text, remove, write_if_changed
from hostctl.agent.transaction.journal import Journal


def install_candidates(context: Context, steps: Sequence[ChangeStep]) -> None:
    """Make systemd see these services as the change wants them, until the change ends or the host boots."""
    files: dict[Path, str] = {}
    for step in steps:
        files |= candidate_files(context.paths, step)
    written = [path for path, text in files.items() if write_if_changed(path, text)]
    if written:
        context.systemd.systemctl("daemon-reload")


def archive(paths: Paths, journal: Journal) -> None:
    """Keep a copy of each file that the commit will remove, overwrite or adopt."""
    for step in journal.steps:
        files = {Path(file) for file in (*step.displaces, *step.archives)}
        if step.kind is StepKind.RETIRE:
            files.add(paths.unit_file(step.name))
        for file in filter(Path.is_file, files):
            copy = archive_folder(paths, journal, step) / file.relative_to(paths.root)
            make_folder(paths.archive, 0o700)  # A hand-written unit may hold a secret.
            make_folder(copy.parent)
            shutil.copyfile(file, copy)
            flush(copy)
            flush(copy.parent)


def archive_folder(paths: Paths, journal: Journal, step: ChangeStep) -> Path:
    day = journal.time[:10]
    return paths.archive / f"{step.name}.{day}.{journal.id[:8]}"


def restore_committed(context: Context, steps: Sequence[ChangeStep]) -> None:
    """Make the files agree with the last commit again, after a change that was not committed."""
    on_trial = {trial.service for trial in trials_in_force(context.paths)}
    _remove_candidates(context.paths, [step for step in steps if step.name not in on_trial])
    _write_guards(context.paths, steps)
    context.systemd.systemctl("daemon-reload")


def install_committed(context: Context, steps: Sequence[ChangeStep]) -> list[Failure]:
    """Make the files, and what boots, agree with a change that has been committed.

    What systemctl would not enable or disable is returned and not raised, or the change would never end.
    """
    paths = context.paths
    _remove_candidates(paths, steps)
    if not steps:
        return []
    # Disabling comes first, since a unit's file says which links it has.
    failures = _disable(context, [step for step in steps if step.displaces or not _starts_at_boot(step)])
    for step in steps:
        _write_unit(paths, step)
    _write_guards(paths, steps)
    failures += _enable(context, [step for step in steps if _starts_at_boot(step)])
    for folder in (paths.etc_units, *paths.etc_units.glob("*.wants")):
        flush(folder)
    context.systemd.systemctl("daemon-reload")
    return failures


def candidate_files(paths: Paths, step: ChangeStep) -> dict[Path, str]:
    record = step.after
    if not record.is_own:
        # This goes on disk before the commit, or a power cut could leave a hand-written unit to race its successor.
        return {paths.guard_drop_in(step.name): record.unit_text}
    is_first_install = step.old is None or not step.old.is_own
    if step.displaces or is_first_install or read_text(paths.unit_file(step.name)) != record.unit_text:
        return {paths.candidate_units / step.unit: record.unit_text, **dict.fromkeys(_drop_in_masks(paths, step), "")}
    return {}


def _drop_in_masks(paths: Paths, step: ChangeStep) -> list[Path]:
    """Return the empty files that hide from a candidate each drop-in which the commit will remove."""
    leaving = [Path(file) for file in step.displaces]
    if step.new and step.new.is_own and not (step.old and step.old.is_own):
        leaving.append(paths.guard_drop_in(step.name))
    return [paths.candidate_units / file.parent.name / file.name for file in leaving if file.parent.suffix == ".d"]


def _remove_candidates(paths: Paths, steps: Sequence[ChangeStep]) -> None:
    for step in steps:
        remove(paths.candidate_units / step.unit)
        for mask in _drop_in_masks(paths, step):
            remove(mask)
    remove(paths.candidate_records)


def _write_unit(paths: Paths, step: ChangeStep) -> None:
    unit_file = paths.unit_file(step.name)
    if step.new is None:
        remove(unit_file)
    elif step.new.is_own and not step.keeps_unit:
        write_if_changed(unit_file, step.new.unit_text)
    for file in map(Path, step.displaces):
        if file != unit_file:
            remove(file)


def _write_guards(paths: Paths, steps: Sequence[ChangeStep]) -> None:
    """Give a drop-in to each of these units that hostctl did not write. Its own have the guard built in."""
    records = read_committed(paths).services
    for step in steps:
        record = records.get(step.name)
        if record and not record.is_own:
            write_if_changed(paths.guard_drop_in(step.name), record.unit_text)
        else:
            remove(paths.guard_drop_in(step.name))


def _disable(context: Context, steps: Sequence[ChangeStep]) -> list[Failure]:
    units = context.systemd.show([step.unit for step in steps], ["UnitFileState"])
    failures = []
    for step in steps:
        if units[step.unit].get("UnitFileState") != "enabled":
            continue
        # `disable` also removes a link that brought the unit in from elsewhere, which a unit that stays still needs.
        link = context.paths.etc_units / step.unit
        stays = step.new is not None and not step.displaces
        target = link.readlink() if stays and link.is_symlink() else None
        failures += _set_at_boot(context, "disable", step.unit)
        if target and not link.is_symlink():
            link.symlink_to(target)
    return failures


def _enable(context: Context, steps: Sequence[ChangeStep]) -> list[Failure]:
    if any(step.displaces for step in steps):
        context.systemd.systemctl("daemon-reload")  # A generated unit lingers until then, and cannot be enabled.
    failures = []
    for step in steps:
        if step.after.is_own or step.boots is False:
            failures += _set_at_boot(context, "enable", step.unit)
    return failures


def _set_at_boot(context: Context, verb: str, unit: str) -> list[Failure]:
    done = context.systemd.systemctl(verb, "--no-reload", "--", unit, check=False)
    if done.returncode == 0:
        return []
    summary = f"`systemctl {verb} {unit}` failed, so the next boot may differ: {' '.join(done.stderr.split())}"
    return [Failure(summary, FailureCode.SYSTEMD, hint="Put that right, and deploy again")]


def _starts_at_boot(step: ChangeStep) -> bool:
    return step.new is not None and step.new.starts_at_boot
