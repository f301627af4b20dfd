"""Each model of a llama-swap configuration becomes the command that llama-swap would start for it."""

import posixpath
import re
import shlex
from collections.abc import Callable, Iterator, Mapping
from typing import Any
from urllib.parse import urlsplit

from hostctl.engines import FALLBACK_ENGINE
from hostctl.errors import InvalidInput
from hostctl.onboard.parsers import compose_syntax
from hostctl.onboard.parsers.compose_project import is_true, section
from hostctl.onboard.parsers.container import parse_run
from hostctl.onboard.parsers.imported import (
    MAX_BYTES,
    ImportContext,
    ImportedService,
    ImportResult,
    ProxiedModel,
    SourceCommand,
    SourceProxy,
)
from hostctl.onboard.parsers.launch import MAX_SERVICES, follow
from hostctl.onboard.parsers.unknown import is_known, unset

TITLE = "llama-swap"
_Settings = dict[str, Any]
"""The configuration, or a part of it, with every scalar as text."""

_START_PORT = 5800
_MAX_MACROS = 500
_PORT = "${PORT}"
_MACRO = re.compile(r"\$\{([A-Za-z0-9_-]+)\}")
_ENV_MACRO = re.compile(r"\$\{env\.([A-Za-z_]\w*)\}")
_LOCAL_ADDRESSES = ("localhost", "127.0.0.1", "::1", "0.0.0.0")
_CARRIED_SETTINGS = {
    "apiKeys", "globalTTL", "groups", "healthCheckTimeout", "hooks", "macros", "matrix", "models", "routing",
    "startPort",
}  # fmt: skip
_CARRIED_MODEL_SETTINGS = {"aliases", "checkEndpoint", "cmd", "env", "macros", "proxy", "ttl", "useModelName"}
_LOSSES = {
    "filters": "the gateway changes nothing in a request but the model's name, so set these in `args`",
    "unlisted": "the gateway lists every model",
    "peers": "give each of those hosts a gateway, and any gateway serves them all",
    "profiles": "`aliases` give a model more names",
    "selectors": "services that share an alias and a model share its requests",
    "cmdStop": "systemd stops it",
}


def is_configuration(text: str) -> bool:
    has_models = re.search(r"""^["']?models["']?[ \t]*:""", text, re.MULTILINE)
    return bool(has_models and re.search(r"""\bcmd["']?[ \t]*:""", text) and not re.search(r"(?m)^services:", text))


def import_configuration(text: str, context: ImportContext, runner: SourceCommand | None = None) -> ImportResult:
    """Return the models of a configuration. Each inherits the variables and the folder of `runner`, llama-swap."""
    runner = runner or SourceCommand(())
    env = {**context.environ, **runner.env}
    try:
        loaded = compose_syntax.load(text)
        settings = _map_texts(loaded, lambda value: _ENV_MACRO.sub(lambda at: env.get(at[1], unset(at[1])), value))
        result = _import_settings(settings, context, runner)
    except (AttributeError, KeyError, TypeError) as error:
        raise InvalidInput(f"it does not have the shape of a {TITLE} configuration; check its indentation") from error
    spent = frozenset(_ENV_MACRO.findall(text))
    return result.map_services(lambda service: service.with_changes(expanded=service.expanded | spent))


def _import_settings(written: _Settings, context: ImportContext, runner: SourceCommand) -> ImportResult:
    macros = section(written, "macros")
    if len(section(written, "models")) > MAX_SERVICES:
        raise InvalidInput(f"it has more than {MAX_SERVICES} models; import a part of them at a time")
    settings = _expand({key: value for key, value in written.items() if key not in ("models", "macros")}, macros)
    models = _expand_models(section(written, "models"), macros, _number(settings, "startPort", _START_PORT))
    keys = tuple(_texts(settings, "apiKeys"))
    result = ImportResult(warnings=tuple(_global_losses(settings)), proxy=SourceProxy(title=TITLE, api_keys=keys))
    for name, (model, port) in models.items():
        try:
            result += _import_model(_describe(name, model, port, settings, list(models)), model, context, runner)
        except InvalidInput as error:
            raise InvalidInput(f"the model {name}: {error}") from None
    return result


def _expand_models(models: _Settings, macros: _Settings, next_port: int) -> dict[str, tuple[_Settings, int | None]]:
    """Return each model with its macros filled in, and its ${PORT}. Ports are given out in the order of the names."""
    expanded = {}
    for name in sorted(models):
        model = {key: value for key, value in models[name].items() if key != "macros"}
        model["cmd"] = _without_comments(model.get("cmd") or "")
        model = _expand(model, {"MODEL_ID": name, **macros, **section(models[name], "macros")})
        port = None
        if _PORT in model["cmd"]:
            port = next_port
            next_port += 1
            model = _expand(model, {"PORT": str(port)})
        expanded[name] = (model, port)
    return {name: expanded[name] for name in models}


def _expand(settings: _Settings, macros: Mapping[str, str | None]) -> _Settings:
    """The last macro goes first, so that each may use those before it."""
    if len(macros) > _MAX_MACROS:
        raise InvalidInput(f"it has more than {_MAX_MACROS} macros")

    def expand(text: str) -> str:
        for name, value in reversed(list(macros.items())):
            if len(text) + text.count(f"${{{name}}}") * len(value or "") > MAX_BYTES:
                raise InvalidInput("its macros expand past 1 MB")
            text = text.replace(f"${{{name}}}", value or "")
        return text

    expanded: _Settings = _map_texts(settings, expand)
    return expanded


def _map_texts(value: Any, change: Callable[[str], str]) -> Any:
    if isinstance(value, dict):
        return {key: _map_texts(item, change) for key, item in value.items()}
    if isinstance(value, list):
        return [_map_texts(item, change) for item in value]
    return change(value) if isinstance(value, str) else value


def _without_comments(command: str) -> str:
    return "\n".join(line for line in command.split("\n") if not line.lstrip().startswith("#"))


def _command_words(command: str) -> tuple[str, ...]:
    """No shell reads the command, so only quotes and backslashes mean anything."""
    text = re.sub(r"(?m)\\[ \t]*$", " ", _without_comments(command))
    for word in text.split():
        if is_known(word) and (macro := _MACRO.search(word)):
            raise InvalidInput(f"its cmd uses {macro[0]}, which no macro defines; a macro must come before its use")
    try:
        words = shlex.split(text)
    except ValueError:
        raise InvalidInput("a quote in its cmd is never closed") from None
    if not words or not words[0]:
        raise InvalidInput("it has no cmd")
    return tuple(words)


def _number(settings: _Settings, key: str, default: int) -> int:
    text = settings.get(key)
    if text is None:
        return default
    if not re.fullmatch(r"-1|[0-9]{1,9}", text):
        raise InvalidInput(f"{key} must be a whole number")
    return default if text == "-1" else int(text)


def _texts(settings: _Settings, key: str) -> list[str]:
    values = settings.get(key) or []
    if not isinstance(values, list) or not all(isinstance(value, str) and value for value in values):
        raise InvalidInput(f"{key} must be a list, with some text in each item")
    return values


def _router_settings(settings: _Settings) -> _Settings:
    """Older configurations have `groups` and `matrix` at the top."""
    router: _Settings = section(section(section(settings, "routing"), "router"), "settings")
    return router or settings


def _describe(name: str, model: _Settings, port: int | None, settings: _Settings, names: list[str]) -> ProxiedModel:
    groups = section(_router_settings(settings), "groups").values()
    group = next((each for each in groups if name in _texts(each, "members")), None)
    members = _texts(group, "members") if group else names
    is_persistent = bool(group and is_true(group.get("persistent")))
    unloaded_by = set() if is_persistent else set(names) - set(members)
    for other in groups:
        if not is_true(other.get("exclusive", True)):
            unloaded_by -= set(_texts(other, "members"))
    if group is None or is_true(group.get("swap", True)):
        unloaded_by |= set(members) - {name}
    aliases = _texts(model, "aliases")
    preloaded = _texts(section(section(settings, "hooks"), "on_startup"), "preload")
    health = model.get("checkEndpoint") or "/health"
    return ProxiedModel(
        name=name,
        aliases=tuple(aliases),
        upstream_name=model.get("useModelName"),
        idle_s=_number(model, "ttl", _number(settings, "globalTTL", 0)),
        start_timeout_s=_number(settings, "healthCheckTimeout", 0) or None,
        health=None if health == "none" else health,
        port=_proxy_address(model)[1] or port,
        has_fixed_port=port is None,
        is_preloaded=bool({name, *aliases}.intersection(preloaded)),
        is_persistent=is_persistent,
        unloaded_by=frozenset(unloaded_by),
    )


def _proxy_address(model: _Settings) -> tuple[str | None, int | None]:
    try:
        url = urlsplit(model.get("proxy") or "http://localhost")
        return url.hostname, url.port
    except ValueError:
        raise InvalidInput("its proxy is no URL; ${PORT} may stand there only if cmd has it too") from None


def _import_model(
    proxied: ProxiedModel, model: _Settings, context: ImportContext, runner: SourceCommand
) -> ImportResult:
    own_env = dict(assignment.split("=", 1) for assignment in _texts(model, "env") if "=" in assignment)
    command = SourceCommand(_command_words(model["cmd"]), {**runner.env, **own_env}, runner.cwd)
    found = follow(command, context).services
    # A wrapper is kept by running the command as it stands.
    service = found[0] if len(found) == 1 and not found[0].wrapper else _as_it_stands(command, context)
    service = service.with_changes(name=proxied.name, proxied=proxied).with_warnings(*_model_losses(model, service))
    address = _proxy_address(model)[0]
    if address not in _LOCAL_ADDRESSES:
        service = service.with_obstacles(f"its proxy is {address}, and the gateway would reach it on loopback")
    if proxied.port is None:
        service = service.with_obstacles("its cmd has no ${PORT}, and no proxy gives its port")
    if service.container is None and posixpath.basename(command.argv[0]) in ("docker", "podman", "systemctl"):
        service = service.with_obstacles("its cmd hands it to another manager; import that container or unit instead")
    return ImportResult((service,))


def _as_it_stands(command: SourceCommand, context: ImportContext) -> ImportedService:
    run = parse_run(command, context)
    if run is None:
        return ImportedService(FALLBACK_ENGINE, command.argv[:1], command.argv[1:], command.env, command.cwd)
    program = run.container.entrypoint or ()
    service = ImportedService(FALLBACK_ENGINE, program, run.container.command, run.env, container=run.container)
    return service.with_warnings(*run.warnings).with_obstacles(*run.obstacles)


def _model_losses(model: _Settings, service: ImportedService) -> Iterator[str]:
    keys = [key for key in model if key not in _CARRIED_MODEL_SETTINGS]
    if service.container and "cmdStop" in keys:
        keys.remove("cmdStop")
    yield from _losses(keys)
    if names := list(section(section(model, "filters"), "setParamsByID")):
        yield f"not carried over: the names {', '.join(names)} of setParamsByID; each needs a service of its own"


def _global_losses(settings: _Settings) -> Iterator[str]:
    yield from _losses([key for key in settings if key not in _CARRIED_SETTINGS])
    for key in ("groups", "matrix"):
        if _router_settings(settings).get(key):
            yield f"not carried over: {key}; hostctl keeps as many models loaded as their measured memory allows"
    if section(settings, "routing").get("scheduler"):
        yield "not carried over: scheduler; models load in the order in which they are asked for"


def _losses(keys: list[str]) -> Iterator[str]:
    for key in keys:
        if key in _LOSSES:
            yield f"not carried over: {key}; {_LOSSES[key]}"
    if others := [key for key in keys if key not in _LOSSES]:
        yield f"not carried over: {', '.join(others)}"
