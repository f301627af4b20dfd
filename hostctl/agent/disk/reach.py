"""Which files each claim leads to, and which files are open now."""

from collections.abc import Collection, Iterable, Sequence
from contextlib import suppress
from pathlib import Path

from hostctl.agent.disk.claims import Claim
from hostctl.agent.disk.links import entries_below, real_path, trail
from hostctl.agent.headers.model import all_parts
from hostctl.agent.system import processes

# A flag may name a folder of links to models, as llama.cpp's --models-dir does. It may also name all of /usr.
_DEPTH_OF_A_MENTIONED_FOLDER = 3
_KERNEL_FOLDERS = ("dev", "proc", "sys", "run")

ClaimedFiles = Sequence[tuple[Claim, set[Path]]]
"""Each claim, with the links and files that its paths lead to."""


class Reach:
    """Follows the paths of claims. The generations of a service mostly name the same ones, so it remembers them."""

    def __init__(self, caches: Collection[Path]) -> None:
        self._hubs = [cache / "hub" for cache in caches]
        self._known: dict[tuple[Path, bool], set[Path]] = {}

    def files(self, claim: Claim) -> set[Path]:
        """Return every link and file that the claim's paths go through or end at."""
        found: set[Path] = set()
        for path in claim.paths:
            key = (path, str(path) in claim.models)
            if key not in self._known:
                self._known[key] = self._follow(*key)
            found |= self._known[key]
        return found

    def _follow(self, path: Path, is_model: bool) -> set[Path]:
        if "\0" in str(path) or not path.name or (path.parts[1] in _KERNEL_FOLDERS and not is_model):
            return set()
        found = follow_all(path.parent / name for name in all_parts(path.name))
        folder = real_path(path)
        if is_model:
            return found | follow_folder(folder)
        # Every service is told where the cache is, and that is no claim on all that is in it.
        if any(hub.is_relative_to(folder) for hub in self._hubs):
            return found
        return found | follow_all(entries_below(folder, _DEPTH_OF_A_MENTIONED_FOLDER))


def follow_all(paths: Iterable[Path]) -> set[Path]:
    return {step for path in paths for step in trail(path)}


def follow_folder(folder: Path) -> set[Path]:
    """Return all that is in a folder, and all that its links lead to, in other folders too."""
    found: set[Path] = set()
    waiting = [folder]
    while waiting:
        for entry in entries_below(waiting.pop()):
            if not entry.is_symlink():
                found.add(entry)
            elif entry not in found:
                found |= trail(entry)
                # A link to a folder above would bring in the whole disk.
                if not entry.is_relative_to(real_path(entry)):
                    waiting.append(real_path(entry))
    return found


def open_files() -> dict[Path, str]:
    """Return the files that processes have open or mapped, each with the name of one of those processes."""
    found = {}
    for pid in processes.all_pids():
        names = {line[line.index("/") :] for line in processes.read_entry(pid, "maps").split("\n") if "/" in line}
        for descriptor in entries_below(processes.PROC / str(pid) / "fd"):
            with suppress(OSError):
                names.add(str(descriptor.readlink()))
        process = f"{processes.read_entry(pid, 'comm').strip()} (PID {pid})"
        found.update({Path(name): process for name in names})
    return found
