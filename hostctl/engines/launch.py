"""A managed service as the process that runs it. A change to any of this, and to nothing else, means a restart."""

import hashlib
import json
from dataclasses import replace
from typing import Any

from hostctl.agent.messages.codec import encode
from hostctl.agent.messages.service import SERVICE_USER, ContainerLaunch, Launch
from hostctl.engines import containers, engine_of
from hostctl.engines.models import model_environment, model_path
from hostctl.engines.pipelines import ranks_of
from hostctl.engines.runtimes import container_engine, image_tag, program_path, with_search_paths
from hostctl.inventory.model.fleet import RETIRED, Container, Fleet, Service
from hostctl.inventory.model.rules import DEVICE_VARIABLES
from hostctl.inventory.model.values import Secret


def launch_settings(launch: Launch) -> dict[str, Any]:
    # Empty fields are left out, so that adding one to the class restarts nothing.
    return {key: value for key, value in encode(launch).items() if value}


def launch_revision(launch: Launch) -> str:
    return hashlib.sha256(json.dumps(launch_settings(launch), sort_keys=True).encode()).hexdigest()[:12]


def launch_of(fleet: Fleet, service: Service) -> Launch:
    members = [member for member in fleet.members(service) if member.managed and member.state != RETIRED]
    ranks = [launch_revision(_launch_alone(fleet, member)) for member in members] if service.pipeline else []
    return replace(_launch_alone(fleet, service), ranks=ranks)


def revision_of(fleet: Fleet, service: Service) -> str | None:
    return launch_revision(launch_of(fleet, service)) if service.managed and service.state != RETIRED else None


def secrets_of(fleet: Fleet, service: Service) -> dict[str, Secret]:
    """The variables that reach the service through a file that only root can read."""
    token, variable = fleet.hosts[service.host].settings.hf_token, engine_of(service).key_variable
    return {
        **({"HF_TOKEN": token} if token and service.model and service.model.hf else {}),
        **service.secret_env,
        **({variable: service.api_key} if variable and service.api_key else {}),
    }


def engine_arguments(fleet: Fleet, service: Service) -> list[str]:
    """The model and flags that the engine receives, wherever it runs."""
    engine, ranks = engine_of(service), ranks_of(fleet, service)
    model = model_path(service.model, fleet.hosts[service.host]) if service.model else None
    return engine.rank_arguments(ranks, model) if ranks else engine.arguments(service, model)


def engine_environment(fleet: Fleet, service: Service) -> dict[str, str]:
    assert service.runtime is not None
    return {
        **({} if service.gpus else dict.fromkeys(DEVICE_VARIABLES, "")),
        **engine_of(service).environment(ranks_of(fleet, service)),
        **model_environment(service.model, fleet.hosts[service.host]),
        **service.runtime.env,
        **service.env,
    }


def _launch_alone(fleet: Fleet, service: Service) -> Launch:
    assert service.runtime is not None
    launch = Launch(
        argv=engine_arguments(fleet, service),
        env=engine_environment(fleet, service),
        user=service.user or SERVICE_USER,
        gpus=[gpu.uuid or gpu.pci or gpu.vendor for gpu in service.gpus],
        secret_names=sorted(secrets_of(fleet, service)),
        directives={name: {key: list(lines) for key, lines in part.items()} for name, part in service.unit.items()},
    )
    launch, key_path = _with_key_file(launch, service)
    if service.runtime.image:
        return _in_container(launch, fleet, service, key_path)
    command = engine_of(service).command(service, program_path(service))
    return replace(launch, argv=[*command, *launch.argv], env=with_search_paths(service, launch.env))


def _with_key_file(launch: Launch, service: Service) -> tuple[Launch, str | None]:
    engine = engine_of(service)
    if not (engine.key_file and service.api_key):
        return launch, None
    folder = f"hostctl-keys/{containers.container_name(service)}"
    path = f"/run/{folder}/{engine.key_file.name}"
    # A container's own user must read what root wrote. The folder still keeps the host's users out.
    umask = "022" if service.user and service.runtime and service.runtime.image else "077"
    # printf is the shell's own, so the key is in no process's arguments.
    write = ["/bin/sh", "-c", f'umask {umask}; printf "$0" "${engine.key_variable}" >"$1"', engine.key_file.template]
    argv = [*launch.argv, engine.key_file.flag, path]
    return replace(launch, argv=argv, before=[[*write, path]], private_folder=folder), path


def _in_container(launch: Launch, fleet: Fleet, service: Service, key_path: str | None) -> Launch:
    runtime, settings = service.runtime, service.container or Container()
    assert runtime is not None
    client, image = container_engine(runtime), image_tag(runtime)
    options = containers.run_options(service, fleet.hosts[service.host], launch.env, launch.secret_names)
    if key_path:
        options += ["--volume", f"{key_path}:{key_path}:ro"]
    words = [*engine_of(service).subcommand(settings.entrypoint), *launch.argv] if runtime.pass_args else []
    commands = containers.lifecycle(service)
    published = service.is_published
    return replace(
        launch,
        argv=[client, "run", *options, image, *words],
        env={},
        user="root",
        before=[*commands["before"], *launch.before],
        stop=commands["stop"],
        after=commands["after"],
        container=ContainerLaunch(
            engine=client, name=containers.container_name(service), image=image, published=published
        ),
    )
