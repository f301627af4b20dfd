"""Starts an inventory from what is on the hosts. It reads them only, and adds files without replacing any."""

from collections.abc import Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field
from pathlib import Path

from hostctl.errors import HostctlError
from hostctl.inventory.model.fleet import Host
from hostctl.inventory.reading.options import InventoryOptions
from hostctl.onboard.init.description import HostDescription, describe_host
from hostctl.onboard.init.existing import ExistingInventory, NewHost
from hostctl.onboard.init.layout import lay_out
from hostctl.onboard.init.text import host_file


@dataclass
class InitPlan:
    described: list[HostDescription] = field(default_factory=list)
    failed: dict[str, HostctlError] = field(default_factory=dict)
    files: dict[Path, str] = field(default_factory=dict)
    notes: list[str] = field(default_factory=list)
    """What the user has to do by hand."""


def plan_init(options: InventoryOptions, targets: Sequence[str]) -> InitPlan:
    """Read the hosts, and return the files that would describe them. One that fails keeps no other out."""
    inventory = ExistingInventory.find(options, targets)
    # Two arguments may name one host.
    hosts = list({new.host.name: new for new in map(inventory.look_up, targets)}.values())
    with ThreadPoolExecutor(len(hosts)) as pool:
        answers = list(pool.map(_try_to_describe, hosts))
    plan = InitPlan()
    added: dict[str, NewHost] = {}
    variables = {}
    for new, answer in zip(hosts, answers, strict=True):
        if isinstance(answer, HostctlError):
            plan.failed[new.host.name] = answer
            continue
        if new.is_nameless and answer.hostname not in (*inventory.hosts, *added, *targets):
            answer.name = answer.hostname
        plan.described.append(answer)
        if new.is_described:
            plan.notes += _notes_on_known_host(new.host, answer)
        else:
            added[answer.name] = new
            variables[answer.name] = host_file(answer, new.variables)
    if added:
        files = lay_out(inventory, added, variables)
        plan.files = files.texts
        plan.notes += files.notes
    return plan


def create_files(files: Mapping[Path, str]) -> None:
    """Write these files. One that exists already is an error."""
    for path, text in files.items():
        try:
            path.parent.mkdir(parents=True, exist_ok=True)
            with path.open("x", encoding="utf-8") as file:
                file.write(text)
        except OSError as error:
            raise HostctlError(f"{path} cannot be written: {error.strerror}") from None


def _try_to_describe(new: NewHost) -> HostDescription | HostctlError:
    try:
        return describe_host(new.host)
    except HostctlError as error:
        return error


def _notes_on_known_host(host: Host, description: HostDescription) -> list[str]:
    unlisted = [name for name in description.tables.services if name not in host.services]
    return [
        f"The inventory describes {host.name} already, and stays as it is.",
        *(f"It does not list {name}; to add it: hostctl adopt {host.name}/{name}" for name in unlisted),
    ]
