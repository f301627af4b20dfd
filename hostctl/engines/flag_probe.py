"""How a host asks a service's own program, or image, whether it takes the service's flags."""

from itertools import pairwise

from hostctl.agent.messages.flags import FlagQuery
from hostctl.engines import containers, engine_of
from hostctl.engines.flag_history import DROPPED
from hostctl.engines.flags import FLAG
from hostctl.engines.launch import engine_arguments, engine_environment
from hostctl.engines.memory import other_models
from hostctl.engines.runtimes import container_engine, image_tag, program_path
from hostctl.inventory.model.fleet import Container, Fleet, Service

HELP = {"llamacpp": "--help", "vllm": "--help=all", "sglang": "--help"}
# The Python engines import all of PyTorch before they print.
TIMEOUT_S = {"llamacpp": 15, "vllm": 120, "sglang": 120}
# Merely reading these empties a file, or connects to other hosts.
ACTIVE_FLAGS = ("--log-file", "--log_file", "--rpc")
# With these a unit sees other files or variables than a program that is simply run.
SURROUNDINGS = ("Environment", "Root", "Bind", "Exec", "Runtime", "State", "Cache", "Logs", "LoadCred", "Working")


def flag_query_for(fleet: Fleet, service: Service) -> FlagQuery | None:
    """None where there is nothing to ask."""
    engine, runtime = engine_of(service), service.runtime
    if engine.name not in HELP or runtime is None or not (runtime.pass_args and service.managed):
        return None
    settings, words = service.container or Container(), engine_arguments(fleet, service)
    if runtime.image:
        client, name = container_engine(runtime), f"{containers.container_name(service)}.asking"
        options = containers.asking_options(service, fleet.hosts[service.host], engine_environment(fleet, service))
        command = [client, "run", "--name", name, *options, image_tag(runtime), *engine.subcommand(settings.entrypoint)]
        after = [client, "rm", "--force", name]
    else:
        command, after = engine.command(service, program_path(service)), None
    flags = {flag.spelling: DROPPED[engine.name].get(flag.name) for flag in engine.flags.parse(words)}
    return FlagQuery(
        command=command,
        cleanup=after,
        help_flag=HELP[engine.name],
        flags={spelling: dropped.instead if dropped else None for spelling, dropped in flags.items()},
        other_models=[name for name in other_models(service) if name.startswith("/")],
        abbreviates=engine.name != "llamacpp",
        dry_run=_passive(engine.flags.words(service.args))
        if engine.name == "llamacpp" and engine.has_api(service)
        else None,
        timeout_s=TIMEOUT_S[engine.name] * (2 if runtime.image else 1),
        as_in_unit=not (settings.run_args or any(k.startswith(SURROUNDINGS) for k in service.unit.get("Service", ()))),
    )


def _passive(words: list[str]) -> list[str]:
    pairs = pairwise(["", *words])
    return [
        word
        for before, word in pairs
        if word not in ACTIVE_FLAGS and (before not in ACTIVE_FLAGS or FLAG.fullmatch(word))
    ]
