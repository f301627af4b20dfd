"""How a host asks a service's own program, or image, whether it takes the service's flags."""

from hostctl.agent.messages.flags import FlagQuery
from hostctl.engines import containers, engine_of
from hostctl.engines.checks import checks_for
from hostctl.engines.launch import engine_arguments, engine_environment
from hostctl.engines.memory import other_models
from hostctl.engines.runtimes import container_engine, image_tag, program_path
from hostctl.inventory.model.fleet import Container, Fleet, Service

# With a directive that starts like one of these, a unit sees other files or variables than a program that is just run.
_CONTEXT_DIRECTIVES = (
    "Environment", "Root", "Bind", "Exec", "Runtime", "State", "Cache", "Logs", "LoadCred", "Working",
)  # fmt: skip


def flag_query_for(fleet: Fleet, service: Service) -> FlagQuery | None:
    """Return what to ask of the service's program, or None if hostctl does not pass it flags that it can list."""
    engine = engine_of(service)
    runtime = service.runtime
    if engine.help_option is None or runtime is None or not runtime.pass_args or not service.managed:
        return None
    if runtime.image:
        client = container_engine(runtime)
        name = f"{containers.container_name(service)}.asking"
        options = containers.flag_probe_options(service, fleet.hosts[service.host], engine_environment(fleet, service))
        subcommand = engine.subcommand((service.container or Container()).entrypoint)
        command = [
            client,
            "run",
            "--name",
            name,
            *options,
            image_tag(runtime),
            *engine.added_command(service),
            *subcommand,
        ]
        cleanup = [client, "rm", "--force", name]
        timeout_s = 2 * engine.help_option.timeout_s
    else:
        command = engine.command(service, program_path(service))
        cleanup = None
        timeout_s = engine.help_option.timeout_s
    return FlagQuery(
        command=command,
        cleanup=cleanup,
        help_flag=engine.help_option.flag,
        flags=_flags_with_replacements(fleet, service),
        other_models=[name for name in other_models(service) if name.startswith("/")],
        abbreviates=engine.flags.abbreviates,
        dry_run=engine.dry_run_arguments(service),
        timeout_s=timeout_s,
        as_in_unit=_runs_as_in_unit(service),
    )


def _flags_with_replacements(fleet: Fleet, service: Service) -> dict[str, str | None]:
    engine = engine_of(service)
    dropped_flags = checks_for(engine).dropped_flags
    replacements = {}
    for flag in engine.flags.parse(engine_arguments(fleet, service)):
        dropped = dropped_flags.get(flag.name)
        replacements[flag.spelling] = dropped.instead if dropped else None
    return replacements


def _runs_as_in_unit(service: Service) -> bool:
    if service.container and service.container.run_args:
        return False
    return not any(directive.startswith(_CONTEXT_DIRECTIVES) for directive in service.unit.get("Service", ()))
