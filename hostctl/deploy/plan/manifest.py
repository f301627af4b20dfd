"""A service as `node` knows it: plain JSON that names no engine."""

from typing import Any

from hostctl.agent.messages.codec import encode
from hostctl.agent.messages.service import Launch
from hostctl.agent.protocol import Json
from hostctl.agent.system.programs import SYSTEM_PATH
from hostctl.check.rules.conflicts import need_mib
from hostctl.engines import engine_of
from hostctl.engines.launch import launch_of, launch_revision, launch_settings, secrets_of
from hostctl.engines.models import model_path
from hostctl.engines.pipelines import ranks_of
from hostctl.inventory.model.fleet import RETIRED, Fleet, Host, Service

# An estimate, which is better after each start. It is no reason to touch a host.
_ADVISORY = ("need_mib",)


def manifest_of(fleet: Fleet, service: Service) -> Json:
    host = fleet.hosts[service.host]
    manifest: dict[str, Any] = {
        "name": service.name,
        "managed": service.managed,
        "state": service.state,
        "gpus": [gpu.for_node() for gpu in service.gpus],
        "memory": service.memory,
        "need_mib": {gpu.name: need_mib(service, gpu) for gpu in service.gpus},
        "ignore": list(service.ignore),
        "mounts": list(host.settings.mounts),
        "listen": service.listen,
        "port": service.port,
        "probe": encode(engine_of(service).probe(service)),
        "start_timeout": service.start_timeout,
        "drain_timeout": service.drain_timeout,
        "pipeline": service.pipeline and {"name": service.pipeline.name, "rank": service.pipeline.rank},
    }
    if not service.managed or service.state == RETIRED:
        return manifest | {"revision": None, "settings": {}, "user": None, "program": None, "files": []}
    launch = launch_of(fleet, service)
    return manifest | {
        "revision": launch_revision(launch),
        "settings": launch_settings(launch),
        "user": launch.user,
        "program": None if launch.container else launch.argv[0],
        "files": [model_path(service.model, host)] if service.model else [],
        "container": encode(launch.container),
        "pin_by_index": bool(launch.container) or engine_of(service).needs_gpu_index,
        "after": _loads_after(host, service),
        **_as_a_rank(fleet, service, launch),
    }


def _as_a_rank(fleet: Fleet, service: Service, launch: Launch) -> Json:
    if (ranks := ranks_of(fleet, service)) is None or service.runtime is None:
        return {}
    engine, container = engine_of(service), launch.container
    argv = engine.build_query(None if container else launch.argv[0])
    if argv and container:
        run = [container.engine, "run", "--rm", "--pull", "never", "--network", "none"]
        argv = [*run, *(["--entrypoint", argv[0]] if argv[0] else []), container.image, *argv[1:]]
    query = {"argv": argv, "path": SYSTEM_PATH, "pattern": engine.build_pattern, "declared": service.runtime.version}
    compared = argv and not any("pipeline-split" in rank.service.ignore for rank in ranks.members)
    return {"peers": [list(peer) for peer in engine.peers(ranks)], "build_query": query if compared else None}


def _loads_after(host: Host, service: Service) -> list[str]:
    """Services that share a card load one at a time, since each sizes itself by what it finds free."""
    earlier = [other for other in host.services.values() if other.name < service.name and other.state != RETIRED]
    # A rank waits for other hosts, and a hand-written unit may itself be ordered after this one.
    earlier = [other for other in earlier if other.managed and not other.pipeline]
    return sorted(other.name for other in earlier if any(gpu in other.gpus for gpu in service.gpus))


def differs(manifest: Json, record: Json) -> bool:
    return any(record.get(key) != value for key, value in manifest.items() if key not in _ADVISORY)


def secrets_for(fleet: Fleet, host: Host) -> dict[str, Json]:
    """By service, for those that have any. The fleet must have been read with its secrets."""
    found = {}
    for service in host.services.values():
        env = {name: secret.reveal() for name, secret in secrets_of(fleet, service).items()}
        if env or service.api_key:
            found[service.name] = {"env": env, "api_key": service.api_key and service.api_key.reveal()}
    return found


def has_secrets(fleet: Fleet, service: Service) -> bool:
    return bool(service.api_key or secrets_of(fleet, service))
