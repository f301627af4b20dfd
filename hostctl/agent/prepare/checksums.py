"""Holding files to a `sha256` or a list like SHA256SUMS. A file is read again only after it has changed."""

import hashlib
import posixpath
import re
from collections.abc import Mapping
from pathlib import Path

from hostctl.agent.errors import AgentError
from hostctl.agent.prepare import state
from hostctl.agent.prepare.progress import Job

CHUNK = 1 << 20
LONGEST_LIST = 4 << 20
_GNU = re.compile(r"(?P<digest>[0-9a-fA-F]{64})(?:[ \t]+\*?(?P<name>.+))?")
_BSD = re.compile(r"SHA2?-?256 ?\((?P<name>.+)\) ?= (?P<digest>[0-9a-fA-F]{64})")


def read_list(path: Path) -> dict[str, str]:
    with path.open("rb") as stream:
        content = stream.read(LONGEST_LIST + 1)
    if len(content) > LONGEST_LIST:
        raise AgentError(f"{path} is over the limit of {LONGEST_LIST >> 20} MiB for a list of checksums.")
    try:
        return parse(content.decode("utf-8-sig"))
    except UnicodeDecodeError:
        raise AgentError(f"{path} is not UTF-8 text. Save it as UTF-8.") from None
    except ValueError as error:
        raise AgentError(f"{path}: {error}. Write it with sha256sum.") from None


def parse(text: str) -> dict[str, str]:
    """Name -> digest. A digest that stands alone, as in a .sha256 file, has the empty name."""
    listed: dict[str, str] = {}
    for number, line in enumerate(map(str.strip, text.splitlines()), 1):
        if not line or line.startswith("#"):
            continue
        if not (found := _GNU.fullmatch(line) or _BSD.fullmatch(line)):
            raise ValueError(f"line {number} is not a SHA-256 checksum and a file's name")
        name = posixpath.normpath(found["name"].replace("\\", "/")) if found["name"] else ""
        if listed.setdefault(name, found["digest"].lower()) != found["digest"].lower():
            raise ValueError(f"line {number} gives {name or 'the file'} a second, different checksum")
    return listed


def match(listed: Mapping[str, str], folder: str, names: list[str]) -> dict[str, str]:
    """The digest of each of `names` that is listed: by its path from the list's `folder`, or else by its last part.

    Lists are often written somewhere else, with that place's folders in them.
    """
    if set(listed) == {""} and len(names) == 1:
        return {names[0]: listed[""]}
    paths = {name: posixpath.relpath(f"/{name}", f"/{folder}") for name in names}
    matched = {name: listed[path] for name, path in paths.items() if path in listed}
    spare: dict[str, set[str]] = {}
    for entry in listed.keys() - set(paths.values()):
        spare.setdefault(posixpath.basename(entry), set()).add(listed[entry])
    last_parts = [posixpath.basename(name) for name in names]
    for name, last in zip(names, last_parts, strict=True):
        if name not in matched and len(spare.get(last, ())) == 1 and last_parts.count(last) == 1:
            (matched[name],) = spare[last]
    return matched


def digest_of(job: Job, file: Path) -> str:
    before = state.stamp(file)
    known = state.recall(_record_of(file))
    if known and known["stamp"] == before:
        return str(known["sha256"])
    job.step(f"verifying {file.name}")
    digest, total = hashlib.sha256(), file.stat().st_size
    with file.open("rb") as stream:
        while chunk := stream.read(CHUNK):
            digest.update(chunk)
            job.advance(done=stream.tell(), total=total)
    if state.stamp(file) != before:
        raise AgentError(f"{file} is being written to. Run this again once it is whole.")
    remember_digest(file, digest.hexdigest())
    return digest.hexdigest()


def has_been_read(file: Path) -> bool:
    return bool(state.recall(_record_of(file)))


def remember_digest(file: Path, digest: str) -> None:
    state.remember(_record_of(file), {"stamp": state.stamp(file), "sha256": digest})


def _record_of(file: Path) -> str:
    return f"digests/{hashlib.sha256(bytes(file.resolve())).hexdigest()[:32]}"
