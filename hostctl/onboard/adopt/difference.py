"""What runs beside what hostctl would run, argument by argument. Pure."""

import shlex
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace

from hostctl.agent.frozen import frozen
from hostctl.agent.redact import MASK
from hostctl.engines import engine_named, engine_of
from hostctl.engines.flags import is_flag
from hostctl.engines.launch import build_launch, engine_arguments, engine_environment, secret_variables
from hostctl.inventory.model.fleet import Fleet, Service
from hostctl.onboard.entries.arguments import flag_and_values, group_by_flag, take_written
from hostctl.onboard.parsers import secrets as secrecy
from hostctl.onboard.parsers.argv import positional_model
from hostctl.onboard.parsers.container import parse_run
from hostctl.onboard.parsers.imported import Directive, ImportContext, ImportedService, SourceCommand, SourceContainer

SAME = " "
REMOVED = "-"
ADDED = "+"

_Items = dict[object, str]
"""What each item of a section means, and how it is shown. Two spellings of one thing have the same meaning."""


@frozen
class DiffLine:
    section: str
    sign: str
    """SAME, REMOVED or ADDED."""
    text: str


def is_edited_since_start(stated: ImportedService, running: ImportedService | None) -> bool:
    """Whether the unit's text gives other arguments than its process has."""
    if running is None or stated.args is None or stated.engine != running.engine:
        return False
    return _without_device_flag(stated) != _without_device_flag(running)


def _without_device_flag(service: ImportedService) -> list[str]:
    """A wrapper may take that flag for itself, so the process does not show it."""
    _, rest = take_written(service.args or (), engine_named(service.engine).flags, {"device"})
    return rest


def compare(original: ImportedService, fleet: Fleet, service: Service) -> list[DiffLine]:
    """Return every part of how a unit runs and of how hostctl would run its service, with secrets masked."""
    secrets = secrecy.secrets_in(original)
    launch = build_launch(fleet, service)
    runtime = service.runtime
    new_args = engine_arguments(fleet, service) if runtime and runtime.pass_args else []
    if service.model is None:
        original = _with_subcommand_as_argument(original, new_args)

    old_program = [original.container.image] if original.container else [*original.wrapper, *original.program]
    if runtime and runtime.image:
        new_program = [runtime.image]
    else:
        new_program = launch.argv[: len(engine_of(service).command(service, launch.argv[0]))]
    run = parse_run(SourceCommand(tuple(launch.argv)), ImportContext()) if launch.container else None
    new_env = engine_environment(fleet, service) if run else launch.env
    new_env = new_env | dict.fromkeys(secret_variables(fleet, service), MASK)
    old_users = [value for section, key, value in original.directives if (section, key) == ("Service", "User")]
    cards = _as_one_item([gpu.name for gpu in service.gpus] or ["none"], secrets)

    sections = {
        "program": (_as_one_item(old_program, secrets), _as_one_item(new_program, secrets)),
        "arguments": (_arguments(original, secrets), _arguments(replace(original, args=tuple(new_args)), secrets)),
        "gpus": (cards, cards),
        "container": (_options(original.container, secrets), _options(run.container if run else None, secrets)),
        "environment": (_variables(original.env, secrets), _variables(new_env, secrets)),
        "user": (_as_one_item(old_users[-1:], secrets), _as_one_item([launch.user], secrets)),
        "directives": (_directives(_old_directives(original), secrets), _directives(_new_directives(service), secrets)),
    }
    return [line for section, (old, new) in sections.items() for line in _compare_section(section, old, new)]


def _with_subcommand_as_argument(original: ImportedService, new_args: Sequence[str]) -> ImportedService:
    """To hostctl, the `serve` of a command such as `ollama serve` is an argument, and no part of the program."""
    for length in (1, 2):
        subcommand = original.program[length:]
        if list(subcommand) == list(new_args[: len(subcommand)]):
            return replace(original, program=original.program[:length], args=(*subcommand, *(original.args or ())))
    return original


def _compare_section(section: str, old: _Items, new: _Items) -> Iterator[DiffLine]:
    for meaning, text in old.items():
        yield DiffLine(section, SAME if meaning in new else REMOVED, text)
    for meaning, text in new.items():
        if meaning not in old:
            yield DiffLine(section, ADDED, text)


def _shown(words: Sequence[str], secrets: set[str]) -> str:
    return shlex.join(secrecy.masked_words(words, secrets)).replace(f"'{MASK}'", MASK)


def _as_one_item(words: Sequence[str], secrets: set[str]) -> _Items:
    return {tuple(words): _shown(words, secrets)} if words else {}


def _arguments(service: ImportedService, secrets: set[str]) -> _Items:
    rules = engine_named(service.engine).flags
    words = list(service.args or ())
    items: _Items = {}
    if (position := positional_model(service)) is not None:
        model = words.pop(position)
        items["model", model] = _shown([model], secrets)
    for group in group_by_flag(words):
        flag, values = flag_and_values(group)
        meaning = (rules.usual_name(flag), *values) if is_flag(flag) else tuple(group)
        items[meaning] = _shown(group, secrets)
    return items


def _options(container: SourceContainer | None, secrets: set[str]) -> _Items:
    if container is None:
        return {}
    items: _Items = {}
    for name, value in container.options:
        items[name, value] = _shown([f"--{name}", value] if value else [f"--{name}"], secrets)
    return items


def _variables(env: Mapping[str, str], secrets: set[str]) -> _Items:
    shown = [f"{name}={secrecy.masked_variable(name, value, secrets)}" for name, value in env.items()]
    return {text: text for text in shown}


def _directives(directives: Sequence[Directive], secrets: set[str]) -> _Items:
    """The user has a section of its own, and the service's state decides whether it is wanted at boot."""
    shown = [secrecy.masked_text(f"{key}={value}", secrets) for _, key, value in directives]
    return {text: text for text in shown if not text.startswith(("User=", "WantedBy=multi-user."))}


def _old_directives(original: ImportedService) -> list[Directive]:
    directives = list(original.directives)
    if original.cwd:
        directives.append(("Service", "WorkingDirectory", original.cwd.replace("%", "%%")))
    return directives


def _new_directives(service: Service) -> list[Directive]:
    directives = []
    for section, keys in service.unit.items():
        for key, values in keys.items():
            directives += [(section, key, value) for value in values]
    return directives
