"""How a service's API key reaches its engine, and how several do where the engine takes more than one."""

import re
from collections.abc import Iterator

from hostctl.engines import engine_of
from hostctl.engines.base import InvalidKey, KeyFile
from hostctl.inventory.model.fleet import Service
from hostctl.inventory.model.values import Secret

_HEADER_VALUE = re.compile("[!-~]([ -~]*[!-~])?")


def key_variables(service: Service) -> dict[str, Secret]:
    """Return the variables that carry the service's keys."""
    engine = engine_of(service)
    keys = service.api_keys
    if not keys or engine.key_variable is None:
        return {}
    variables = {engine.key_variable: keys[0]}
    if len(keys) > 1 and engine.key_list:
        values = [key.value for key in keys if key.value is not None]
        variables[engine.key_list.variable] = Secret(engine.key_list.join(values) if values else None)
    return variables


def key_file(service: Service) -> KeyFile | None:
    """Return the file from which its engine reads the keys, or None if variables are enough."""
    return engine_of(service).key_file if service.api_keys else None


def invalid_api_keys(service: Service) -> Iterator[InvalidKey]:
    engine = engine_of(service)
    if len(service.api_keys) > 1 and engine.key_list is None:
        message = f"the engine {engine.name} takes one key; keep one, and give clients api_keys of hostctl_gateway"
        yield InvalidKey("api_key", message)
    if any(key.value and not _HEADER_VALUE.fullmatch(key.value) for key in service.api_keys):
        message = "cannot be sent in an HTTP header; use one line of ASCII, with no space at either end"
        yield InvalidKey("api_key", message)
    file = key_file(service)
    if file is None:
        return
    if engine.has_user_flag(service, file.flag.lstrip("-")):
        message = f"{engine.title} takes one {file.flag}, which carries api_key; move that file's settings into args"
        yield InvalidKey("args", message)
    if any((key.value or "").startswith("-") for key in service.api_keys):
        yield InvalidKey("api_key", f"{engine.title} would read a key that starts with - as a flag; choose another")
