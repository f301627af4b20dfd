"""One file an engine: its arguments, and how to probe and drain it."""

from importlib import import_module

from hostctl.engines.base import Engine
from hostctl.inventory.model.fleet import Service

NAMES = ("llamacpp", "vllm", "sglang", "command")


def engine_named(name: str) -> Engine:
    engine: Engine = import_module(f"{__name__}.{name}.engine").ENGINE
    return engine


def engine_of(service: Service) -> Engine:
    """A hand-written unit that names no runtime is treated as any command."""
    return engine_named(service.runtime.engine if service.runtime else "command")


def flag_name(engine: str, spelling: str) -> str:
    return engine_named(engine).flags.usual_name(spelling)
