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

Service = dict[str, Any]
_OPTIONS = {
    "cap_add": "cap-add", "cap_drop": "cap-drop", "cpus": "cpus", "cpuset": "cpuset-cpus", "devices": "device",
    "dns": "dns", "extra_hosts": "add-host", "group_add": "group-add", "hostname": "hostname", "ipc": "ipc",
    "labels": "label", "mem_limit": "memory", "network_mode": "network", "pid": "pid", "platform": "platform",
    "runtime": "runtime", "security_opt": "security-opt", "shm_size": "shm-size", "sysctls": "sysctl", "tmpfs": "tmpfs",
    "user": "user", "userns_mode": "userns", "working_dir": "workdir",
}  # fmt: skip
_SWITCHES = {"init": "init", "privileged": "privileged", "read_only": "read-only"}
_READ_APART = {
    "command", "container_name", "deploy", "entrypoint", "env_file", "environment", "extends", "gpus", "image",
    "networks", "ports", "ulimits", "volumes", "restart", "stdin_open", "tty",
}  # fmt: skip
_MAX_EXTENDS = 10


def import_compose(texts: Sequence[str], around: ImportContext) -> ImportResult:
    """`texts` is the file, then its override."""
    env = syntax.dotenv(around.read(posixpath.join(around.folder, ".env")) or "", around.environ) | dict(around.environ)
    document: Service = {}
    result = ImportResult()
    try:
        for text in texts:
            document = _merged(document, _document(text, env))
        for name in document["services"]:
            result += _import_service(name, _extended(name, document, env, around), document, env, around)
    except (AttributeError, KeyError, TypeError) as error:
        raise InvalidInput("it does not have the shape of a Compose file; `docker compose config` says why") from error
    if "include" in document:
        result += ImportResult(warnings=("`include` was not followed: import those files one by one",))
    return result


def _document(text: str, env: Mapping[str, str]) -> Service:
    document: Service = syntax.interpolated(syntax.load(text), env)
    document["services"] = {name: service or {} for name, service in (document.get("services") or {}).items()}
    for service in document["services"].values():
        if isinstance(variables := service.get("environment"), list):
            kind = syntax.OverrideMapping if isinstance(variables, syntax.Override) else dict
            service["environment"] = kind((each.split("=")[0], [*each.split("=", 1), None][1]) for each in variables)
    return document


def _merged(base: Any, over: Any, key: str = "") -> Any:
    if isinstance(over, syntax.Override):
        return over
    if isinstance(base, list) and isinstance(over, list) and key in ("volumes", "devices"):
        return list({_target(item): item for item in base + over}.values())
    if isinstance(base, dict) and isinstance(over, dict):
        return base | {name: _merged(base.get(name), value, name) for name, value in over.items()}
    if isinstance(base, list) and isinstance(over, list) and key not in ("command", "entrypoint"):
        return base + [item for item in over if item not in base]
    return over


def _target(mount: str | Service) -> str:
    """Compose tells volumes, and devices, apart by their path in the container."""
    return mount.split(":")[:2][-1] if isinstance(mount, str) else str(mount.get("target", mount))


def _extended(name: str, document: Service, env: Mapping[str, str], around: ImportContext) -> Service:
    service = link = document["services"][name]
    for _ in range(_MAX_EXTENDS):
        if not (parent := link.get("extends")):
            return dict(service)
        parent = {"service": parent} if isinstance(parent, str) else parent
        if "file" in parent:
            text = around.read(posixpath.join(around.folder, parent["file"]))
            if text is None:
                raise InvalidInput(f"{name} extends {parent['file']}, which could not be read; put it beside this file")
            document = _document(text, env)
        link = document["services"][parent["service"]]
        service = _merged(link, service)
    raise InvalidInput(f"the `extends` of {name} loops, or goes more than {_MAX_EXTENDS} deep")


def _import_service(
    name: str, service: Service, document: Service, env: Mapping[str, str], around: ImportContext
) -> ImportResult:
    variables, warnings = _environment(service, env, around)
    argv = ["docker", "run", *_options(service, document, around.folder)]
    argv += [f"--env={key}={value}" for key, value in variables.items()]
    if service.get("entrypoint") is not None:
        argv.append(f"--entrypoint={json.dumps(_words(service['entrypoint'], name))}")
    argv += [service.get("image") or name, *_words(service.get("command"), name)]
    left_out = [key for key in service if key not in {*_OPTIONS, *_SWITCHES, *_READ_APART} and key[:2] != "x-"]
    if set(deploy := service.get("deploy") or {}) - {"resources"} or "limits" in deploy.get("resources", {}):
        left_out.append("deploy (but for its GPUs)")
    warnings += [f"not carried over: {', '.join(left_out)}"] * bool(left_out)
    warnings += ["it is built from source: build the image, and give the runtime its name"] * ("image" not in service)

    return follow(SourceCommand(tuple(argv)), around).map_services(
        lambda found: found.with_changes(name=name).with_warnings(*warnings)
    )


def _words(command: str | list[str] | None, name: str) -> list[str]:
    try:
        words = shlex.split(command) if isinstance(command, str) else [word or "" for word in command or ()]
    except ValueError:
        raise InvalidInput(f"a quote in the command of {name} is never closed") from None
    return words


def _listed(value: Any) -> list[Any]:
    if isinstance(value, dict):
        return [f"{key}={item}" for key, item in value.items()]
    return value if isinstance(value, list) else [] if value is None else [value]


def _environment(service: Service, env: Mapping[str, str], around: ImportContext) -> tuple[dict[str, str], list[str]]:
    variables: dict[str, str] = {}
    warnings = []
    for file in _listed(service.get("env_file")):
        path = file if isinstance(file, str) else file["path"]
        text = around.read(posixpath.join(around.folder, path))
        if text is None:
            warnings.append(f"{path} could not be read, so its variables are missing")
        variables |= syntax.dotenv(text or "", env)
    for name, value in (service.get("environment") or {}).items():
        if value is not None or name in env:
            variables[name] = env[name] if value is None else value
        else:
            warnings.append(f"{name} is passed on from the caller, where it is not set")
    return variables, warnings


def _options(service: Service, document: Service, folder: str) -> Iterator[str]:
    for key, option in _OPTIONS.items():
        yield from (f"--{option}={value}" for value in _listed(service.get(key)))
    yield from (f"--{option}" for key, option in _SWITCHES.items() if str(service.get(key)).lower() == "true")
    for port in _listed(service.get("ports")):
        if isinstance(port, dict):
            port = ":".join(port[key] for key in ("host_ip", "published", "target") if port.get(key))
        yield f"--publish={port}"
    yield from (_volume(volume, document, folder) for volume in _listed(service.get("volumes")))
    for network in service.get("networks") or ():
        yield f"--network={((document.get('networks') or {}).get(network) or {}).get('name', network)}"
    for name, limit in (service.get("ulimits") or {}).items():
        yield f"--ulimit={name}={limit['soft'] + ':' + limit['hard'] if isinstance(limit, dict) else limit}"
    reserved = (service.get("deploy") or {}).get("resources", {}).get("reservations", {}).get("devices")
    for request in _listed(reserved) + _listed(service.get("gpus")):
        request = request if isinstance(request, dict) else {"count": request}
        ids = ",".join(request.get("device_ids", ()))
        yield f"--gpus=device={ids}" if ids else f"--gpus={request.get('count', 'all')}"


def _volume(volume: str | Service, document: Service, folder: str) -> str:
    if isinstance(volume, dict):
        if volume.get("type") == "tmpfs":
            return f"--tmpfs={volume['target']}"
        mode = "ro" if str(volume.get("read_only")).lower() == "true" else None
        volume = ":".join(filter(None, [volume.get("source"), volume["target"], mode]))
    source, colon, rest = volume.partition(":")
    if source.startswith("."):
        source = posixpath.normpath(posixpath.join(folder, source))
    source = ((document.get("volumes") or {}).get(source) or {}).get("name", source)
    return f"--volume={source}{colon}{rest}"
