"""Proxies that load models on request: llama-swap, and an engine's own router. Each model becomes a service."""

import posixpath
from dataclasses import replace

from hostctl.engines import engine_named
from hostctl.engines.flags import flag_value
from hostctl.engines.recognition import Router, all_recognisers, recogniser_named
from hostctl.errors import InvalidInput
from hostctl.onboard.parsers import llama_swap
from hostctl.onboard.parsers.imported import (
    ImportContext,
    ImportedService,
    ImportResult,
    ProxiedModel,
    SourceCommand,
    SourceProxy,
)
from hostctl.onboard.parsers.launch import MAX_SERVICES
from hostctl.onboard.parsers.unknown import plain

USUAL_PORT = 8080
_INHERITED_DIRECTIVES = ("User", "Group", "SupplementaryGroups", "Nice", "CPUAffinity", "RequiresMountsFor")
_TLS_FLAGS = ("--tls-cert-file", "-tls-cert-file", "--ssl-cert-file")


def is_llama_swap(program_or_image: str) -> bool:
    return llama_swap.TITLE in posixpath.basename(program_or_image)


def proxy_title(service: ImportedService) -> str | None:
    """Name the proxy that a service is, or return None if it is none."""
    names = list(service.program[:1])
    if service.container:
        names.append(service.container.image)
    if any(is_llama_swap(name) for name in names):
        return llama_swap.TITLE
    if any(recogniser_named(service.engine).router_paths(service)):
        return _router_title(service.engine)
    return None


def import_configuration(text: str, context: ImportContext) -> ImportResult | None:
    """Return the models of a proxy's file, or None if the text is no such file."""
    if llama_swap.is_configuration(text):
        return llama_swap.import_configuration(text, context)
    for engine, recogniser in all_recognisers().items():
        if recogniser.is_preset(text):
            runner = ImportedService(engine, (recogniser.router_program,), ())
            return _routed_services(recogniser.read_router(text, (), None, context.list_folder), runner)
    return None


def import_running(runner: ImportedService, context: ImportContext) -> ImportResult:
    """Return the models of the proxy that a unit starts, with the address and the keys that its clients use."""
    if runner.container:
        raise InvalidInput(
            "it runs in a container, whose programs and paths the host does not have. "
            "Copy its configuration, give it the host's paths, and import that file"
        )
    args = runner.args or ()
    if flag_value(args, *_TLS_FLAGS):
        raise InvalidInput("it serves HTTPS, and the gateway does not. Put a proxy with TLS in front of it first")
    if proxy_title(runner) == llama_swap.TITLE:
        result = _import_llama_swap(runner, context)
    else:
        result = _import_router(runner, context)
    directives = tuple(each for each in runner.directives if each[1] in _INHERITED_DIRECTIVES)
    result = result.map_services(lambda service: service.with_obstacles(*runner.obstacles))
    return result.map_services(
        lambda service: service.with_changes(
            directives=directives,
            home=runner.home,
            expanded=service.expanded | runner.expanded,
            wrapper=runner.wrapper + service.wrapper,
        )
    )


def _import_llama_swap(runner: ImportedService, context: ImportContext) -> ImportResult:
    args = runner.args or ()
    if flag_value(args, "--config-dir", "-config-dir"):
        raise InvalidInput("it reads a folder of configurations. Import each of those files, with --host")
    text = _read(flag_value(args, "--config", "-config") or "config.yaml", runner, context)
    result = llama_swap.import_configuration(text, context, SourceCommand((), runner.env, runner.cwd))
    address, _, port = (flag_value(args, "--listen", "-listen") or f":{USUAL_PORT}").rpartition(":")
    return _with_address(result, address.strip("[]") or "0.0.0.0", port)


def _import_router(runner: ImportedService, context: ImportContext) -> ImportResult:
    recogniser = recogniser_named(runner.engine)
    args = runner.args or ()
    preset, folder = recogniser.router_paths(runner)
    text = _read(preset, runner, context) if preset else ""
    if folder:
        folder = posixpath.join(runner.cwd or "/", folder)
    key_variable = engine_named(runner.engine).key_variable or ""
    keys = (flag_value(args, "--api-key") or runner.env.get(key_variable, "")).split(",")
    if key_file := flag_value(args, "--api-key-file"):
        keys += [line for line in _read(key_file, runner, context).splitlines() if not line.startswith("#")]
    env = {name: value for name, value in runner.env.items() if name != key_variable}
    env = {name: value for name, value in env.items() if not name.startswith(recogniser.router_variables)}
    router = recogniser.read_router(text, args, folder, context.list_folder)
    result = _routed_services(router, replace(runner, env=env), tuple(key.strip() for key in keys if key.strip()))
    address = flag_value(args, "--host") or recogniser.address_in(runner.env) or "127.0.0.1"
    return _with_address(result, address, recogniser.stated_port(runner) or str(USUAL_PORT))


def _routed_services(router: Router, runner: ImportedService, keys: tuple[str, ...] = ()) -> ImportResult:
    names = frozenset(model.name for model in router.models)
    if len(names) > MAX_SERVICES:
        raise InvalidInput(f"it has more than {MAX_SERVICES} models; import a part of them at a time")
    takes_turns = 0 < router.most_loaded < len(names)
    services = []
    for model in router.models:
        proxied = ProxiedModel(
            name=model.name,
            aliases=model.aliases,
            idle_s=model.idle_s,
            health="/health",
            is_preloaded=model.is_preloaded,
            unloaded_by=names - {model.name} if takes_turns else frozenset(),
        )
        services.append(
            ImportedService(
                runner.engine, runner.program, model.args, runner.env, runner.cwd, name=model.name, proxied=proxied
            )
        )
    proxy = SourceProxy(title=_router_title(runner.engine), api_keys=keys)
    return ImportResult(tuple(services), router.warnings, proxy=proxy)


def _router_title(engine: str) -> str:
    return f"{engine_named(engine).title}'s router"


def _read(path: str, runner: ImportedService, context: ImportContext) -> str:
    path = posixpath.normpath(posixpath.join(runner.cwd or "/", path))
    text = context.read(path)
    if text is None:
        raise InvalidInput(f"{plain(path)} could not be read. Check that it is there")
    return text


def _with_address(result: ImportResult, address: str, port: str) -> ImportResult:
    assert result.proxy is not None
    if not port.isdecimal():
        raise InvalidInput(f"it listens on the port {plain(port)}, which is no number. Put the number into the unit")
    listen = "127.0.0.1" if address == "localhost" else address
    return replace(result, proxy=replace(result.proxy, listen=listen, port=int(port)))
