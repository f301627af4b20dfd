"""Which engine an argument list starts, and the model and port that it names. The recognisers have the facts."""

import posixpath
import re
from collections.abc import Mapping, Sequence
from typing import NamedTuple

from hostctl.engines.flags import flag_value
from hostctl.engines.recognition import all_recognisers, recogniser_named
from hostctl.onboard.parsers.imported import ImportedService
from hostctl.onboard.parsers.unknown import is_known

HUB_ID = re.compile(r"\w[\w.-]*(/\w[\w.-]*)?")
"""Matches the name of a repository on Hugging Face."""

_PYTHON = re.compile(r"python[\d.]*|torchrun")
_NOT_SERVING = {"--help", "-h", "--version", "--list-devices", "--usage", "--license", "--cache-list"}
_NOT_A_PROGRAM = re.compile(
    r"\.(service|socket|timer|container|conf|env|ini|json|ya?ml|toml|log|out|pid|txt|md|bak|t?gz|xz|zip|deb|rpm)$"
)
# Images whose entrypoint writes the arguments usually take the model from one of these.
_IMAGE_MODEL_VARIABLES = ("MODEL_ID", "MODEL_PATH", "MODEL", "MODEL_NAME")


class _EngineProgram(NamedTuple):
    engine: str
    length: int
    """The number of words that name the program."""


def recognise(argv: Sequence[str]) -> ImportedService | None:
    """Return the engine that `argv` starts directly, with no wrapper or container before it."""
    if not argv or only_asks(argv):
        return None
    program = _find_program(argv)
    if program is None:
        return None
    return ImportedService(program.engine, tuple(argv[: program.length]), tuple(argv[program.length :]))


def only_asks(argv: Sequence[str]) -> bool:
    """Whether these words make an engine print something and exit."""
    return any(word in _NOT_SERVING or word.startswith(("--help=", "--completion-")) for word in argv)


def positional_model(service: ImportedService) -> int | None:
    """Return the index of the model among the arguments, if it is given without a flag."""
    return recogniser_named(service.engine).model_position(service.args or ())


def named_model(source: ImportedService) -> str | None:
    """Return the model as the engine sees it: a path, or the name of a repository."""
    service = source.intended
    if service.args is None:
        return _first_set(service.env, _IMAGE_MODEL_VARIABLES)
    position = positional_model(service)
    if position is not None:
        return service.args[position]
    recogniser = recogniser_named(service.engine)
    return flag_value(service.args, *recogniser.model_flags) or _first_set(service.env, recogniser.model_variables)


def stated_port(service: ImportedService) -> int | None:
    """Return the port that the engine is told to listen on. No default is filled in."""
    port = recogniser_named(service.engine).stated_port(service)
    return int(port) if port and port.isdecimal() else None


def _find_program(argv: Sequence[str]) -> _EngineProgram | None:
    name = posixpath.basename(argv[0])
    if _PYTHON.fullmatch(name):
        return _find_python_program(argv)
    if _NOT_A_PROGRAM.search(name):
        return None
    recognisers = all_recognisers()
    for engine, recogniser in recognisers.items():
        if name in recogniser.serve_programs and len(argv) > 1 and argv[1] in ("serve", "start"):
            return _EngineProgram(engine, 2)
        if any(re.fullmatch(pattern, name) for pattern in recogniser.program_patterns):
            return _EngineProgram(engine, 1)
    if name == "server" or not is_known(name):
        for engine, recogniser in recognisers.items():
            if recogniser.owns_arguments(argv[1:]):
                return _EngineProgram(engine, 1)
    if not is_known(name) and "-m" in argv[1:3]:
        return _find_python_program(argv)
    return None


def _find_python_program(argv: Sequence[str]) -> _EngineProgram | None:
    """Look for an engine in the module or script that a Python runs."""
    start = next((index for index in range(1, len(argv)) if not argv[index].startswith("-")), None)
    if start is None:
        return None
    if argv[start - 1] != "-m":
        script = _find_program(argv[start:])
        return _EngineProgram(script.engine, start + script.length) if script else None
    for engine, recogniser in all_recognisers().items():
        for words in recogniser.python_modules:
            if tuple(argv[start : start + len(words)]) == words:
                return _EngineProgram(engine, start + len(words))
    return None


def _first_set(env: Mapping[str, str], names: Sequence[str]) -> str | None:
    return next((env[name] for name in names if env.get(name)), None)
