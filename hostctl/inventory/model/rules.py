"""Rules that span several keys of an entry. Each yields the key at fault and what to do about it."""

import re
from collections.abc import Iterator, Mapping
from typing import Any

from hostctl.agent.redact import SURE_NAME, credentials_in
from hostctl.inventory.model.fleet import Gpu

Faults = Iterator[tuple[str, str]]

UNIT_NAME = re.compile(r"[A-Za-z0-9_][A-Za-z0-9_.:-]*(@[A-Za-z0-9_.:-]+)?")
UNIT_SUFFIX = re.compile(r"\.(service|socket|target|timer|mount|scope|slice|path|device|swap|automount)$")
PLAIN_NAME = re.compile(r"\w[\w.+-]*")
LONGEST_NAME = 128
RESERVED_UNITS = ("hostctl-change", "hostctl-recover")
DEVICE_VARIABLES = ("CUDA_VISIBLE_DEVICES", "ROCR_VISIBLE_DEVICES", "HIP_VISIBLE_DEVICES")
SOURCES = ("path", "pip", "git", "image")
RUNTIME_KEY_NEEDS = {"ref": "git", "cmake_args": "git", "pip_args": "pip", "container_engine": "image"}
# A password, or a token in the user's place.
SECRET_IN_URL = re.compile(r"://([^/\s@:]*:[^/\s]+|[^/\s@:]{32,})@")


def runtime_faults(name: str, entry: Mapping[str, Any]) -> Faults:
    yield from _name_faults(name)
    yield from _exactly_one(entry, SOURCES)
    yield from _only_with(entry, RUNTIME_KEY_NEEDS)
    yield from _environment_faults(entry)
    if "program" in entry and not {"pip", "git"} & entry.keys():
        yield "program", "has no effect without pip or git; remove it"
    if "git" in entry and "ref" not in entry:
        yield "git", "needs ref, the tag or commit to build"
    for key in ("git", "pip", "pip_args"):
        if SECRET_IN_URL.search(str(entry.get(key))):
            yield key, "has a password or token in a URL, which `ps` would show; put it in /root/.netrc on the host"


def model_faults(name: str, entry: Mapping[str, Any]) -> Faults:
    yield from _name_faults(name)
    yield from _exactly_one(entry, ("path", "hf"))
    yield from _only_with(entry, {"file": "hf", "revision": "hf"})
    if "sha256" in entry and "hf" in entry and "file" not in entry:
        yield "sha256", "is the checksum of one file; add file, or use checksums for a whole repository"
    if re.search(r"-(?!00001)\d{5}-of-\d{5}\.gguf$", str(entry.get("file"))):
        yield "file", "is a later part of a split GGUF; name the first, and the rest come with it"


def gpu_faults(name: str, entry: Mapping[str, Any]) -> Faults:
    yield from _name_faults(name)
    prefix = {"nvidia": "sm_", "amd": "gfx"}.get(str(entry.get("vendor")).lower())
    if prefix and re.match("sm_|gfx", arch := str(entry.get("arch")).lower()) and not arch.startswith(prefix):
        yield "arch", f"{arch} is another vendor's; this one's start with {prefix}"


def service_faults(name: str, entry: Mapping[str, Any]) -> Faults:
    if not UNIT_NAME.fullmatch(name) or len(name) > LONGEST_NAME:
        yield "", f"is no valid unit name; use up to {LONGEST_NAME} letters, digits, and - _ . or :"
    elif suffix := UNIT_SUFFIX.search(name):
        yield "", f"hostctl adds .service itself; leave out {suffix[0]}"
    elif name in RESERVED_UNITS:
        yield "", "is the name of a unit of hostctl's own; choose another"
    # As pydantic reads it, since INI and templates give text.
    managed = str(entry.get("managed", True)).lower() in ("true", "yes", "on", "1", "1.0", "t", "y")
    if "runtime" not in entry and managed and str(entry.get("state")).strip().lower() != "retired":
        yield "", "needs a runtime, or managed: false if its unit is hand-written"
    if isinstance(gpus := entry.get("gpus"), list) and len(set(map(str, gpus))) < len(gpus):
        yield "gpus", "names a GPU twice; name each once"
    yield from _only_with(entry, {"health": "port"})
    yield from _environment_faults(entry)


def identity_faults(gpu: Gpu, gpus: Mapping[str, Gpu]) -> Faults:
    others = [other for other in gpus.values() if other.name != gpu.name]
    if not (gpu.pci or gpu.uuid) and any(other.vendor == gpu.vendor for other in others):
        yield "", f"needs pci or uuid, since this host has several {gpu.vendor} cards; hostctl status shows them"
    for key in ("pci", "uuid"):
        for other in others:
            if getattr(gpu, key) and getattr(gpu, key) == getattr(other, key) and other.name < gpu.name:
                yield key, f"is the same as that of {other.name}; declare each card once"


def _name_faults(name: str) -> Faults:
    if not PLAIN_NAME.fullmatch(name) or len(name) > LONGEST_NAME:
        yield "", f"is no valid name; use up to {LONGEST_NAME} letters, digits, and - _ . or +"


def _exactly_one(entry: Mapping[str, Any], keys: tuple[str, ...]) -> Faults:
    if len(given := [key for key in keys if key in entry]) != 1:
        yield "", f"needs exactly one of {', '.join(keys)}" + (f", and has {' and '.join(given)}" if given else "")


def _only_with(entry: Mapping[str, Any], needs: Mapping[str, str]) -> Faults:
    for key, needed in needs.items():
        if key in entry and needed not in entry:
            yield key, f"has no effect without {needed}; add that, or remove this"


def _environment_faults(entry: Mapping[str, Any]) -> Faults:
    for variable in DEVICE_VARIABLES:
        if isinstance(entry.get("env"), dict) and variable in entry["env"]:
            yield "env", f"hostctl sets {variable} at each start; name the cards in the service's gpus instead"
    for name, value in entry["env"].items() if isinstance(entry.get("env"), dict) else ():
        if not SURE_NAME.search(str(name)) and credentials_in(f"{name}={value}"):  # Those are refused by name alone.
            yield "env", f"{name} seems to hold a secret, and any user can read a unit's env; move it to secret_env"
    if credentials_in(str(entry.get("unit"))):
        yield "unit", "seems to hold a secret, and any user can read a unit; move it to secret_env"
