"""What runs beside what hostctl would run, argument by argument. Pure."""

import shlex
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace

from hostctl.agent.redact import MASK
from hostctl.engines import engine_named, engine_of
from hostctl.engines.launch import engine_arguments, engine_environment, launch_of, secrets_of
from hostctl.inventory.model.fleet import Fleet, Service
from hostctl.onboard.entries.arguments import flag_and_values, grouped, take_written
from hostctl.onboard.parsers import secrets as secrecy
from hostctl.onboard.parsers.argv import is_flag, positional_model
from hostctl.onboard.parsers.container import parse_run
from hostctl.onboard.parsers.imported import ImportContext, ImportedService, SourceCommand, SourceContainer

SAME, REMOVED, ADDED = " ", "-", "+"
Item = tuple[object, str]  # what it means, and how it is shown


@dataclass(frozen=True)
class Line:
    section: str
    sign: str
    text: str


def is_stale(stated: ImportedService, running: ImportedService | None) -> bool:
    """Whether the unit was edited after its process started. A wrapper may have taken the device flag."""
    if running is None or stated.args is None or stated.engine != running.engine:
        return False
    rules = engine_named(stated.engine).flags
    return len({tuple(take_written(each.args or (), rules, {"device": ""})[1]) for each in (stated, running)}) > 1


def difference(found: ImportedService, fleet: Fleet, service: Service) -> list[Line]:
    secrets, launch = secrecy.secrets_in(found), launch_of(fleet, service)
    words = engine_arguments(fleet, service) if service.runtime and service.runtime.pass_args else []
    run = parse_run(SourceCommand(tuple(launch.argv)), ImportContext()) if launch.container else None
    image = [service.runtime.image] if service.runtime and service.runtime.image else []
    program = launch.argv[: len(engine_of(service).command(service, launch.argv[0]))]
    if service.model is None:
        # A command's arguments begin with those words of its program that follow the first.
        moved = next(
            (found.program[at:] for at in (1, 2) if [*found.program[at:]] == words[: len(found.program[at:])]), ()
        )
        found = replace(
            found, program=found.program[: len(found.program) - len(moved)], args=(*moved, *(found.args or ()))
        )
    env = (launch.env if run is None else engine_environment(fleet, service)) | dict.fromkeys(
        secrets_of(fleet, service), MASK
    )
    users = [value for section, key, value in found.directives if (section, key) == ("Service", "User")]
    cards = _whole([gpu.name for gpu in service.gpus] or ["none"], secrets)
    sections = {
        "program": (
            _whole([found.container.image] if found.container else [*found.wrapper, *found.program], secrets),
            _whole(image or program, secrets),
        ),
        "arguments": (_arguments(found, secrets), _arguments(replace(found, args=tuple(words)), secrets)),
        "gpus": (cards, cards),
        "container": (_options(found.container, secrets), _options(run.container if run else None, secrets)),
        "environment": (_variables(found.env, secrets), _variables(env, secrets)),
        "user": (_whole(users[-1:], secrets), _whole([launch.user], secrets)),
        "directives": (
            _directives([*found.directives, *_folder(found)], secrets),
            _directives(_flattened(service), secrets),
        ),
    }
    return [Line(section, *line) for section, sides in sections.items() for line in _compared(*sides)]


def _compared(before: Sequence[Item], after: Sequence[Item]) -> Iterator[tuple[str, str]]:
    old, new = dict(before), dict(after)
    yield from ((SAME if meaning in new else REMOVED, text) for meaning, text in old.items())
    yield from ((ADDED, text) for meaning, text in new.items() if meaning not in old)


def _shown(words: Sequence[str], secrets: set[str]) -> str:
    return shlex.join(secrecy.masked_words(words, secrets)).replace(f"'{MASK}'", MASK)


def _whole(words: Sequence[str], secrets: set[str]) -> list[Item]:
    return [(tuple(words), _shown(words, secrets))] if words else []


def _arguments(found: ImportedService, secrets: set[str]) -> list[Item]:
    """Two spellings of one flag are the same argument."""
    rules, words = engine_named(found.engine).flags, list(found.args or ())
    items: list[Item] = []
    if (at := positional_model(found)) is not None:
        model = words.pop(at)
        items.append((("model", model), _shown([model], secrets)))
    for group in grouped(words):
        flag, values = flag_and_values(group)
        items.append(((rules.usual_name(flag), *values) if is_flag(flag) else tuple(group), _shown(group, secrets)))
    return items


def _options(container: SourceContainer | None, secrets: set[str]) -> list[Item]:
    options = container.options if container else ()
    return [(each, _shown([f"--{each[0]}", *filter(None, each[1:])], secrets)) for each in options]


def _variables(env: Mapping[str, str], secrets: set[str]) -> list[Item]:
    shown = [f"{name}={secrecy.masked_variable(name, value, secrets)}" for name, value in env.items()]
    return [(text, text) for text in shown]


def _folder(found: ImportedService) -> list[tuple[str, str, str]]:
    return [("Service", "WorkingDirectory", found.cwd.replace("%", "%%"))] if found.cwd else []


def _flattened(service: Service) -> list[tuple[str, str, str]]:
    return [
        (part, key, value) for part, keys in service.unit.items() for key, values in keys.items() for value in values
    ]


def _directives(directives: Sequence[tuple[str, str, str]], secrets: set[str]) -> list[Item]:
    shown = [secrecy.masked_words([f"{key}={value}"], secrets)[0] for _, key, value in directives]
    return [(text, text) for text in shown if not text.startswith(("User=", "WantedBy=multi-user."))]
