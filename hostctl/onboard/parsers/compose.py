"""Each service of a Compose file becomes the `docker run` that it stands for."""

import json
import posixpath
import shlex
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from typing import Any

from hostctl.errors import InvalidInput
from hostctl.onboard.parsers import compose_syntax as syntax
from hostctl.onboard.parsers.compose_project import (
    ComposeMapping,
    Project,
    full_path,
    is_true,
    project_name,
    section,
    with_full_paths,
)
from hostctl.onboard.parsers.imported import ImportContext, ImportResult, SourceCommand
from hostctl.onboard.parsers.launch import follow
from hostctl.onboard.parsers.unknown import plain

_OPTIONS = {
    "cap_add": "cap-add", "cap_drop": "cap-drop", "cpus": "cpus", "cpuset": "cpuset-cpus", "domainname": "domainname",
    "dns": "dns", "extra_hosts": "add-host", "group_add": "group-add", "hostname": "hostname", "ipc": "ipc",
    "labels": "label", "mem_limit": "memory", "pid": "pid", "platform": "platform",
    "runtime": "runtime", "security_opt": "security-opt", "shm_size": "shm-size", "sysctls": "sysctl", "tmpfs": "tmpfs",
    "user": "user", "userns_mode": "userns", "working_dir": "workdir", "container_name": "name",
    "dns_search": "dns-search", "dns_opt": "dns-option", "mac_address": "mac-address", "memswap_limit": "memory-swap",
    "mem_reservation": "memory-reservation", "cpu_shares": "cpu-shares", "pids_limit": "pids-limit", "uts": "uts",
    "stop_signal": "stop-signal", "device_cgroup_rules": "device-cgroup-rule", "oom_score_adj": "oom-score-adj",
}  # fmt: skip
_SWITCHES = {"init": "init", "privileged": "privileged", "read_only": "read-only"}
_OTHER_KNOWN_KEYS = {
    "command", "devices", "deploy", "entrypoint", "env_file", "environment", "extends", "gpus", "image",
    "networks", "ports", "ulimits", "volumes", "restart", "stdin_open", "tty", "network_mode", "secrets", "configs",
    "expose",
}  # fmt: skip
_LIMITS = {"memory": "memory", "cpus": "cpus", "pids": "pids-limit"}
_MAX_EXTENDS = 10
_MAX_INCLUDES = 5


def import_compose(texts: Sequence[str], context: ImportContext) -> ImportResult:
    """Return the engines among the services. `texts` is the file, and then its override."""
    dotenv = context.read(posixpath.join(context.folder, ".env")) or ""
    env = syntax.parse_dotenv(dotenv, context.environ) | dict(context.environ)
    document: ComposeMapping = {}
    result = ImportResult()
    try:
        names = [syntax.interpolated(syntax.load(text).get("name"), env) for text in texts]
        stated_name = next((name for name in reversed(names) if name), None)
        is_named_by_folder = not stated_name and not env.get("COMPOSE_PROJECT_NAME")
        env["COMPOSE_PROJECT_NAME"] = project_name(stated_name, env, context.folder)
        for text in texts:
            document = _merge(document, _parse_document(text, env, context.folder))
        document = _with_includes(document, env, context, depth=0)
        project = Project(env["COMPOSE_PROJECT_NAME"], document, context.folder, env)
        for name in document["services"]:
            result += _import_service(name, _resolve_extends(name, document, env, context), project, context)
    except (AttributeError, IndexError, KeyError, TypeError) as error:
        raise InvalidInput("it does not have the shape of a Compose file; `docker compose config` says why") from error
    if is_named_by_folder and result.services and (document.get("volumes") or len(document["services"]) > 1):
        remark = f"its volumes and networks are named after its folder, {plain(project.name)}"
        result += ImportResult(warnings=(f"{remark}; if the host's has another name, set COMPOSE_PROJECT_NAME",))
    return result


def _with_includes(
    document: ComposeMapping, env: Mapping[str, str], context: ImportContext, depth: int
) -> ComposeMapping:
    """Return the document with what it includes. An included file has a folder and a .env of its own."""
    if depth > _MAX_INCLUDES or len(_as_list(document.get("include"))) > _MAX_INCLUDES**2:
        raise InvalidInput(f"its `include` loops, or goes more than {_MAX_INCLUDES} deep or {_MAX_INCLUDES**2} wide")
    for written in _as_list(document.get("include")):
        include = written if isinstance(written, dict) else {"path": written}
        paths = [full_path(path, context.folder, env) for path in _as_list(include["path"])]
        folder = full_path(include.get("project_directory") or posixpath.dirname(paths[0]), context.folder, env)
        own_env: dict[str, str] = {}
        for file in _as_list(include.get("env_file")) or [f"{folder}/.env"]:
            own_env |= syntax.parse_dotenv(context.read(full_path(file, context.folder, env)) or "", env)
        own_env |= env
        own_context = replace(context, folder=folder)
        included: ComposeMapping = {}
        for path in paths:
            text = context.read(path)
            if text is None:
                raise InvalidInput(f"it includes {plain(path)}, which could not be read; put it there")
            included = _merge(included, _parse_document(text, own_env, folder))
        included = _with_includes(included, own_env, own_context, depth + 1)
        included["services"] = {
            name: _resolve_extends(name, included, own_env, own_context) | {"extends": None}
            for name in included["services"]
        }
        document = _merge({kind: section(included, kind) for kind in ("services", "volumes", "networks")}, document)
    return document


def _parse_document(text: str, env: Mapping[str, str], folder: str) -> ComposeMapping:
    document: ComposeMapping = syntax.interpolated(syntax.load(text), env)
    services = section(document, "services")
    document["services"] = {name: with_full_paths(service or {}, folder, env) for name, service in services.items()}
    for service in document["services"].values():
        if isinstance(service.get("environment"), list):
            service["environment"] = _variables_as_mapping(service["environment"])
    return document


def _variables_as_mapping(assignments: list[str]) -> ComposeMapping:
    """A name without a value gets None, as it does in Compose's own mapping form."""
    variables: ComposeMapping = syntax.OverrideMapping() if isinstance(assignments, syntax.Override) else {}
    for assignment in assignments:
        name, equals, value = assignment.partition("=")
        variables[name] = value if equals else None
    return variables


def _merge(base: Any, override: Any, key: str = "") -> Any:
    """Return `base` with `override` laid over it by Compose's rules, which depend on the key that holds them."""
    if isinstance(override, syntax.Override):
        return override
    if isinstance(base, dict) and isinstance(override, dict):
        return base | {name: _merge(base.get(name), value, name) for name, value in override.items()}
    if not isinstance(base, list) or not isinstance(override, list) or key in ("command", "entrypoint"):
        return override
    if key in ("volumes", "devices"):
        return list({_path_in_container(item): item for item in base + override}.values())
    return base + [item for item in override if item not in base]


def _path_in_container(mount: str | ComposeMapping) -> str:
    if isinstance(mount, str):
        parts = mount.split(":")
        return parts[1] if len(parts) > 1 else parts[0]
    return str(mount.get("target", mount))


def _resolve_extends(
    name: str, document: ComposeMapping, env: Mapping[str, str], context: ImportContext
) -> ComposeMapping:
    service = document["services"][name]
    extends = service.get("extends")
    folder = context.folder
    for _ in range(_MAX_EXTENDS):
        if not extends:
            return dict(service)
        if isinstance(extends, str):
            extends = {"service": extends}
        if "file" in extends:
            path = posixpath.normpath(posixpath.join(folder, extends["file"]))
            folder = posixpath.dirname(path)
            text = context.read(path)
            if text is None:
                raise InvalidInput(
                    f"{name} extends {extends['file']}, which could not be read; put it beside this file"
                )
            document = _parse_document(text, env, folder)
        parent = document["services"][extends["service"]]
        service = _merge(parent, service)
        extends = parent.get("extends")
    raise InvalidInput(f"the `extends` of {name} loops, or goes more than {_MAX_EXTENDS} deep")


def _import_service(name: str, service: ComposeMapping, project: Project, context: ImportContext) -> ImportResult:
    variables, obstacles = _read_env_files(service, project.env, context)
    stated, warnings = _environment(service, project.env)
    variables |= stated
    warnings += project.made_by_compose(service)
    argv = ["docker", "run", *_run_options(service), *project.mount_options(service)]
    argv += project.network_options(name, service)
    argv += [f"--env={key}={value}" for key, value in variables.items()]
    if service.get("entrypoint") is not None:
        argv.append(f"--entrypoint={json.dumps(_command_words(service['entrypoint'], name))}")
    argv += [service.get("image") or name, *_command_words(service.get("command"), name)]
    if left_out := _unsupported_keys(service):
        warnings.append(f"not carried over: {', '.join(left_out)}")
    if "image" not in service:
        obstacles.append("it is built from source: build the image, and give the service its name as `image`")
    shared = [key for key in ("network_mode", "ipc", "pid") if str(service.get(key)).startswith("service:")]
    if "volumes_from" in service or shared:
        obstacles.append("it shares a neighbour's volumes, network or processes, which only Compose can arrange")
    result = follow(SourceCommand(tuple(argv)), context)
    return result.map_services(
        lambda imported: imported.with_changes(name=name).with_warnings(*warnings).with_obstacles(*obstacles)
    )


def _unsupported_keys(service: ComposeMapping) -> list[str]:
    known = {*_OPTIONS, *_SWITCHES, *_OTHER_KNOWN_KEYS}
    keys = [key for key in service if key not in known and not key.startswith("x-")]
    deploy = section(service, "deploy")
    if set(deploy) - {"resources"}:
        keys.append("deploy (but for its GPUs and limits)")
    return keys


def _command_words(command: str | list[str] | None, name: str) -> list[str]:
    if not isinstance(command, str):
        return [word or "" for word in command or ()]
    try:
        return shlex.split(command)
    except ValueError:
        raise InvalidInput(f"a quote in the command of {name} is never closed") from None


def _as_list(value: Any) -> list[Any]:
    if value is None:
        return []
    if isinstance(value, dict):
        return [f"{key}={item}" for key, item in value.items()]
    return value if isinstance(value, list) else [value]


def _read_env_files(
    service: ComposeMapping, env: Mapping[str, str], context: ImportContext
) -> tuple[dict[str, str], list[str]]:
    """Return the variables of the service's `env_file`, and a remark on each required one that is not there."""
    variables: dict[str, str] = {}
    unread = []
    for file in _as_list(service.get("env_file")):
        text = context.read(file["path"])
        if text is not None:
            variables |= syntax.parse_dotenv(text, env)
        elif is_true(file.get("required", True)):
            unread.append(f"{file['path']} could not be read, so its variables are missing")
    return variables, unread


def _environment(service: ComposeMapping, env: Mapping[str, str]) -> tuple[dict[str, str], list[str]]:
    """Return the variables of the service's `environment`, and warnings."""
    variables = {}
    warnings = []
    for name, value in section(service, "environment").items():
        if value is not None:
            variables[name] = value
        elif name in env:
            variables[name] = env[name]
        else:
            warnings.append(f"{name} is passed on from the caller, where it is not set")
    return variables, warnings


def _run_options(service: ComposeMapping) -> Iterator[str]:
    for key, option in _OPTIONS.items():
        yield from (f"--{option}={value}" for value in _as_list(service.get(key)))
    yield from (f"--{option}" for key, option in _SWITCHES.items() if is_true(service.get(key)))
    yield from (_device_option(device) for device in _as_list(service.get("devices")))
    yield from (_port_option(port) for port in _as_list(service.get("ports")))
    yield from (_ulimit_option(name, limit) for name, limit in section(service, "ulimits").items())
    resources = section(section(service, "deploy"), "resources")
    limits = section(resources, "limits")
    yield from (f"--{option}={limits[key]}" for key, option in _LIMITS.items() if limits.get(key))
    reserved = section(resources, "reservations").get("devices")
    yield from (_gpu_option(request) for request in _as_list(reserved) + _as_list(service.get("gpus")))


def _device_option(device: str | ComposeMapping) -> str:
    if isinstance(device, dict):
        device = ":".join(device[key] for key in ("source", "target", "permissions") if device.get(key))
    return f"--device={device}"


def _port_option(port: str | ComposeMapping) -> str:
    if not isinstance(port, dict):
        return f"--publish={port}"
    spec = f"{port.get('published') or ''}:{port['target']}"
    if address := port.get("host_ip"):
        spec = f"[{address}]:{spec}" if ":" in address else f"{address}:{spec}"
    if port.get("protocol") not in (None, "tcp"):
        spec += f"/{port['protocol']}"
    return f"--publish={spec.removeprefix(':')}"


def _ulimit_option(name: str, limit: str | ComposeMapping) -> str:
    if isinstance(limit, dict):
        limit = ":".join([limit["soft"], limit["hard"]])
    return f"--ulimit={name}={limit}"


def _gpu_option(request: str | ComposeMapping) -> str:
    if not isinstance(request, dict):
        return f"--gpus={request}"
    if ids := ",".join(request.get("device_ids", ())):
        return f"--gpus=device={ids.replace('nvidia.com/gpu=', '')}"
    return f"--gpus={request.get('count', 'all')}"
