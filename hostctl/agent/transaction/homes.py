"""A renamed service takes its home folder along, since a program may keep its data there."""

from pathlib import Path

from hostctl.agent.messages.change import Change
from hostctl.agent.messages.service import service_home
from hostctl.agent.state.paths import Paths
from hostctl.agent.system.files import flush


def carry_home(paths: Paths, change: Change) -> list[str]:
    """Give the home its new name, once the old service has stopped. Return a warning if that name is taken."""
    homes = _renamed_homes(paths, change)
    if homes is None:
        return []
    old, new = homes
    if old.exists() and new.exists():
        return [f"{new} was there already, so what the service kept in {old} stays there"]
    _rename(old, new)
    return []


def return_home(paths: Paths, change: Change) -> None:
    """Undo `carry_home`, if it got that far."""
    if homes := _renamed_homes(paths, change):
        old, new = homes
        _rename(new, old)


def _renamed_homes(paths: Paths, change: Change) -> tuple[Path, Path] | None:
    """Only a rename has both its ends in one host's change."""
    leaving = [step.name for step in change.steps if step.becomes]
    arriving = [step.name for step in change.steps if step.formerly]
    if not (leaving and arriving):
        return None
    base = paths.root / "var/lib"
    return base / service_home(leaving[0]), base / service_home(arriving[0])


def _rename(source: Path, target: Path) -> None:
    if source.exists() and not target.exists():
        source.rename(target)
        flush(target.parent)
