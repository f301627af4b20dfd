"""What makes a fleet invalid for its engines."""

import re
from collections.abc import Iterator, Mapping

from hostctl.agent.redact import SECRET_FLAG
from hostctl.engines import engine_of
from hostctl.engines.containers import container_faults
from hostctl.engines.pipelines import pipeline_faults
from hostctl.inventory.model.fleet import RETIRED, Fleet, Service
from hostctl.inventory.model.problems import Problem


def fleet_problems(fleet: Fleet, *, whole: bool = True) -> list[Problem]:
    """Unless the fleet is `whole`, a missing rank may be an entry that has errors of its own."""
    return [
        Problem(message, ".".join(filter(None, (service.name, key))), service.where(key), service.host)
        for service in fleet.services()
        for key, message in _faults(fleet, service, whole)
    ]


def _faults(fleet: Fleet, service: Service, whole: bool) -> Iterator[tuple[str, str]]:
    if not service.managed:
        rules = engine_of(service).flags
        for flag in (flag for flag in rules.parse(rules.words(service.args)) if SECRET_FLAG.fullmatch(flag.spelling)):
            yield "args", f"{flag.spelling} holds a secret, which would be shown; remove it, and set api_key if need be"
    elif service.state != RETIRED:
        yield from _service_faults(service)
        yield from pipeline_faults(fleet, service) if whole else ()


def _service_faults(service: Service) -> Iterator[tuple[str, str]]:
    engine = engine_of(service)
    yield from engine.faults(service)
    yield from container_faults(service)
    written = {**engine.written_flags, **dict.fromkeys(engine.pipeline_flags if service.pipeline else (), "pipeline")}
    for flag in engine.flags.parse(engine.flags.words(service.args)):
        if (key := written.get(flag.name)) is not None:
            remedy = f"set the key {key} instead" if key else "remove it"
            yield "args", f"hostctl writes {flag.spelling} itself; {remedy}"
        elif flag.name == "revision" and engine.serves_a_model and service.model and service.model.hf:
            yield "args", f"hostctl downloads the model, so {flag.spelling} would do nothing; give the model a revision"
    spellings: dict[str, str] = {}
    for key in service.args if isinstance(service.args, Mapping) else ():
        if (first := spellings.setdefault(engine.flags.usual_name(key), key)) != key:
            yield "args", f"{first} and {key} are the same flag; write {first} in place of {key}, or keep only one"
    if len({gpu.vendor for gpu in service.gpus}) > 1 and engine.serves_a_model:
        yield "gpus", "mixes vendors, and an engine is built for one; choose cards of one vendor"
    if service.api_key and not re.fullmatch("[!-~]([ -~]*[!-~])?", service.api_key.value or "unread"):
        yield "api_key", "cannot be sent in an HTTP header; use one line of ASCII, with no space at either end"
