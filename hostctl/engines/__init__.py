"""Everything that hostctl knows about the programs that serve models. Each engine is one folder.

    engine.py       ENGINE: its command line, and how a host proves and drains it      (see base.py)
    checks.py       CHECKS: what `hostctl check` can tell of its flags and formats     (see checks.py)
    memory.py       MEMORY_RULE: how much memory it takes                              (see memory/rule.py)
    recogniser.py   RECOGNISER: how `import`, `init` and `adopt` know it               (see recognition.py)

Only `engine.py` is required. The others are imported when they are first needed, which keeps `status` quick. Code
outside an engine's folder never asks which engine it has: it asks these four objects what the engine can do.
"""

from functools import cache
from importlib import import_module
from importlib.util import find_spec
from types import ModuleType

from hostctl.engines.base import Engine
from hostctl.inventory.model.fleet import Service

DEDICATED_ENGINES = ("llamacpp", "vllm", "sglang")
"""A new engine goes at the end."""
FALLBACK_ENGINE = "command"
"""It runs any program that has no engine of its own."""
NAMES = (*DEDICATED_ENGINES, FALLBACK_ENGINE)


@cache
def engine_named(name: str) -> Engine:
    engine: Engine = import_module(f"{__name__}.{name}.engine").ENGINE
    return engine


def engine_of(service: Service) -> Engine:
    """Return the engine of a service's runtime. A hand-written unit may name no runtime, and gets the fallback."""
    return engine_named(service.runtime.engine if service.runtime else FALLBACK_ENGINE)


def possible_engines(service: Service) -> list[Engine]:
    """Return the engines whose flags its command may have. A hand-written unit or a `command` may run any."""
    engine = engine_of(service)
    if engine.name == FALLBACK_ENGINE:
        return [engine_named(name) for name in DEDICATED_ENGINES]
    return [engine]


@cache
def optional_module(engine_name: str, module_name: str) -> ModuleType | None:
    """Import a module of an engine's folder, or return None if the folder has no such file."""
    path = f"{__name__}.{engine_name}.{module_name}"
    return import_module(path) if find_spec(path) else None


def flag_name(engine_name: str, spelling: str) -> str:
    """Return the usual long name of a flag, however it is spelt."""
    return engine_named(engine_name).flags.usual_name(spelling)
