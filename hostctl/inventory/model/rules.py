"""Rules that span several keys of an entry. Each yields the key at fault and what to do about it."""

import re
from collections.abc import Iterator, Mapping
from typing import Any

from hostctl.agent.redact import SURE_NAME, credentials_in
from hostctl.inventory.model.fleet import ON_DEMAND, RETIRED, Gpu
from hostctl.inventory.model.host_settings import Gateway

Faults = Iterator[tuple[str, str]]
# It stands for the key of a fault that lies with no single key.
WHOLE_ENTRY = ""

UNIT_NAME = re.compile(r"[A-Za-z0-9_][A-Za-z0-9_.:-]*(@[A-Za-z0-9_.:-]+)?")
UNIT_SUFFIX = re.compile(r"\.(service|socket|target|timer|mount|scope|slice|path|device|swap|automount)$")
PLAIN_NAME = re.compile(r"\w[\w.+-]*")
LONGEST_NAME = 128
RESERVED_UNITS = ("hostctl-change", "hostctl-recover")
DEVICE_VARIABLES = ("CUDA_VISIBLE_DEVICES", "ROCR_VISIBLE_DEVICES", "HIP_VISIBLE_DEVICES")
RUNTIME_SOURCES = ("path", "pip", "git", "image")
RUNTIME_KEY_REQUIRES = {"ref": "git", "cmake_args": "git", "pip_args": "pip", "container_engine": "image"}
REPOSITORY_KEYS = ("file", "quant", "projector", "extra_files", "exclude", "revision", "hf_home")
# This finds a password, or a token in the user's place.
SECRET_IN_URL = re.compile(r"://([^/\s@:]*:[^/\s]+|[^/\s@:]{32,})@")
ARCH_PREFIXES = {"nvidia": "sm_", "amd": "gfx"}
# These are the spellings that pydantic takes for true, since INI files and templates give text.
TRUE_AS_TEXT = ("true", "yes", "on", "1", "1.0", "t", "y")


def runtime_faults(name: str, entry: Mapping[str, Any]) -> Faults:
    yield from _name_faults(name)
    yield from _exactly_one(entry, RUNTIME_SOURCES)
    yield from _only_with(entry, RUNTIME_KEY_REQUIRES)
    yield from environment_faults(entry)
    if "program" in entry and "pip" not in entry and "git" not in entry:
        yield "program", "has no effect without pip or git; remove it"
    if "backend" in entry and ("pip" in entry or "git" in entry):
        yield "backend", "needs path or image, since hostctl builds only for CUDA and ROCm"
    if "git" in entry and "ref" not in entry:
        yield "git", "needs ref, the tag or commit to build"
    for key in ("git", "pip", "pip_args"):
        if SECRET_IN_URL.search(str(entry.get(key))):
            yield key, "has a password or token in a URL, which `ps` would show; put it in /root/.netrc on the host"


def model_faults(name: str, entry: Mapping[str, Any]) -> Faults:
    yield from _name_faults(name)
    yield from _exactly_one(entry, ("path", "hf"))
    yield from _only_with(entry, dict.fromkeys(REPOSITORY_KEYS, "hf"))
    names_one_file = "file" in entry or "quant" in entry
    if "file" in entry and "quant" in entry:
        yield "quant", "chooses a file, and so does file; remove one of them"
    if "projector" in entry and "hf" in entry and not names_one_file:
        yield "projector", "goes with one GGUF; add file or quant, or remove this"
    if "exclude" in entry and names_one_file:
        yield "exclude", "has no effect unless the whole repository is downloaded; remove it"
    if "sha256" in entry and "hf" in entry and not names_one_file:
        yield "sha256", "is the checksum of one file; add file, or use checksums for a whole repository"
    if re.search(r"-(?!00001)\d{5}-of-\d{5}\.gguf$", str(entry.get("file"))):
        yield "file", "is a later part of a split GGUF; name the first, and the rest come with it"


def gpu_faults(name: str, entry: Mapping[str, Any]) -> Faults:
    yield from _name_faults(name)
    prefix = ARCH_PREFIXES.get(str(entry.get("vendor")).lower())
    arch = str(entry.get("arch")).lower()
    if prefix and arch.startswith(tuple(ARCH_PREFIXES.values())) and not arch.startswith(prefix):
        yield "arch", f"{arch} is another vendor's; this one's start with {prefix}"


def gateway_faults(gateway: Gateway) -> Faults:
    if not gateway.is_on_loopback and not gateway.api_keys and not gateway.open:
        yield "listen", "lets other machines use every model; add api_keys, or `open: true` if that is what you want"
    if gateway.api_keys and gateway.open:
        yield "open", "has no effect beside api_keys; remove one of them"
    for name, key in gateway.api_keys.items():
        if key.value is not None and not re.fullmatch("[!-~]+", key.value):
            yield "api_keys", f"the key of {name} cannot be sent in a header; use only ASCII, with no space"


def service_faults(name: str, entry: Mapping[str, Any]) -> Faults:
    if not UNIT_NAME.fullmatch(name) or len(name) > LONGEST_NAME:
        yield WHOLE_ENTRY, f"is no valid unit name; use up to {LONGEST_NAME} letters, digits, and - _ . or :"
    elif suffix := UNIT_SUFFIX.search(name):
        yield WHOLE_ENTRY, f"hostctl adds .service itself; leave out {suffix[0]}"
    elif name in RESERVED_UNITS:
        yield WHOLE_ENTRY, "is the name of a unit of hostctl's own; choose another"
    is_managed = str(entry.get("managed", True)).lower() in TRUE_AS_TEXT
    is_retired = str(entry.get("state")).strip().lower() == RETIRED
    if is_managed and not is_retired and "runtime" not in entry:
        yield WHOLE_ENTRY, "needs a runtime, or managed: false if its unit is hand-written"
    if "pipeline" in entry and str(entry.get("start")).strip().lower() == ON_DEMAND:
        yield "start", "a pipeline cannot be on demand, since no host can wake another's rank; remove this key"
    gpus = entry.get("gpus")
    if isinstance(gpus, list) and len(set(map(str, gpus))) < len(gpus):
        yield "gpus", "names a GPU twice; name each once"
    yield from _only_with(entry, {"draft": "model"})
    yield from environment_faults(entry)


def identity_faults(gpu: Gpu, gpus: Mapping[str, Gpu]) -> Faults:
    """Yield what would keep this card from being told apart from the host's others."""
    others = [other for other in gpus.values() if other.name != gpu.name]
    if not (gpu.pci or gpu.uuid) and any(other.vendor == gpu.vendor for other in others):
        yield (
            WHOLE_ENTRY,
            f"needs pci or uuid, since this host has several {gpu.vendor} cards; hostctl status shows them",
        )
    for key in ("pci", "uuid"):
        value = getattr(gpu, key)
        for other in others:
            # Of two cards with one value, only the later name is reported.
            if value and value == getattr(other, key) and other.name < gpu.name:
                yield key, f"is the same as that of {other.name}; declare each card once"


def _name_faults(name: str) -> Faults:
    if not PLAIN_NAME.fullmatch(name) or len(name) > LONGEST_NAME:
        yield WHOLE_ENTRY, f"is no valid name; use up to {LONGEST_NAME} letters, digits, and - _ . or +"


def _exactly_one(entry: Mapping[str, Any], keys: tuple[str, ...]) -> Faults:
    given = [key for key in keys if key in entry]
    if not given:
        yield WHOLE_ENTRY, f"needs exactly one of {', '.join(keys)}"
    elif len(given) > 1:
        yield WHOLE_ENTRY, f"needs exactly one of {', '.join(keys)}, and has {' and '.join(given)}"


def _only_with(entry: Mapping[str, Any], needs: Mapping[str, str]) -> Faults:
    for key, needed in needs.items():
        if key in entry and needed not in entry:
            yield key, f"has no effect without {needed}; add that, or remove this"


def environment_faults(entry: Mapping[str, Any]) -> Faults:
    env = entry["env"] if isinstance(entry.get("env"), dict) else {}
    for variable in DEVICE_VARIABLES:
        if variable in env:
            yield "env", f"hostctl sets {variable} at each start; name the cards in the service's gpus instead"
    for name, value in env.items():
        is_refused_by_name = SURE_NAME.search(str(name)) is not None
        if not is_refused_by_name and credentials_in(f"{name}={value}"):
            yield "env", f"{name} seems to hold a secret, and any user can read a unit's env; move it to secret_env"
    if credentials_in(str(entry.get("unit"))):
        yield "unit", "seems to hold a secret, and any user can read a unit; move it to secret_env"
