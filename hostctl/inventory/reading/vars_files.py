"""Finds the files that Ansible cannot read or would pass over. Its own errors name neither file nor line."""

import re
from collections.abc import Iterable, Iterator, Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any

import yaml
from ansible import constants
from ansible.errors import AnsibleError

from hostctl.inventory.model.problems import InvalidInventory, Problem
from hostctl.inventory.model.values import PREFIX, Location
from hostctl.inventory.reading.misnamed_files import misnamed_files
from hostctl.inventory.reading.origins import VAULT_HINT, find_location, is_vault_error
from hostctl.inventory.reading.paths import short_path

GROUP = "gpu_hosts"
LARGEST_FILE_MIB = 4
MOST_VALUES = 200_000
DEEPEST = 32
TOO_LARGE = f"expands past {MOST_VALUES:,} values or {DEEPEST} levels; look for a loop, or flatten it"
LOADER = getattr(yaml, "CSafeLoader", yaml.SafeLoader)


def check_vars_files(sources: Iterable[str], groups: Mapping[str, Iterable[str]], loader: Any) -> None:
    """Raise InvalidInventory with what is wrong with each file of group_vars and host_vars that the fleet reads."""
    hosts = set(groups[GROUP if GROUP in groups else "all"])
    their_groups = [name for name, members in groups.items() if not hosts.isdisjoint(members)]
    paths = [Path(source) for source in sources if "," not in source]
    roots = {(path if path.is_dir() else path.parent).resolve() for path in paths}
    problems: list[Problem] = []
    for root in roots:
        for host in hosts:
            problems += _owner_problems(root / "host_vars", str(host), loader)
        for group in their_groups:
            problems += _owner_problems(root / "group_vars", str(group), loader)
        problems += misnamed_files(root / "host_vars", map(str, hosts), groups["all"])
        problems += misnamed_files(root / "group_vars", map(str, their_groups), groups)
    if problems:
        raise InvalidInventory(problems)


def read_text(file: str, loader: Any) -> str:
    """Return a file's text, decrypted if need be, as a plain string without Ansible's tags."""
    return str.__str__(loader.get_text_file_contents(file))


def load_file(file: str, loader: Any) -> Any:
    """Return a YAML file's data, which the loader also keeps for Ansible. It raises InvalidInventory."""
    text = ""
    try:
        if Path(file).stat().st_size > LARGEST_FILE_MIB * 2**20:
            raise _invalid(f"is larger than {LARGEST_FILE_MIB} MiB; split it", file)
        text = read_text(file, loader)
        if stray := re.search("[\0\udc80-\udcff]", text):
            raise _invalid("is not UTF-8 text; save it as UTF-8", file, _line_number(stray))
        if line := _line_past_limits(text):
            raise _invalid(TOO_LARGE, file, line)
        return loader.load_from_file(file, cache="all", unsafe=True, trusted_as_template=True)
    except AnsibleError as error:
        raise _explain_load_error(error, file, text) from None


def _explain_load_error(error: AnsibleError, file: str, text: str) -> InvalidInventory:
    if is_vault_error(error):
        return _invalid(VAULT_HINT, file)
    # Text that is pasted from a web page has these, and YAML takes them for letters.
    if stray := re.search(r"^ *([\w.-]+:)?\xa0", text, re.MULTILINE):
        return _invalid("has a no-break space; type a plain one", file, _line_number(stray))
    location = find_location(error.obj)
    line = location.line if location else None
    message = str(error)
    # A bracket or quote that is left open is noticed only on a later line.
    opened = getattr(error.__cause__, "context_mark", None)
    if opened and opened.line + 1 != line:
        message += f" It starts on line {opened.line + 1}."
    return _invalid(message, file, line)


def _owner_problems(folder: Path, name: str, loader: Any) -> Iterator[Problem]:
    """Yield the problems of the vars files of one host or group."""
    first_set_at: dict[str, Location] = {}
    for file in loader.find_vars_files(str(folder), name):
        try:
            variables = load_file(file, loader) or {}
        except InvalidInventory as error:
            yield from error.problems
            continue
        if not isinstance(variables, dict):
            yield Problem("expected lines like `name: value`", location=find_location(variables) or _at(file))
            continue
        for variable in variables:
            if not str(variable).startswith(PREFIX):
                continue
            where = find_location(variable) or _at(file)
            first = first_set_at.setdefault(variable, where)
            if first != where and constants.DEFAULT_HASH_BEHAVIOUR == "replace":
                advice = "keep one, or give this table a suffix, like hostctl_services_more"
                yield Problem(f"is also set at {first}, which Ansible would drop; {advice}", variable, where)
    yield from _passed_over_files(folder, name)


def _passed_over_files(folder: Path, name: str) -> Iterator[Problem]:
    """Of NAME, NAME.yml and their like, Ansible reads only the first that exists."""
    spellings = [folder / f"{name}{extension}" for extension in ("", *constants.YAML_FILENAME_EXTENSIONS)]
    present = [path for path in spellings if path.exists()]
    for path in present[1:]:
        if path.is_file() and PREFIX.encode() in path.read_bytes():
            read = short_path(str(present[0]))
            yield Problem(f"Ansible reads {read} and passes over this file; move it into that", location=_at(str(path)))


def _line_past_limits(text: str) -> int | None:
    """Return the line where the text gets too large or too deep, or None.

    It counts what aliases would expand to without building anything, since YAML's loader has no limits of its own.
    """
    count = 0
    sizes = {}  # How many values each anchor stands for.
    opened = []  # The anchor of each list or mapping that has not ended yet, and the count at its start.
    with suppress(yaml.YAMLError):
        for event in yaml.parse(text, Loader=LOADER):
            if isinstance(event, yaml.CollectionStartEvent):
                opened.append((event.anchor, count))
                sizes[event.anchor] = MOST_VALUES  # An alias inside its own anchor has no end.
            elif isinstance(event, yaml.CollectionEndEvent):
                anchor, before = opened.pop()
                sizes[anchor] = count - before
            if isinstance(event, yaml.AliasEvent):
                count += sizes.get(event.anchor, 1)
            else:
                count += 1
            if event.start_mark and (count > MOST_VALUES or len(opened) > DEEPEST):
                return int(event.start_mark.line) + 1
    return None


def _line_number(match: re.Match[str]) -> int:
    return match.string.count("\n", 0, match.start()) + 1


def _at(file: str, line: int | None = None) -> Location:
    return Location(short_path(file), line)


def _invalid(message: str, file: str, line: int | None = None) -> InvalidInventory:
    return InvalidInventory([Problem(message, location=_at(file, line))])
