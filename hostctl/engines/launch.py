"""A managed service as the process that runs it.

The revision hashes what the inventory asks for, and a new revision means a restart. So the same inventory must give the
same revision in every release: whatever hostctl comes to add on its own accord goes through `Additions`.
"""

import hashlib
import json
from dataclasses import field, replace

from hostctl.agent.frozen import frozen
from hostctl.agent.messages.codec import encode
from hostctl.agent.messages.service import SERVICE_USER, ContainerLaunch, Launch
from hostctl.engines import containers, engine_of
from hostctl.engines.api_keys import key_file, key_variables
from hostctl.engines.flags import secret_word
from hostctl.engines.host_choices import with_host_choices
from hostctl.engines.models import model_environment, model_path, projector_path
from hostctl.engines.pipelines import ranks_of
from hostctl.engines.runtimes import container_engine, image_tag, program_path, with_search_paths
from hostctl.inventory.model.fleet import RETIRED, Container, Fleet, Service
from hostctl.inventory.model.rules import DEVICE_VARIABLES
from hostctl.inventory.model.values import Secret, secret_references


@frozen
class Additions:
    """What is in the launch and not in the revision. A change to it is pending until the service's next restart."""

    arguments: list[str] = field(default_factory=list)
    environment: dict[str, str] = field(default_factory=dict)
    command: list[str] = field(default_factory=list)
    """This and the volumes are for an image."""
    volumes: list[str] = field(default_factory=list)


def build_launch(fleet: Fleet, service: Service) -> Launch:
    """Return the process as this hostctl would start it. The service must be managed, and not retired."""
    launch = with_host_choices(_assemble(fleet, service, _additions(service)), service, fleet.hosts[service.host])
    return replace(launch, ranks=_rank_revisions(fleet, service))


def service_revision(fleet: Fleet, service: Service) -> str | None:
    """Return a hash of what the inventory asks of the process, or None if hostctl starts none."""
    if not _has_launch(service):
        return None
    return _hash(replace(_as_revised(fleet, service), ranks=_rank_revisions(fleet, service)))


def secret_variables(fleet: Fleet, service: Service) -> dict[str, Secret]:
    """Return the variables that reach the service through a file that only root can read."""
    variables = {}
    token = fleet.hosts[service.host].settings.hf_token
    if token and service.model and service.model.hf:
        variables["HF_TOKEN"] = token
    variables.update(service.secret_env)
    variables.update(key_variables(service))
    return variables


def engine_arguments(fleet: Fleet, service: Service) -> list[str]:
    """Return the model and flags that the inventory gives the engine, wherever it runs."""
    engine = engine_of(service)
    host = fleet.hosts[service.host]
    model = model_path(service.model, host) if service.model else None
    ranks = ranks_of(fleet, service)
    as_it_listens = replace(service, port=service.inner_port)
    words = engine.rank_arguments(ranks, model) if ranks else engine.arguments(as_it_listens, model)
    if projector := projector_path(service.model, host):
        words += engine.projector_arguments(service, projector)
    if service.draft:
        words += engine.draft_arguments(service, model_path(service.draft, host))
    return words


def engine_environment(fleet: Fleet, service: Service) -> dict[str, str]:
    """Return the variables that the inventory gives the engine. A service with no GPU is shown none."""
    assert service.runtime is not None
    return {
        **({} if service.gpus else dict.fromkeys(DEVICE_VARIABLES, "")),
        **engine_of(service).environment(ranks_of(fleet, service)),
        **model_environment(service.model, fleet.hosts[service.host]),
        **service.runtime.env,
        **service.env,
    }


def _additions(service: Service) -> Additions:
    assert service.runtime is not None
    engine = engine_of(service)
    users_variables = service.runtime.env | service.env
    added = {}
    for name, value in engine.added_environment(service).items():
        if name not in users_variables:
            added[name] = value
        elif name == "PYTHONPATH" and value not in users_variables[name].split(":"):
            # Both lists of folders are needed.
            added[name] = f"{users_variables[name]}:{value}"
    additions = Additions(engine.added_arguments(service), added)
    if not service.runtime.image:
        return additions
    return replace(additions, command=engine.added_command(service), volumes=engine.added_volumes(service))


def _has_launch(service: Service) -> bool:
    return service.managed and service.state != RETIRED


def _hash(launch: Launch) -> str:
    # Empty fields are left out, so that adding one to the class restarts nothing.
    settings = {key: value for key, value in encode(launch).items() if value}
    return hashlib.sha256(json.dumps(settings, sort_keys=True).encode()).hexdigest()[:12]


def _rank_revisions(fleet: Fleet, service: Service) -> list[str]:
    if service.pipeline is None:
        return []
    return [_hash(_as_revised(fleet, member)) for member in fleet.members(service) if _has_launch(member)]


def _as_revised(fleet: Fleet, service: Service) -> Launch:
    """Return what the revision counts. Directives merged in through `extends` are compared apart from it."""
    if service.nearest_unit is not None:
        service = replace(service, unit=service.nearest_unit)
    return _assemble(fleet, service, Additions())


def _assemble(fleet: Fleet, service: Service, additions: Additions) -> Launch:
    assert service.runtime is not None
    launch = Launch(
        argv=engine_arguments(fleet, service) + additions.arguments,
        env=engine_environment(fleet, service) | additions.environment,
        user=service.user or SERVICE_USER,
        gpus=[gpu.uuid or gpu.pci or gpu.vendor for gpu in service.gpus],
        secret_names=sorted(secret_variables(fleet, service)),
        secret_arguments=sorted({secret_word(name) for name in secret_references(service.args)}),
        directives={name: {key: list(lines) for key, lines in part.items()} for name, part in service.unit.items()},
    )
    launch, key_path = _with_key_file(launch, service)
    if service.runtime.image:
        return _in_container(launch, fleet, service, key_path, additions)
    command = engine_of(service).command(service, program_path(service))
    return replace(launch, argv=[*command, *launch.argv], env=with_search_paths(service, launch.env))


def _with_key_file(launch: Launch, service: Service) -> tuple[Launch, str | None]:
    """Return the launch of an engine that reads its API key from a file, and that file's path."""
    file = key_file(service)
    if file is None:
        return launch, None
    folder = f"hostctl-keys/{containers.container_name(service)}"
    path = f"/run/{folder}/{file.name}"
    # A container's own user must read what root wrote. The folder still keeps the host's users out.
    umask = "022" if service.user and service.runtime and service.runtime.image else "077"
    # printf is the shell's own, so the key is in no process's arguments.
    write = ["/bin/sh", "-c", f'umask {umask}; printf "$0" "${file.variable}" >"$1"', file.template]
    argv = [*launch.argv, file.flag, path]
    return replace(launch, argv=argv, before=[[*write, path]], private_folder=folder), path


def _in_container(launch: Launch, fleet: Fleet, service: Service, key_path: str | None, additions: Additions) -> Launch:
    runtime = service.runtime
    assert runtime is not None
    client = container_engine(runtime)
    image = image_tag(runtime)
    options = containers.run_options(service, fleet.hosts[service.host], launch.env, launch.secret_names)
    if key_path:
        options += ["--volume", f"{key_path}:{key_path}:ro"]
    for volume in additions.volumes:
        options += ["--volume", volume]
    argv = [client, "run", *options, image]
    if runtime.pass_args:
        entrypoint = (service.container or Container()).entrypoint
        argv += [*additions.command, *engine_of(service).subcommand(entrypoint), *launch.argv]
    commands = containers.lifecycle(service)
    name = containers.container_name(service)
    return replace(
        launch,
        argv=argv,
        env={},
        user="root",
        before=[*commands["before"], *launch.before],
        stop=commands["stop"],
        after=commands["after"],
        container=ContainerLaunch(engine=client, name=name, image=image, published=service.is_published),
    )
