"""Ansible's variables become the `Fleet`. The CLI and the playbook both come through here."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

from ansible.errors import AnsibleError
from ansible.template import Templar

from hostctl import engines
from hostctl.agent.frozen import frozen
from hostctl.engines.ports import with_picked_ports
from hostctl.engines.rules import fleet_problems
from hostctl.inventory.model.build import HostBuilder, is_known_variable, table_for_variable
from hostctl.inventory.model.fleet import Fleet, Host
from hostctl.inventory.model.host_settings import Connection
from hostctl.inventory.model.problems import InvalidInventory, Problem
from hostctl.inventory.model.validation import UNKNOWN_KEY
from hostctl.inventory.model.values import Location
from hostctl.inventory.reading.origins import VAULT_HINT, is_vault_error
from hostctl.inventory.reading.paths import short_path
from hostctl.inventory.reading.variables import HostVariables, is_ours
from hostctl.inventory.reading.vars_files import GROUP, read_text
from hostctl.inventory.reading.yaml_traps import traps_in

BYTE_ORDER_MARK = "\ufeff"

ConnectionReader = Callable[[str, Templar], Connection]


@frozen
class HostReading:
    host: Host
    variables: HostVariables
    wiki: Path | None
    misread: list[Problem]
    """What could not be read as it was meant."""
    invalid: list[Problem]
    """What was read, and breaks a rule."""


def fleet_members(hostvars: Any, groups: Mapping[str, Iterable[str]]) -> list[str]:
    """Return the names of the hosts in the group gpu_hosts, or without it, of those that declare GPUs or services."""
    for name in hostvars:
        if BYTE_ORDER_MARK in name:
            raise byte_order_mark_error(hostvars.raw_get(name)["inventory_file"])
    if GROUP in groups:
        return [str(name) for name in groups[GROUP]]
    return [str(name) for name in hostvars if any(map(_declares_a_host, hostvars.raw_get(name)))]


def byte_order_mark_error(file: str) -> InvalidInventory:
    message = "Ansible misreads an INI file with a byte-order mark; save it without one"
    return InvalidInventory([Problem(message, location=Location(short_path(file), 1))])


def _declares_a_host(variable: str) -> bool:
    """A misspelt variable counts, so that it is reported."""
    if not is_ours(variable):
        return False
    return table_for_variable(variable) in ("hostctl_gpus", "hostctl_services") or not is_known_variable(variable)


def address_only(name: str, templar: Templar) -> Connection:
    """Return a connection with only the host's address, which is enough where Ansible makes the connections."""
    variables = templar.available_variables
    address = variables.get("ansible_host", variables.get("ansible_ssh_host", name))
    return Connection(address=str(templar.template(address)))


def read_fleet(
    names: Iterable[str],
    hostvars: Any,
    loader: Any,
    sources: Iterable[str],
    *,
    with_secrets: bool,
    read_connection: ConnectionReader = address_only,
) -> Fleet:
    """Return these hosts as a fleet, or raise InvalidInventory with every problem at once."""
    readings = [_read_host(name, hostvars, loader, with_secrets, read_connection) for name in names]
    misread = [problem for reading in readings for problem in reading.misread]
    invalid = [problem for reading in readings for problem in reading.invalid]
    wikis = {reading.host.name: reading.wiki for reading in readings if reading.wiki}
    if len(set(wikis.values())) > 1:
        where = ", ".join(f"{folder} for {name}" for name, folder in wikis.items())
        misread.append(Problem(f"the fleet has one wiki, and this gives {where}; set one full path", "hostctl_wiki"))
    zones = sorted({reading.host.settings.timezone for reading in readings if reading.host.settings.timezone})
    if len(zones) > 1:
        message = f"the fleet has one wiki, and this gives it {' and '.join(zones)}; set one, in group_vars/all.yml"
        misread.append(Problem(message, "hostctl_timezone"))
    misread += _yaml_traps(readings, loader)

    fleet = Fleet(
        hosts={reading.host.name: reading.host for reading in readings},
        wiki=next(iter(wikis.values()), None),
        timezone=zones[0] if zones else "UTC",
        sources=tuple(map(str, sources)),
    )
    problems = _first_causes(misread, invalid) + fleet_problems(fleet, whole=not invalid)
    if problems:
        raise InvalidInventory(_name_affected_hosts(problems, readings))
    return fleet


def _read_host(
    name: str, hostvars: Any, loader: Any, with_secrets: bool, read_connection: ConnectionReader
) -> HostReading:
    raw = hostvars.raw_get(name)
    templar = Templar(loader, {**raw, "hostvars": hostvars})
    variables = HostVariables(name, templar, with_secrets)
    variables.read(raw)
    misread = []
    try:
        connection = read_connection(name, templar)
    except (AnsibleError, ValueError) as error:
        connection = Connection(address=name)
        cause = f"one {VAULT_HINT}" if isinstance(error, AnsibleError) and is_vault_error(error) else error
        misread.append(Problem(f"its connection settings cannot be read: {cause}", host=name))
    misread += variables.problems

    builder = HostBuilder(name, variables.values, variables.origins, engines.NAMES, engines.flag_name)
    project = _project_folder(raw.get("inventory_dir"))
    host = replace(with_picked_ports(builder.build(connection)), templates=project / "templates")
    try:
        wiki = project / Path(host.settings.wiki).expanduser()
    except RuntimeError:
        wiki = None
        message = "starts with the home of a user that this machine does not have; write ~/ for your own"
        misread.append(Problem(message, "hostctl_wiki", variables.origins.get(("hostctl_wiki",)), name))
    return HostReading(host, variables, wiki, misread, builder.problems)


def _yaml_traps(readings: list[HostReading], loader: Any) -> list[Problem]:
    """Look through the text of every file that gave a value to hostctl."""
    borrowed = {}
    default_keys: dict[str, set[str]] = defaultdict(set)  # By file, those of the hosts that read it.
    for reading in readings:
        borrowed.update(reading.variables.borrowed)
        for file in {location.file for location in reading.variables.origins.values()}:
            default_keys[file].update(path[0] for path in reading.host.default_settings)
    files = default_keys.keys() | {location.file for location, _ in borrowed}
    problems = []
    for file in sorted(files):
        problems += traps_in(file, read_text(str(Path(file).absolute()), loader), borrowed, default_keys[file])
    return problems


def _first_causes(misread: list[Problem], invalid: list[Problem]) -> list[Problem]:
    """Keep one problem for each place.

    A value that was misread is often invalid too, and the misreading is the cause. But under a misspelt key, it is the
    key that counts.
    """
    misread_places = {problem.place for problem in misread}
    # The flags of args are judged together, so its problem has the path of their parent.
    misread_places |= {replace(problem, subject=problem.subject.rpartition(".")[0]).place for problem in misread}
    misspelt_places = {problem.place for problem in invalid if problem.message.startswith(UNKNOWN_KEY)}
    kept = [problem for problem in misread if problem.place not in misspelt_places]
    kept += [problem for problem in invalid if problem.place in misspelt_places or problem.place not in misread_places]
    return kept


def _name_affected_hosts(problems: list[Problem], readings: list[HostReading]) -> Iterator[Problem]:
    """Where a line is wrong for only some of the hosts that read it, say for which."""
    lines_read = {reading.host.name: set(reading.variables.origins.values()) for reading in readings}
    affected: dict[object, set[str]] = defaultdict(set)
    for problem in problems:
        if problem.host:
            affected[problem.place, problem.message].add(problem.host)
    for problem in problems:
        hosts = affected[problem.place, problem.message]
        is_right_elsewhere = any(problem.location in lines_read[name] for name in lines_read.keys() - hosts)
        if hosts and is_right_elsewhere:
            yield replace(problem, message=f"on {', '.join(sorted(hosts))}, {problem.message}")
        else:
            yield problem


def _project_folder(inventory_dir: str | None) -> Path:
    """Return the folder that the wiki and the user's templates are found from."""
    folder = Path(inventory_dir or ".").absolute()
    return folder.parent if folder.name == "inventory" else folder
