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
from hostctl.inventory.reading.origins import VAULT_HINT, is_vault_error, location_of, short_path

GROUP = "gpu_hosts"
LARGEST_FILE_MIB = 4
MOST_VALUES = 200_000
DEEPEST = 32
TOO_LARGE = f"expands past {MOST_VALUES:,} values or {DEEPEST} levels; look for a loop, or flatten it"
LOADER = getattr(yaml, "CSafeLoader", yaml.SafeLoader)


def check_vars_files(sources: Iterable[str], groups: Mapping[str, Iterable[str]], loader: Any) -> None:
    """Raises InvalidInventory with what is wrong with each file of group_vars and host_vars that the fleet reads."""
    hosts = set(groups[GROUP if GROUP in groups else "all"])
    owners = {"host_vars": hosts, "group_vars": {name for name in groups if not hosts.isdisjoint(groups[name])}}
    paths = [Path(source) for source in sources if "," not in source]
    roots = {(path if path.is_dir() else path.parent).resolve() for path in paths}
    found = [
        problem
        for root in roots
        for kind, names in owners.items()
        for name in names
        for problem in _owner_problems(root / kind, str(name), loader)
    ]
    if found:
        raise InvalidInventory(found)


def load_file(file: str, loader: Any) -> Any:
    """A YAML file's data, which the loader keeps for Ansible. Raises InvalidInventory."""
    text = ""
    try:
        if Path(file).stat().st_size > LARGEST_FILE_MIB * 2**20:
            raise _invalid(f"is larger than {LARGEST_FILE_MIB} MiB; split it", file)
        text = str.__str__(loader.get_text_file_contents(file))
        if stray := re.search("[\0\udc80-\udcff]", text):
            raise _invalid("is not UTF-8 text; save it as UTF-8", file, _line_of(stray))
        if line := _line_past_limits(text):
            raise _invalid(TOO_LARGE, file, line)
        return loader.load_from_file(file, cache="all", unsafe=True, trusted_as_template=True)
    except AnsibleError as error:
        if is_vault_error(error):
            raise _invalid(VAULT_HINT, file) from None
        # Text that is pasted from a web page has these, and YAML takes them for letters.
        if stray := re.search(r"^ *([\w.-]+:)?\xa0", text, re.MULTILINE):
            raise _invalid("has a no-break space; type a plain one", file, _line_of(stray)) from None
        line = where.line if (where := location_of(error.obj)) else None
        # A bracket or quote that is left open is noticed only on a later line.
        opened = getattr(error.__cause__, "context_mark", None)
        start = f" It starts on line {opened.line + 1}." if opened and opened.line + 1 != line else ""
        raise _invalid(f"{error}{start}", file, line) from None


def _owner_problems(folder: Path, name: str, loader: Any) -> Iterator[Problem]:
    files = loader.find_vars_files(str(folder), name)
    first: dict[str, Location] = {}
    for file in files:
        try:
            variables = load_file(file, loader) or {}
        except InvalidInventory as error:
            yield from error.problems
            continue
        if not isinstance(variables, dict):
            yield Problem("expected lines like `name: value`", location=location_of(variables) or _at(file))
            continue
        for variable in (key for key in variables if str(key).startswith(PREFIX)):
            where = location_of(variable) or _at(file)
            if first.setdefault(variable, where) != where and constants.DEFAULT_HASH_BEHAVIOUR == "replace":
                advice = "keep one, or give this table a suffix, like hostctl_services_more"
                yield Problem(f"is also set at {first[variable]}, which Ansible would drop; {advice}", variable, where)
    spellings = [folder / f"{name}{extension}" for extension in ("", *constants.YAML_FILENAME_EXTENSIONS)]
    present = [path for path in spellings if path.exists()]
    for path in present[1:]:
        if path.is_file() and PREFIX.encode() in path.read_bytes():
            read = short_path(str(present[0]))
            yield Problem(f"Ansible reads {read} and passes over this file; move it into that", location=_at(str(path)))


def _line_past_limits(text: str) -> int | None:
    """Counts what aliases would expand to without building anything, since YAML's loader has no limits of its own."""
    count, sizes, opened = 0, {}, []
    with suppress(yaml.YAMLError):
        for event in yaml.parse(text, Loader=LOADER):
            if isinstance(event, yaml.CollectionStartEvent):
                opened.append((event.anchor, count))
                sizes[event.anchor] = MOST_VALUES  # An alias inside its own anchor has no end.
            elif isinstance(event, yaml.CollectionEndEvent):
                anchor, before = opened.pop()
                sizes[anchor] = count - before
            count += sizes.get(event.anchor, 1) if isinstance(event, yaml.AliasEvent) else 1
            if event.start_mark and (count > MOST_VALUES or len(opened) > DEEPEST):
                return int(event.start_mark.line) + 1
    return None


def _line_of(match: re.Match[str]) -> int:
    return match.string.count("\n", 0, match.start()) + 1


def _at(file: str, line: int | None = None) -> Location:
    return Location(short_path(file), line)


def _invalid(message: str, file: str, line: int | None = None) -> InvalidInventory:
    return InvalidInventory([Problem(message, location=_at(file, line))])
