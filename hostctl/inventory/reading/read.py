"""Ansible's variables become the `Fleet`. The CLI and the playbook both come through here."""

from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

from ansible.errors import AnsibleError
from ansible.template import Templar

from hostctl import engines
from hostctl.engines.rules import fleet_problems
from hostctl.inventory.model.build import UNKNOWN_KEY, HostBuilder, is_known, table_of
from hostctl.inventory.model.fleet import Connection, Fleet
from hostctl.inventory.model.problems import InvalidInventory, Problem
from hostctl.inventory.model.values import Location
from hostctl.inventory.reading.origins import VAULT_HINT, is_vault_error, short_path
from hostctl.inventory.reading.variables import HostVariables, is_ours
from hostctl.inventory.reading.vars_files import GROUP
from hostctl.inventory.reading.yaml_traps import traps_in

BYTE_ORDER_MARK = "\ufeff"


def fleet_members(hostvars: Any, groups: Mapping[str, Iterable[str]]) -> list[str]:
    for name in (name for name in hostvars if BYTE_ORDER_MARK in name):
        raise marked_ini(hostvars.raw_get(name)["inventory_file"])
    if GROUP in groups:
        return [str(name) for name in groups[GROUP]]
    return [str(name) for name in hostvars if any(map(_declares_a_host, hostvars.raw_get(name)))]


def marked_ini(file: str) -> InvalidInventory:
    message = "Ansible misreads an INI file with a byte-order mark; save it without one"
    return InvalidInventory([Problem(message, location=Location(short_path(file), 1))])


def _declares_a_host(variable: str) -> bool:
    """A misspelt variable counts, so that it is reported."""
    return is_ours(variable) and (table_of(variable) in ("hostctl_gpus", "hostctl_services") or not is_known(variable))


def address_only(name: str, templar: Templar) -> Connection:
    known = templar.available_variables
    return Connection(address=str(templar.template(known.get("ansible_host", known.get("ansible_ssh_host", name)))))


def read_fleet(
    names: Iterable[str],
    hostvars: Any,
    loader: Any,
    sources: Iterable[str],
    *,
    with_secrets: bool,
    connection_of: Callable[[str, Templar], Connection] = address_only,
) -> Fleet:
    """These hosts as a fleet. Raises InvalidInventory with every problem at once."""
    hosts, misread, invalid, readings, folders = {}, [], [], [], {}
    for name in names:
        raw = hostvars.raw_get(name)
        templar = Templar(loader, {**raw, "hostvars": hostvars})
        readings.append(variables := HostVariables(name, templar, with_secrets))
        variables.read(raw)
        try:
            connection = connection_of(name, templar)
        except (AnsibleError, ValueError) as error:
            connection = Connection(address=name)
            cause = f"one {VAULT_HINT}" if isinstance(error, AnsibleError) and is_vault_error(error) else error
            misread.append(Problem(f"its connection settings cannot be read: {cause}", host=name))
        builder = HostBuilder(name, variables.values, variables.origins, engines.NAMES, engines.flag_name)
        project = _project_folder(raw.get("inventory_dir"))
        hosts[name] = replace(builder.build(connection), templates=project / "templates")
        misread += variables.problems
        invalid += builder.problems
        try:
            folders[name] = project / Path(hosts[name].settings.wiki).expanduser()
        except RuntimeError:
            message = "starts with the home of a user that this machine does not have; write ~/ for your own"
            misread.append(Problem(message, "hostctl_wiki", variables.origins.get(("hostctl_wiki",)), name))
    if len(set(folders.values())) > 1:
        where = ", ".join(f"{folder} for {name}" for name, folder in folders.items())
        misread.append(Problem(f"the fleet has one wiki, and this gives {where}; set one full path", "hostctl_wiki"))
    fleet = Fleet(hosts=hosts, wiki=next(iter(folders.values()), None), sources=tuple(map(str, sources)))
    problems = _first_causes(misread + _traps(readings, loader), invalid) + fleet_problems(fleet, whole=not invalid)
    if problems:
        raise InvalidInventory(_with_hosts(problems, readings))
    return fleet


def _traps(readings: list[HostVariables], loader: Any) -> list[Problem]:
    borrowed = {position: path for each in readings for position, path in each.borrowed.items()}
    files = {where.file for each in readings for where in each.origins.values()} | {where.file for where, _ in borrowed}
    texts = {file: str.__str__(loader.get_text_file_contents(str(Path(file).absolute()))) for file in sorted(files)}
    return [problem for file, text in texts.items() for problem in traps_in(file, text, borrowed)]


def _first_causes(misread: list[Problem], invalid: list[Problem]) -> list[Problem]:
    """A value that was misread is invalid too, and is reported once. Under a misspelt key it is the key that counts."""
    places = {problem.place for problem in misread}
    # The flags of args are judged together, so its problem has the path of their parent.
    places |= {replace(problem, subject=problem.subject.rpartition(".")[0]).place for problem in misread}
    misspelt = {problem.place for problem in invalid if problem.message.startswith(UNKNOWN_KEY)}
    return [problem for problem in misread if problem.place not in misspelt] + [
        problem for problem in invalid if problem.place not in places - misspelt
    ]


def _with_hosts(problems: list[Problem], readings: list[HostVariables]) -> Iterator[Problem]:
    """Where a line is wrong for only some of the hosts that read it, says for which."""
    lines = {each.host: set(each.origins.values()) for each in readings}
    failing: dict[object, set[str]] = {}
    for problem in problems:
        failing.setdefault((problem.place, problem.message), set()).update([problem.host] if problem.host else [])
    for problem in problems:
        hosts = failing[problem.place, problem.message]
        if hosts and any(problem.location in lines[name] for name in lines.keys() - hosts):
            yield replace(problem, message=f"on {', '.join(sorted(hosts))}, {problem.message}")
        else:
            yield problem


def _project_folder(inventory_dir: str | None) -> Path:
    """Return the folder that the wiki and the user's templates are found from."""
    folder = Path(inventory_dir or ".").absolute()
    return folder.parent if folder.name == "inventory" else folder
