"""Each service of a Compose file becomes the `docker run` that it stands for."""

import json
import posixpath
import shlex
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from hostctl.errors import InvalidInput
from hostctl.onboard.parsers import compose_syntax as syntax
from hostctl.onboard.parsers.imported import ImportContext, ImportResult, SourceCommand
from hostctl.onboard.parsers.launch import follow

ComposeMapping = dict[str, Any]
"""A Compose file, or a part of one."""
_OPTIONS = {
    "cap_add": "cap-add", "cap_drop": "cap-drop", "cpus": "cpus", "cpuset": "cpuset-cpus", "devices": "device",
    "dns": "dns", "extra_hosts": "add-host", "group_add": "group-add", "hostname": "hostname", "ipc": "ipc",
    "labels": "label", "mem_limit": "memory", "network_mode": "network", "pid": "pid", "platform": "platform",
    "runtime": "runtime", "security_opt": "security-opt", "shm_size": "shm-size", "sysctls": "sysctl", "tmpfs": "tmpfs",
    "user": "user", "userns_mode": "userns", "working_dir": "workdir",
}  # fmt: skip
_SWITCHES = {"init": "init", "privileged": "privileged", "read_only": "read-only"}
_OTHER_KNOWN_KEYS = {
    "command", "container_name", "deploy", "entrypoint", "env_file", "environment", "extends", "gpus", "image",
    "networks", "ports", "ulimits", "volumes", "restart", "stdin_open", "tty",
}  # fmt: skip
_MAX_EXTENDS = 10


def import_compose(texts: Sequence[str], context: ImportContext) -> ImportResult:
    """Return the engines among the services. `texts` is the file, and then its override."""
    dotenv = context.read(posixpath.join(context.folder, ".env")) or ""
    env = syntax.parse_dotenv(dotenv, context.environ) | dict(context.environ)
    document: ComposeMapping = {}
    result = ImportResult()
    try:
        for text in texts:
            document = _merge(document, _parse_document(text, env))
        for name in document["services"]:
            service = _resolve_extends(name, document, env, context)
            result += _import_service(name, service, document, env, context)
    except (AttributeError, KeyError, TypeError) as error:
        raise InvalidInput("it does not have the shape of a Compose file; `docker compose config` says why") from error
    if "include" in document:
        result += ImportResult(warnings=("`include` was not followed: import those files one by one",))
    return result


def _parse_document(text: str, env: Mapping[str, str]) -> ComposeMapping:
    document: ComposeMapping = syntax.interpolated(syntax.load(text), env)
    document["services"] = {name: service or {} for name, service in _section(document, "services").items()}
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


def _section(mapping: ComposeMapping, key: str) -> Any:
    """A key that is written with no value is as good as an empty one."""
    return mapping.get(key) or {}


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
    for _ in range(_MAX_EXTENDS):
        if not extends:
            return dict(service)
        if isinstance(extends, str):
            extends = {"service": extends}
        if "file" in extends:
            text = context.read(posixpath.join(context.folder, extends["file"]))
            if text is None:
                raise InvalidInput(
                    f"{name} extends {extends['file']}, which could not be read; put it beside this file"
                )
            document = _parse_document(text, env)
        parent = document["services"][extends["service"]]
        service = _merge(parent, service)
        extends = parent.get("extends")
    raise InvalidInput(f"the `extends` of {name} loops, or goes more than {_MAX_EXTENDS} deep")


def _import_service(
    name: str, service: ComposeMapping, document: ComposeMapping, env: Mapping[str, str], context: ImportContext
) -> ImportResult:
    variables, warnings = _environment(service, env, context)
    argv = ["docker", "run", *_run_options(service, document, context.folder)]
    argv += [f"--env={key}={value}" for key, value in variables.items()]
    if service.get("entrypoint") is not None:
        argv.append(f"--entrypoint={json.dumps(_command_words(service['entrypoint'], name))}")
    argv += [service.get("image") or name, *_command_words(service.get("command"), name)]
    if left_out := _unsupported_keys(service):
        warnings.append(f"not carried over: {', '.join(left_out)}")
    if "image" not in service:
        warnings.append("it is built from source: build the image, and give the runtime its name")
    result = follow(SourceCommand(tuple(argv)), context)
    return result.map_services(lambda imported: imported.with_changes(name=name).with_warnings(*warnings))


def _unsupported_keys(service: ComposeMapping) -> list[str]:
    known = {*_OPTIONS, *_SWITCHES, *_OTHER_KNOWN_KEYS}
    keys = [key for key in service if key not in known and not key.startswith("x-")]
    deploy = _section(service, "deploy")
    if set(deploy) - {"resources"} or "limits" in deploy.get("resources", {}):
        keys.append("deploy (but for its GPUs)")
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


def _is_true(value: Any) -> bool:
    return str(value).lower() == "true"


def _environment(
    service: ComposeMapping, env: Mapping[str, str], context: ImportContext
) -> tuple[dict[str, str], list[str]]:
    """Return the container's variables, and warnings."""
    variables: dict[str, str] = {}
    warnings = []
    for file in _as_list(service.get("env_file")):
        path = file if isinstance(file, str) else file["path"]
        text = context.read(posixpath.join(context.folder, path))
        if text is None:
            warnings.append(f"{path} could not be read, so its variables are missing")
        else:
            variables |= syntax.parse_dotenv(text, env)
    for name, value in _section(service, "environment").items():
        if value is not None:
            variables[name] = value
        elif name in env:
            variables[name] = env[name]
        else:
            warnings.append(f"{name} is passed on from the caller, where it is not set")
    return variables, warnings


def _run_options(service: ComposeMapping, document: ComposeMapping, folder: str) -> Iterator[str]:
    for key, option in _OPTIONS.items():
        yield from (f"--{option}={value}" for value in _as_list(service.get(key)))
    yield from (f"--{option}" for key, option in _SWITCHES.items() if _is_true(service.get(key)))
    yield from (_port_option(port) for port in _as_list(service.get("ports")))
    yield from (_volume_option(volume, document, folder) for volume in _as_list(service.get("volumes")))
    yield from (f"--network={_real_name(document, 'networks', name)}" for name in _section(service, "networks"))
    yield from (_ulimit_option(name, limit) for name, limit in _section(service, "ulimits").items())
    reserved = _section(service, "deploy").get("resources", {}).get("reservations", {}).get("devices")
    yield from (_gpu_option(request) for request in _as_list(reserved) + _as_list(service.get("gpus")))


def _port_option(port: str | ComposeMapping) -> str:
    if isinstance(port, dict):
        port = ":".join(port[key] for key in ("host_ip", "published", "target") if port.get(key))
    return f"--publish={port}"


def _volume_option(volume: str | ComposeMapping, document: ComposeMapping, folder: str) -> str:
    if isinstance(volume, dict):
        if volume.get("type") == "tmpfs":
            return f"--tmpfs={volume['target']}"
        mode = "ro" if _is_true(volume.get("read_only")) else None
        volume = ":".join(part for part in (volume.get("source"), volume["target"], mode) if part)
    source, colon, rest = volume.partition(":")
    if source.startswith("."):
        source = posixpath.normpath(posixpath.join(folder, source))
    return f"--volume={_real_name(document, 'volumes', source)}{colon}{rest}"


def _ulimit_option(name: str, limit: str | ComposeMapping) -> str:
    if isinstance(limit, dict):
        limit = ":".join([limit["soft"], limit["hard"]])
    return f"--ulimit={name}={limit}"


def _gpu_option(request: str | ComposeMapping) -> str:
    if not isinstance(request, dict):
        return f"--gpus={request}"
    if ids := ",".join(request.get("device_ids", ())):
        return f"--gpus=device={ids}"
    return f"--gpus={request.get('count', 'all')}"


def _real_name(document: ComposeMapping, section: str, name: str) -> str:
    """Return the name that the file's own `networks` or `volumes` gives one of them, if it does."""
    return str(_section(_section(document, section), name).get("name", name))
