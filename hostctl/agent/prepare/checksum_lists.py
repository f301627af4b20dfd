"""Reading a list of checksums like SHA256SUMS, in GNU's format or in BSD's."""

import posixpath
import re
from collections import Counter
from collections.abc import Mapping
from pathlib import Path

from hostctl.agent.errors import AgentError

LONGEST_LIST_MIB = 4
_GNU = re.compile(r"(?P<digest>[0-9a-fA-F]{64})(?:[ \t]+\*?(?P<name>.+))?")
_BSD = re.compile(r"SHA2?-?256 ?\((?P<name>.+)\) ?= (?P<digest>[0-9a-fA-F]{64})")
_NO_NAME = ""


def read_checksum_list(path: Path) -> dict[str, str]:
    """Return each listed file's checksum by its name, or raise AgentError."""
    limit = LONGEST_LIST_MIB * 2**20
    with path.open("rb") as stream:
        content = stream.read(limit + 1)
    if len(content) > limit:
        raise AgentError(f"{path} is over the limit of {LONGEST_LIST_MIB} MiB for a list of checksums.")
    try:
        return parse_checksum_list(content.decode("utf-8-sig"))
    except UnicodeDecodeError:
        raise AgentError(f"{path} is not UTF-8 text. Save it as UTF-8.") from None
    except ValueError as error:
        raise AgentError(f"{path}: {error}. Write it with sha256sum.") from None


def parse_checksum_list(text: str) -> dict[str, str]:
    """Return the checksums by name, or raise ValueError. One that stands alone, as in a .sha256 file, has no name."""
    listed: dict[str, str] = {}
    for number, line in enumerate(map(str.strip, text.splitlines()), 1):
        if not line or line.startswith("#"):
            continue
        found = _GNU.fullmatch(line) or _BSD.fullmatch(line)
        if found is None:
            raise ValueError(f"line {number} is not a SHA-256 checksum and a file's name")
        name = posixpath.normpath(found["name"].replace("\\", "/")) if found["name"] else _NO_NAME
        digest = found["digest"].lower()
        if name in listed and listed[name] != digest:
            raise ValueError(f"line {number} gives {name or 'the file'} a second, different checksum")
        listed[name] = digest
    return listed


def match_names(listed: Mapping[str, str], list_folder: str, names: list[str]) -> dict[str, str]:
    """Return the checksum of each of `names` that the list covers.

    A file is looked up by its path from the list's folder. Lists are often written somewhere else, with that place's
    folders in them, so a file that is not found is then looked up by its base name, where that leaves no doubt.
    """
    if set(listed) == {_NO_NAME} and len(names) == 1:
        return {names[0]: listed[_NO_NAME]}
    paths = {name: posixpath.relpath(f"/{name}", f"/{list_folder}") for name in names}
    matched = {name: listed[path] for name, path in paths.items() if path in listed}

    unclaimed: dict[str, set[str]] = {}
    for entry in listed.keys() - set(paths.values()):
        unclaimed.setdefault(posixpath.basename(entry), set()).add(listed[entry])
    files_with_base_name = Counter(posixpath.basename(name) for name in names)
    for name in names:
        base_name = posixpath.basename(name)
        candidates = unclaimed.get(base_name, set())
        if name not in matched and len(candidates) == 1 and files_with_base_name[base_name] == 1:
            matched[name] = candidates.pop()
    return matched
