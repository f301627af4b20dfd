"""Keeps the last fleet read, for as long as every file that it came from is the same. It holds no secret.

A hit imports neither Ansible nor pydantic, which is most of what makes `status` quick.
"""

import hashlib
import importlib.util
import os
import pickle
import re
import sys
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

import hostctl
from hostctl.folders import cache_folder
from hostctl.inventory.model.fleet import Fleet
from hostctl.inventory.reading.options import InventoryOptions
from hostctl.inventory.reading.search import default_inventory

VERSION = 2
CONFIGS = ("ansible.cfg", "~/.ansible.cfg", "/etc/ansible/ansible.cfg")
SYSTEM_INVENTORY = Path("/etc/ansible/hosts")
# Scripts, inventory plugins and these template functions can give another answer from the same bytes.
DYNAMIC = re.compile(
    rb"""\A#!|\A\x7fELF|(^|\{|\A\xef\xbb\xbf)\s*["']?plugin["']?\s*:|\b(lookup|query|q|now)\s*\("""
    rb"|\|\s*(ansible\.builtin\.)?(random|shuffle|strftime|expanduser|expandvars|realpath|fileglob)\b"
    rb"|\{[{%][^}\n]*\bis\s+(not\s+)?(ansible\.builtin\.)?(is_)?(exists|file|dir|directory|link|mount)\b",
    re.M,
)
TEMPLATE_OR_VAULT = re.compile(rb"\{[{%#]|\$ANSIBLE_VAULT")


def recall(options: InventoryOptions, *, complete: bool = False) -> Fleet | None:
    """Return the fleet that was kept, if its files are the same. With `complete`, only one that was kept as such."""
    try:
        with _cache_file(options).open("rb") as stream:
            sources, stamp, is_complete = pickle.load(stream)
            if (complete and not is_complete) or stamp != fingerprint(sources):
                return None
            fleet: Fleet = pickle.load(stream)
    except Exception:  # A damaged pickle can raise anything.
        return None
    return fleet


def remember(options: InventoryOptions, stamp: str, fleet: Fleet, *, complete: bool = False) -> None:
    """Keep a fleet. It is `complete` if a fresh read with the secrets is certain to give the same."""
    # These are slow to import, and a hit does not need them.
    import tempfile

    from hostctl.check.rules.secrets import has_literal_secret

    file = _cache_file(options)
    with suppress(OSError):
        if any(map(has_literal_secret, fleet.services())):
            file.unlink(missing_ok=True)
            return
        file.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
        with tempfile.NamedTemporaryFile(dir=file.parent, delete=False) as stream:
            stream.write(pickle.dumps((fleet.sources, stamp, complete)) + pickle.dumps(fleet))
        Path(stream.name).replace(file)


def fingerprint(sources: tuple[str, ...]) -> str | None:
    """Return a hash of all that decides the fleet, or None if files alone do not decide it."""
    code_times = [(str(file), file.stat().st_mtime_ns) for file in _code_files()]
    digest = hashlib.sha256(repr(code_times).encode())
    digest.update(repr([source for source in (SYSTEM_INVENTORY, default_inventory()) if source.exists()]).encode())
    for file in _input_files(sources):
        try:
            content = file.read_bytes()
        except OSError:
            return None
        if DYNAMIC.search(content):
            return None
        if file.suffix == ".cfg":
            content = os.path.expandvars(content)
        digest.update(os.fsencode(file) + hashlib.sha256(content).digest())
    return digest.hexdigest()


def is_literal(sources: tuple[str, ...]) -> bool:
    """Return whether every value is written out in the files, so that none can depend on anything else."""
    try:
        contents = [file.read_bytes() for file in _input_files(sources)]
    except OSError:
        return False
    return not any(TEMPLATE_OR_VAULT.search(content) or DYNAMIC.search(content) for content in contents)


def _cache_file(options: InventoryOptions) -> Path:
    settings = sorted((name, value) for name, value in os.environ.items() if name.startswith("ANSIBLE_"))
    key = hashlib.sha256(repr((Path.cwd(), options.sources, settings, sys.prefix)).encode()).hexdigest()[:32]
    return cache_folder() / f"fleet-v{VERSION}-{key}.pickle"


def _code_files() -> list[Path]:
    package = Path(hostctl.__file__).parent
    ansible = importlib.util.find_spec("ansible")
    assert ansible is not None
    ours = [file for layer in ("inventory", "engines") for file in sorted((package / layer).rglob("*.py"))]
    return [*ours, Path(str(ansible.origin)).with_name("release.py")]


def _input_files(sources: tuple[str, ...]) -> Iterator[Path]:
    configs = [Path(config).expanduser() for config in CONFIGS]
    if config := os.environ.get("ANSIBLE_CONFIG"):
        configs += [Path(config).expanduser(), Path(config).expanduser() / "ansible.cfg"]
    yield from (config for config in configs if config.is_file())
    for source in map(Path, sources):
        if source.is_file():
            yield source
            yield from _visible_files(source.parent / "group_vars")
            yield from _visible_files(source.parent / "host_vars")
        else:
            yield from _visible_files(source)


def _visible_files(root: Path) -> Iterator[Path]:
    for folder, subfolders, names in os.walk(root, followlinks=True):
        subfolders[:] = sorted(name for name in subfolders if not name.startswith("."))
        yield from (Path(folder, name) for name in sorted(names) if not name.startswith("."))
