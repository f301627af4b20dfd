"""The pip and git runtimes that hostctl built, and the packages that it downloaded for them. Only root writes there."""

import re
import shutil
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import partial
from pathlib import Path

from hostctl.agent.disk.claims import Claim, FoundItem, Purpose, with_users
from hostctl.agent.disk.links import entries_below, real_path
from hostctl.agent.disk.reach import ClaimedFiles
from hostctl.agent.messages.disk import DiskItem, ItemKind
from hostctl.agent.prepare.state import BUILT_MARKER
from hostctl.agent.state.paths import Paths
from hostctl.agent.system.files import flush, remove

_RUNTIMES = "opt/hostctl/runtimes"
_PACKAGE_CACHE = "var/cache/hostctl/uv"
_DISCARDED_CACHE = "var/cache/hostctl/uv.discarded"
_BUILD_NAME = re.compile(r".*-[0-9a-f]{10}")


def find_builds(paths: Paths, reached: ClaimedFiles, in_use: Mapping[Path, str]) -> list[FoundItem]:
    runtimes = real_path(paths.root / _RUNTIMES)
    claims_by_folder = [(claim, _folders_in(runtimes, files)) for claim, files in reached]
    found = []
    environments = []
    for folder in sorted(runtimes.glob("*")):
        claims = [claim for claim, names in claims_by_folder if folder.name in names]
        item = _measure(ItemKind.BUILD, folder.name, folder)
        processes = sorted(process for file, process in in_use.items() if file.is_relative_to(folder))
        if folder.is_symlink() or not folder.is_dir() or not _BUILD_NAME.fullmatch(folder.name):
            item = replace(item, kept_because="hostctl did not build it")
        elif processes:
            item = replace(item, kept_because=f"{processes[0]} has it open")
        item = with_users(item, claims)
        found.append(FoundItem(item, partial(_delete_build, folder)))
        if (folder / "pyvenv.cfg").exists():
            environments.append((item, claims))
    return found + _find_package_caches(paths, environments)


def _folders_in(runtimes: Path, files: set[Path]) -> set[str]:
    return {file.relative_to(runtimes).parts[0] for file in files if runtimes in file.parents}


def _find_package_caches(paths: Paths, environments: list[tuple[DiskItem, list[Claim]]]) -> list[FoundItem]:
    """An environment's files are hard links into uv's cache, so deleting it frees little while the cache stays."""
    cache = paths.root / _PACKAGE_CACHE
    discarded = paths.root / _DISCARDED_CACHE
    found = []
    if discarded.is_dir():
        item = _measure(ItemKind.CACHE, "pip packages (incomplete)", discarded)
        found.append(FoundItem(item, partial(shutil.rmtree, discarded)))
    if not cache.is_dir() or cache.is_symlink():
        return found
    leaving = [Path(item.path) for item, _ in environments if item.prunable]
    staying = [Path(item.path) for item, _ in environments if not item.prunable]
    item = _measure(ItemKind.CACHE, "pip packages", cache, staying)
    if staying and (not leaving or _links_into(cache, staying)):
        claims = [claim for _, claims in environments for claim in claims if claim.purpose is Purpose.SERVICE]
        item = with_users(replace(item, kept_because="the builds that stay share its files"), claims)
    return [*found, FoundItem(item, partial(_delete_cache, cache, discarded))]


def _links_into(cache: Path, folders: list[Path]) -> bool:
    """Whether any was installed with uv's link mode `symlink`, and so cannot do without the cache."""
    links = (entry for folder in folders for entry in entries_below(folder) if entry.is_symlink())
    inside = real_path(cache)
    return any(real_path(link).is_relative_to(inside) for link in links)


def _measure(kind: ItemKind, name: str, folder: Path, staying: Sequence[Path] | None = None) -> DiskItem:
    """A file with several names is freed with the cache, unless one of the `staying` folders has it too."""
    held = {inode for other in staying or () for inode in _sizes(other)}
    sizes = _sizes(folder)
    if staying is None:
        freed = sum(size for size, names in sizes.values() if names == 1)
    else:
        freed = sum(size for inode, (size, _) in sizes.items() if inode not in held)
    total = sum(size for size, _ in sizes.values())
    return DiskItem(kind=kind, name=name, path=str(folder), size_bytes=total, freed_bytes=freed)


def _sizes(folder: Path) -> dict[int, tuple[int, int]]:
    """Return each file's size and its number of names, by inode."""
    sizes = {}
    for file in entries_below(folder):
        with suppress(FileNotFoundError):
            status = file.lstat()
            sizes[status.st_ino] = (status.st_size, status.st_nlink)
    return sizes


def _delete_build(folder: Path) -> None:
    """Without its marker, what a cut leaves is built again from scratch."""
    remove(folder / BUILT_MARKER)
    shutil.rmtree(folder)


def _delete_cache(cache: Path, discarded: Path) -> None:
    """It is renamed first, since uv would install a package that is half deleted."""
    cache.rename(discarded)
    flush(cache.parent)
    shutil.rmtree(discarded)
