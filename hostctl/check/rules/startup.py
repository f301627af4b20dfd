"""What would keep a service from starting on its cards, or let it start and then serve badly."""

import re
from collections.abc import Iterator
from contextlib import suppress
from typing import NamedTuple

from hostctl.check.rules.findings import ERROR, WARNING, Finding, about, from_engine
from hostctl.engines import engine_of
from hostctl.engines.checks import checks_for
from hostctl.engines.parsed_flags import InvalidFlagValue, parse_flags
from hostctl.inventory.model.fleet import Fleet, Service

_TRUE = ("1", "yes", "y", "true", "t", "on")
# A service needs each of these nodes. Beside it is a pattern for the ways in which DeviceAllow= can name it.
_DEVICES = {
    "nvidia": {"/dev/nvidiactl": r"nvidiactl|char-nvidia(-frontend)?(\s|$)", "/dev/nvidia-uvm": "nvidia-uvm"},
    "amd": {"/dev/dri": "/dev/dri|char-drm"},
}
_BY_NUMBER_OR_PATTERN = r"char-\S*[*?\d]|/dev/char/"
_GPU_PATH = re.compile(r"(^|\s)[-+]*/dev(/nvidiactl|/nvidia-uvm|/kfd|/dri)?/?(:|\s|$)")


def gpu_unsupported(fleet: Fleet, service: Service) -> Iterator[Finding]:
    """Report the first of the service's GPUs that its build or its settings cannot run on."""
    checks = checks_for(engine_of(service))
    flags = parse_flags(service)
    for gpu in service.gpus:
        if problems := list(checks.unsupported_on(service, flags, gpu)):
            yield from (from_engine(service, "gpu-unsupported", found) for found in problems)
            return


def serves_badly(fleet: Fleet, service: Service) -> Iterator[Finding]:
    # A value that cannot be read is a finding of its own.
    with suppress(InvalidFlagValue):
        for found in checks_for(engine_of(service)).poor_settings(service, parse_flags(service)):
            yield from_engine(service, "serves-badly", found)


def model_needs_file(fleet: Fleet, service: Service) -> Iterator[Finding]:
    model = service.model
    engine = engine_of(service)
    if model is None or not model.is_whole_repository or not engine.serves_a_model:
        return
    if service.runtime and not service.runtime.pass_args:
        return
    if checks_for(engine).needs_one_file(model):
        message = f"{engine.title} loads one GGUF file, and the model {model.name} is all of {model.hf}"
        yield about(service, "format-unsupported", message, "give the model a `file`, or a `quant` like Q4_K_M")


def gpu_hidden(fleet: Fleet, service: Service) -> Iterator[Finding]:
    """Report directives of the service's `unit` that keep it, or its guard, from its cards."""
    if not service.gpus:
        return
    for harm in (*_device_filters(service), *_other_restrictions(service)):
        message = f"{harm.directive} in its unit {harm.effect}"
        yield about(service, "gpu-hidden", message, f"remove {harm.directive}", harm.severity)


class _Harm(NamedTuple):
    directive: str
    effect: str
    severity: str


def _device_filters(service: Service) -> Iterator[_Harm]:
    allowed = " ".join(_values(service, "DeviceAllow"))
    denied = [node for node, pattern in _DEVICES[service.gpus[0].vendor].items() if not re.search(pattern, allowed)]
    if re.search(_BY_NUMBER_OR_PATTERN, allowed):
        denied = []
    binds_devices = "/dev" in " ".join(_values(service, "BindPaths"))
    if _last_value(service, "PrivateDevices") in _TRUE and (denied or not binds_devices):
        yield _Harm("PrivateDevices", "hides the GPU", ERROR)
    elif allowed and denied:
        yield _Harm("DeviceAllow", f"hides every device that it does not name, like {denied[0]}", ERROR)
    elif _last_value(service, "DevicePolicy") in ("closed", "strict") and denied:
        yield _Harm("DevicePolicy", "hides the GPU", ERROR)
    elif _last_value(service, "ProtectClock") in _TRUE and denied:
        yield _Harm("ProtectClock", "hides the GPU under some releases of systemd", WARNING)


def _other_restrictions(service: Service) -> Iterator[_Harm]:
    for directive in ("InaccessiblePaths", "TemporaryFileSystem"):
        if _GPU_PATH.search(" ".join(_values(service, directive))):
            yield _Harm(directive, "may hide the GPU", WARNING)
    if _last_value(service, "ProcSubset") == "pid":
        yield _Harm("ProcSubset", "hides what the GPU's libraries read in /proc", WARNING)
    if _last_value(service, "MemoryDenyWriteExecute") in _TRUE:
        yield _Harm("MemoryDenyWriteExecute", "keeps the GPU's libraries from running code that they generate", WARNING)


def _values(service: Service, directive: str) -> list[str]:
    """Return the values that are in force. An empty one resets those before it."""
    values: list[str] = []
    for value in service.unit.get("Service", {}).get(directive, ()):
        values = [*values, value] if value else []
    return values


def _last_value(service: Service, directive: str) -> str:
    values = _values(service, directive)
    return values[-1].lower() if values else ""
