"""Starts an inventory from what is on the hosts. It reads them only, and adds files without replacing any."""

from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field
from pathlib import Path

from hostctl.errors import HostctlError
from hostctl.inventory.reading.options import InventoryOptions
from hostctl.onboard.init.description import Description, describe
from hostctl.onboard.init.layout import Layout, Newcomer
from hostctl.onboard.init.text import host_file


@dataclass
class Outcome:
    described: list[Description] = field(default_factory=list)
    failed: dict[str, HostctlError] = field(default_factory=dict)
    files: dict[Path, str] = field(default_factory=dict)
    notes: list[str] = field(default_factory=list)
    """What the user has to do by hand."""


def plan(access: InventoryOptions, targets: Sequence[str]) -> Outcome:
    layout, outcome = Layout.find(access, targets), Outcome()
    newcomers = list({each.host.name: each for each in map(layout.newcomer, targets)}.values())
    with ThreadPoolExecutor(len(newcomers)) as pool:
        results = list(pool.map(_described, newcomers))
    added: dict[str, tuple[Newcomer, Description]] = {}
    for newcomer, result in zip(newcomers, results, strict=True):
        if isinstance(result, HostctlError):
            outcome.failed[newcomer.host.name] = result
            continue
        if newcomer.is_nameless and result.hostname not in (*layout.hosts, *added, *targets):
            result.name = result.hostname
        outcome.described.append(result)
        if newcomer.is_described:
            outcome.notes += _what_is_missing(newcomer, result)
        else:
            added[result.name] = newcomer, result
    texts = {name: (newcomer, host_file(each, newcomer.variables)) for name, (newcomer, each) in added.items()}
    outcome.files = layout.files_for(texts, outcome.notes) if texts else {}
    return outcome


def write(files: dict[Path, str]) -> None:
    for path, text in files.items():
        try:
            path.parent.mkdir(parents=True, exist_ok=True)
            with path.open("x", encoding="utf-8") as file:
                file.write(text)
        except OSError as error:
            raise HostctlError(f"{path} cannot be written: {error.strerror}") from None


def _described(newcomer: Newcomer) -> Description | HostctlError:
    try:
        return describe(newcomer.host)
    except HostctlError as error:
        return error


def _what_is_missing(newcomer: Newcomer, description: Description) -> list[str]:
    host = newcomer.host
    unlisted = [name for name in description.tables.services if name not in host.services]
    return [
        f"The inventory describes {host.name} already, and stays as it is.",
        *(f"It does not list {name}; to add it: hostctl adopt {host.name}/{name}" for name in unlisted),
    ]
