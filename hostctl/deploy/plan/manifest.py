"""A service of the inventory in the terms of its host, which knows no engine.

`status` builds manifests too, so nothing here may import Ansible, pydantic or Jinja.
"""

import math
from dataclasses import replace

from hostctl.agent.messages.service import Launch, Manifest, PipelineRank, Receiver, ServiceSecrets, State, VersionQuery
from hostctl.agent.system.programs import SYSTEM_PATH
from hostctl.check.rules.conflicts import need_mib
from hostctl.engines import engine_of, memory
from hostctl.engines.launch import build_launch, secret_variables, service_revision
from hostctl.engines.models import model_caches, required_files
from hostctl.engines.names import known_served_name
from hostctl.engines.pipelines import ranks_of
from hostctl.inventory.model.fleet import RETIRED, Fleet, Host, Service

DEFAULT_WATCHDOG_S = 120.0


def build_manifest(fleet: Fleet, service: Service) -> Manifest:
    """Return what the inventory asks of the service, with the launch and the probe that this hostctl would use."""
    host = fleet.hosts[service.host]
    engine = engine_of(service)
    manifest = Manifest(
        name=service.name,
        managed=service.managed,
        state=State(service.state),
        on_demand=service.on_demand,
        idle_timeout=_idle_timeout(service),
        aliases=service.aliases,
        served_name=known_served_name(service),
        model=service.model.name if service.model else None,
        gpus=tuple(gpu.spec() for gpu in service.gpus),
        declared_mib=service.memory,
        need_mib={gpu.name: need_mib(service, gpu) for gpu in service.gpus},
        ignore=service.ignore,
        mounts=host.settings.mounts,
        listen=service.listen,
        port=service.port,
        probe=replace(engine.probe(service), inner_port=service.container.port if service.container else None),
        start_timeout=service.start_timeout,
        drain_timeout=service.drain_timeout,
        watchdog=_watchdog(service),
        pipeline=PipelineRank(service.pipeline.name, service.pipeline.rank) if service.pipeline else None,
    )
    if not service.managed or service.state == RETIRED:
        return manifest
    launch = build_launch(fleet, service)
    ranks = ranks_of(fleet, service)
    return replace(
        manifest,
        launch=launch,
        revision=service_revision(fleet, service),
        merges_unit=True,
        program=None if launch.container else launch.argv[0],
        files=required_files(service, host),
        model_caches=model_caches(service, host),
        pin_by_index=launch.container is not None or engine.needs_gpu_index,
        loads_after=_loads_after(host, service),
        peers=tuple(engine.peers(ranks)) if ranks else (),
        link_ports=tuple(engine.link_ports(ranks)) if ranks else (),
        version_query=_version_query(fleet, service, launch),
        footprint=memory.predict(service, service.gpus).footprint if service.gpus else None,
    )


def _idle_timeout(service: Service) -> float | None:
    if not service.on_demand or math.isinf(service.idle_timeout):
        return None
    return service.idle_timeout


def _watchdog(service: Service) -> float | None:
    """Only of a model server in a unit of its own does hostctl know that silence means a hang."""
    if service.watchdog is None:
        return DEFAULT_WATCHDOG_S if service.managed and engine_of(service).serves_a_model else None
    return None if service.watchdog == math.inf else service.watchdog


def _loads_after(host: Host, service: Service) -> tuple[str, ...]:
    """Services that share a card load one at a time, since each sizes itself by what it finds free."""
    earlier = []
    for other in host.services.values():
        # A rank waits for other hosts, and a hand-written unit may itself be ordered after this one.
        takes_a_turn = other.managed and not other.pipeline and other.state != RETIRED
        shares_a_card = any(gpu in other.gpus for gpu in service.gpus)
        if other.name < service.name and takes_a_turn and shares_a_card:
            earlier.append(other.name)
    return tuple(sorted(earlier))


def _version_query(fleet: Fleet, service: Service, launch: Launch) -> VersionQuery | None:
    """Only the ranks of a pipeline are asked for their build."""
    if service.pipeline is None or service.runtime is None:
        return None
    if any("pipeline-split" in member.ignore for member in fleet.members(service)):
        return None
    engine = engine_of(service)
    container = launch.container
    argv = engine.build_query(None if container else launch.argv[0])
    if not argv:
        return None
    if container:
        entrypoint, *arguments = argv
        options = ["--rm", "--pull", "never", "--network", "none"]
        if entrypoint:
            options += ["--entrypoint", entrypoint]
        argv = [container.engine, "run", *options, container.image, *arguments]
    return VersionQuery(argv=argv, path=SYSTEM_PATH, pattern=engine.build_pattern, declared=service.runtime.version)


def has_secrets(fleet: Fleet, service: Service) -> bool:
    return bool(service.api_key or secret_variables(fleet, service))


def secrets_by_service(fleet: Fleet, host: Host) -> dict[str, ServiceSecrets]:
    """Return the secrets of the services that have any. The fleet must have been read with its secrets."""
    found = {}
    for service in host.services.values():
        if has_secrets(fleet, service):
            env = {name: secret.reveal() for name, secret in secret_variables(fleet, service).items()}
            keys = tuple(key.reveal() for key in service.api_keys)
            found[service.name] = ServiceSecrets(env, keys[0] if keys else None, keys[1:])
    return found


def build_receiver(host: Host) -> Receiver | None:
    """Return where the host is to send its messages. The fleet must have been read with its secrets."""
    notify = host.settings.notify
    if notify is None:
        return None
    url = notify.url.reveal() if notify.url else None
    command = tuple(word.reveal() for word in notify.command)
    return Receiver(host=host.name, url=url, command=command, format=notify.format)
