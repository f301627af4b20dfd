"""What makes an inventory invalid for its engines, so that no command will use it."""

from collections.abc import Iterator, Mapping

from hostctl.agent.redact import SECRET_FLAG
from hostctl.engines import engine_of
from hostctl.engines.api_keys import invalid_api_keys
from hostctl.engines.base import InvalidKey
from hostctl.engines.containers import invalid_container_keys
from hostctl.engines.launch import secret_variables
from hostctl.engines.pipelines import ranks_of
from hostctl.inventory.model.fleet import RETIRED, Fleet, Service
from hostctl.inventory.model.problems import Problem
from hostctl.inventory.model.values import secret_references


def fleet_problems(fleet: Fleet, *, whole: bool = True) -> list[Problem]:
    """Return every problem of every service.

    Pipelines are judged only if the fleet is `whole`, since a missing rank may be an entry with errors of its own.
    """
    problems = []
    for service in fleet.services():
        for key, message in _invalid_keys(fleet, service, whole=whole):
            subject = f"{service.name}.{key.partition('.')[0]}" if key else service.name
            problems.append(Problem(message, subject, service.where(key), service.host))
    return problems


def _invalid_keys(fleet: Fleet, service: Service, *, whole: bool) -> Iterator[InvalidKey]:
    if service.health and service.port is None and service.state != RETIRED:
        yield InvalidKey("health", "has no effect without port; add that, or remove this")
    if not service.managed:
        yield from _secret_flags(service)
        return
    if service.state == RETIRED:
        return
    engine = engine_of(service)
    yield from engine.invalid_keys(service)
    yield from invalid_container_keys(service)
    yield from _flags_that_hostctl_decides(service)
    yield from _repeated_flags(service)
    yield from _undefined_secrets(fleet, service)
    if engine.serves_a_model and len({gpu.vendor for gpu in service.gpus}) > 1:
        yield InvalidKey("gpus", "mixes vendors, and an engine is built for one; choose cards of one vendor")
    yield from invalid_api_keys(service)
    if whole:
        yield from _invalid_pipeline_keys(fleet, service)


def _secret_flags(service: Service) -> Iterator[InvalidKey]:
    for flag in engine_of(service).user_flags(service):
        if SECRET_FLAG.fullmatch(flag.spelling):
            message = f"{flag.spelling} holds a secret, which would be shown; remove it, and set api_key if need be"
            yield InvalidKey("args", message)


def _undefined_secrets(fleet: Fleet, service: Service) -> Iterator[InvalidKey]:
    for name in secret_references(service.args):
        if name not in secret_variables(fleet, service):
            # The name is not repeated, since the secret itself may have been written in its place.
            message = "a {secret: NAME} names no variable of its secret_env; put the value there, under that name"
            yield InvalidKey("args", message)
            return


def _flags_that_hostctl_decides(service: Service) -> Iterator[InvalidKey]:
    engine = engine_of(service)
    written = dict(engine.written_flags)
    if service.pipeline:
        written |= dict.fromkeys(engine.pipeline_flags, "pipeline")
    for flag in engine.user_flags(service):
        if flag.name in written:
            message = f"hostctl writes {flag.spelling} itself; {_use_instead(written[flag.name])}"
            yield InvalidKey(_key_for_flag(service, flag.name), message)
        elif flag.name == "revision" and engine.serves_a_model and service.model and service.model.hf:
            message = f"hostctl downloads the model, so {flag.spelling} would do nothing; give the model a revision"
            yield InvalidKey(_key_for_flag(service, flag.name), message)


def _key_for_flag(service: Service, name: str) -> str:
    """Return the key by which the service finds a flag's line, which may be in what it inherits."""
    if isinstance(service.args, Mapping):
        for key in service.args:
            if engine_of(service).flags.usual_name(key) == name:
                return f"args.{key}"
    return "args"


def _use_instead(key: str) -> str:
    return f"set the key {key} instead" if key else "remove it"


def _repeated_flags(service: Service) -> Iterator[InvalidKey]:
    if not isinstance(service.args, Mapping):
        return
    rules = engine_of(service).flags
    first_spellings: dict[str, str] = {}
    for key in service.args:
        first = first_spellings.setdefault(rules.usual_name(key), key)
        if first != key:
            message = f"{first} and {key} are the same flag; write {first} in place of {key}, or keep only one"
            yield InvalidKey("args", message)


def _invalid_pipeline_keys(fleet: Fleet, service: Service) -> Iterator[InvalidKey]:
    ranks = ranks_of(fleet, service)
    if service.pipeline is None or ranks is None:
        return
    name = service.pipeline.name
    others = [rank for rank in ranks.members if rank.service.label != service.label]
    twins = [rank for rank in others if rank.number == ranks.own.number]
    if not others:
        message = f"no other service is in the pipeline {name}; add its other ranks, or remove this key"
        yield InvalidKey("pipeline", message)
    elif twins:
        message = f"{twins[0].service.label} is also rank {ranks.own.number} of {name}; number them 0, 1 and so on"
        yield InvalidKey("pipeline", message)
    elif ranks.own.number >= len(ranks.members):
        message = f"{name} has {len(ranks.members)} members; number them from 0, the head, with no gap"
        yield InvalidKey("pipeline", message)
    head = ranks.head.service
    if head.runtime and service.runtime and head.runtime.engine != service.runtime.engine:
        message = f"is {service.runtime.engine}, and the head of {name} is {head.runtime.engine}; use one engine"
        yield InvalidKey("runtime", message)
    if service.container and service.container.network not in (None, "host"):
        yield InvalidKey("container", "the ranks of a pipeline need the host's network; remove network")
