"""The trials on a host. Each is a file on disk, and is in force only while a marker in /run says so.

A boot therefore ends every trial before any unit starts, and the file is left to say what there is to report.

`read_committed` lays a trial's records over the others, so the guard, healing and the gateway follow it as they would
a `switch`.
"""

from pathlib import Path

from hostctl.agent.frozen import frozen
from hostctl.agent.messages.trials import Trial
from hostctl.agent.state.documents import read_document, write_document
from hostctl.agent.state.paths import Paths
from hostctl.agent.system.files import make_folder, remove


@frozen
class TrialEnding:
    """Who has begun to end a trial, and why."""

    by: str
    cause: str
    reason: str | None = None


def read_trials(paths: Paths) -> list[Trial]:
    """Return every trial whose end has not been recorded yet."""
    found = [read_document(file, Trial) for file in sorted(paths.trials.glob("*.json"))]
    return [trial for trial in found if trial]


def trials_in_force(paths: Paths) -> list[Trial]:
    """No other file is read, so after a boot even a damaged one keeps no service from starting."""
    files = [file for file in sorted(paths.trials.glob("*.json")) if (paths.trial_markers / file.stem).exists()]
    found = [read_document(file, Trial) for file in files]
    return [trial for trial in found if trial]


def is_in_force(paths: Paths, trial: Trial) -> bool:
    return _marker(paths, trial).exists()


def is_over(paths: Paths, trial: Trial, now: float) -> bool:
    """Whether its time is up, a boot has lifted it, or someone has begun to end it."""
    return now >= trial.ends_at or not is_in_force(paths, trial) or _ending_file(paths, trial).exists()


def is_any_ending(paths: Paths) -> bool:
    """Whether the end of a trial has begun, and has not been recorded yet. It needs no root."""
    return any(paths.trial_markers.glob("*.ending"))


def add_trial(paths: Paths, trial: Trial, *, in_force: bool) -> None:
    """Store a trial. Doing it again does not move its deadline."""
    if in_force:
        make_folder(paths.trial_markers)
        _marker(paths, trial).touch()
    if not _file(paths, trial).exists():
        write_document(_file(paths, trial), trial)


def write_ending(paths: Paths, trial: Trial, ending: TrialEnding) -> None:
    write_document(_ending_file(paths, trial), ending)


def read_ending(paths: Paths, trial: Trial) -> TrialEnding | None:
    return read_document(_ending_file(paths, trial), TrialEnding)


def lift_trial(paths: Paths, trial: Trial) -> None:
    """Put the committed records back in force. A full disk cannot stop this."""
    remove(_marker(paths, trial))


def forget_trial(paths: Paths, trial: Trial) -> None:
    for file in (_file(paths, trial), _marker(paths, trial), _ending_file(paths, trial)):
        remove(file)


def _file(paths: Paths, trial: Trial) -> Path:
    return paths.trials / f"{trial.id}.json"


def _marker(paths: Paths, trial: Trial) -> Path:
    return paths.trial_markers / trial.id


def _ending_file(paths: Paths, trial: Trial) -> Path:
    return paths.trial_markers / f"{trial.id}.ending"
