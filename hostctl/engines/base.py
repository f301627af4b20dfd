"""What every engine declares about how it is run. The defaults suit a program that hostctl knows nothing about."""

import re
from collections.abc import Callable, Iterator, Mapping
from typing import TYPE_CHECKING, NamedTuple

from hostctl.agent.frozen import frozen
from hostctl.agent.messages.service import Metrics, Probe, ProofRequest
from hostctl.engines.flags import Flag, FlagRules
from hostctl.engines.pipelines import Ranks, is_worker
from hostctl.inventory.model.fleet import Service

if TYPE_CHECKING:  # `status` has no use for it.
    from hostctl.agent.messages.artifacts import BuildStep

Version = tuple[int, ...]
"""A release like (0, 19, 0), or a build number like (9222,)."""


class InvalidKey(NamedTuple):
    """Something in a service's entry that keeps hostctl from writing its unit."""

    key: str
    """The key at fault, or "" for the entry as a whole."""
    message: str
    """What is wrong, and what to do."""


@frozen
class KeyFile:
    """How an engine that reads no variable gets its API key."""

    flag: str
    name: str
    template: str
    """The file's text, as a format for printf."""
    variable: str
    """The secret variable whose value goes into that text."""


@frozen
class KeyList:
    """How an engine gets several API keys, of which it accepts any."""

    variable: str
    join: Callable[[list[str]], str]
    """Makes the variable's value of the keys."""
    separator: str | None = None
    """What it splits the value of its own flag or variable at, if anything."""


@frozen
class HelpOption:
    """How to make an engine list every flag that it takes."""

    flag: str
    timeout_s: int


class Engine:
    name: str
    """The name of its folder and of its template, and what the inventory calls it."""
    title: str
    """What its makers call it."""
    serves_a_model = False
    """Whether hostctl gives it a model and a port, and proves it with a request."""

    flags = FlagRules()
    written_flags: Mapping[str, str] = {}
    """The flags that hostctl writes, by usual name, with the inventory key that sets each ("" if none does)."""
    pipeline_flags: frozenset[str] = frozenset()
    """The flags that hostctl writes for a member of a pipeline."""
    input_flags: frozenset[str] = frozenset()
    """The flags, by usual name, whose values may name files that it reads. A container gets those mounted."""
    help_option: HelpOption | None = None
    """With this, a host checks a service's flags against its program before anything stops."""

    key_variable: str | None = None
    """The environment variable that takes the API key."""
    key_file: KeyFile | None = None
    key_list: KeyList | None = None
    """It is None for an engine that takes only one key."""

    needs_gpu_index = False
    """Whether some release of it fails on a UUID in CUDA_VISIBLE_DEVICES."""
    shares_memory = False
    """Whether its processes talk through /dev/shm, of which a container has little."""
    build_pattern = r"^(?:\w+ version: )?(\d+\.\d+[\w.]*)(?:\+\S*)?$"
    """Finds the build in what `build_query` prints."""
    cmake_options: tuple[str, ...] = ()
    """Options for a git runtime. A change here makes every such runtime a new one, to be built and restarted."""

    def program(self, service: Service) -> str | None:
        """Return its name among the programs of a pip or git runtime, or None if it is named after the project."""
        return None

    def renamed_program(self, program: str) -> str | None:
        """Return the path that newer releases give the program at this path, if they have renamed it."""
        return None

    def pythons(self, service: Service) -> tuple[str, ...]:
        """Return the versions of Python that its pip runtime takes, the best first, or none if any will do."""
        return ()

    def build_steps(self, service: Service) -> "tuple[BuildStep, ...]":
        """Return what a new pip runtime must run before it counts as built. A change here rebuilds nothing."""
        return ()

    def command(self, service: Service, program: str) -> list[str]:
        """Return the words before the arguments, given the path of the runtime's program."""
        return [program, *self.subcommand(program)]

    def subcommand(self, program: str | None) -> list[str]:
        """Return the words that make this program serve. None stands for an image's own entrypoint."""
        return []

    def arguments(self, service: Service, model_path: str | None) -> list[str]:
        """Return the model and the flags."""
        return self.flags.words(service.args)

    def rank_arguments(self, ranks: Ranks, model_path: str | None) -> list[str]:
        """Return the model and the flags of a member of a pipeline."""
        return self.arguments(ranks.own.service, model_path)

    def projector_arguments(self, service: Service, path: str) -> list[str]:
        """Return the flags that load the model's projector, or none if the user's own flags decide that."""
        return []

    def draft_arguments(self, service: Service, path: str) -> list[str]:
        """Return the flags that load the service's `draft`. They follow the user's."""
        return []

    def environment(self, ranks: Ranks | None) -> dict[str, str]:
        """Return default variables, which the inventory's `env` overrides."""
        return {}

    def added_arguments(self, service: Service) -> list[str]:
        """Return flags that hostctl adds of its own accord. They come last, so leave out any that the user gives.

        What the methods above return is hashed into the service's revision, so a change there restarts services. These
        flags are not: a change to them is pending until the service's next restart.
        """
        return []

    def added_environment(self, service: Service) -> dict[str, str]:
        """Return variables that hostctl adds of its own accord. They restart nothing, and the user's `env` wins."""
        return {}

    def added_command(self, service: Service) -> list[str]:
        """Return words that hostctl puts before an image's arguments of its own accord. They restart nothing."""
        return []

    def added_volumes(self, service: Service) -> list[str]:
        """Return volumes that hostctl gives an image of its own accord. They restart nothing."""
        return []

    def peers(self, ranks: Ranks) -> list[tuple[str, int]]:
        """Return the addresses and ports that must be open before this rank starts."""
        return []

    def link_ports(self, ranks: Ranks) -> list[int]:
        """Return the ports of the connections that this rank keeps to the others, and cannot go on without."""
        return []

    def has_api(self, service: Service) -> bool:
        return self.serves_a_model and not is_worker(service)

    def rules_out_chat(self, flag: Flag) -> bool:
        """Whether this flag makes it a server that only embeds, reranks or classifies."""
        return False

    def probe(self, service: Service) -> Probe:
        """Return how a host checks the service, in terms that name no engine."""
        return Probe(health=service.health)

    def invalid_keys(self, service: Service) -> Iterator[InvalidKey]:
        """Yield whatever in the entry this engine cannot run."""
        if self.serves_a_model and service.model is None:
            yield InvalidKey("", "needs a model")
        if self.has_api(service) and service.port is None:
            yield InvalidKey("", "needs a port")

    def build_query(self, program: str | None) -> list[str] | None:
        """Return a command that prints which build this is.

        In an image, `program` is None, and a first word of "" stands for the image's entrypoint.
        """
        return None

    def parse_version(self, text: str) -> Version | None:
        """Read a version from a runtime's `version`, a git tag or an image tag."""
        # One digit only, since vendors number their own images by year and month.
        match = re.match(r"v?(\d)\.(\d{1,3})(?:\.(\d{1,3}))?", text)
        if match is None:
            return None
        return tuple(int(part or 0) for part in match.groups())

    def dry_run_arguments(self, service: Service) -> list[str] | None:
        """Return the user's arguments for a run that checks their values and loads nothing, if it can make one."""
        return None

    def flags_in_environment(self, env: Mapping[str, str]) -> list[Flag]:
        """Return the flags that these variables stand for."""
        return []

    def user_flags(self, service: Service) -> list[Flag]:
        """Return the flags in the service's `args`."""
        return self.flags.parse(self.flags.words(service.args))

    def flag_text(self, service: Service, name: str) -> str | None:
        """Return the last value that the service's variables or `args` give a flag."""
        env = service.runtime.env | service.env if service.runtime else service.env
        flags = [*self.flags_in_environment(env), *self.user_flags(service)]
        values = [flag.values[0] for flag in flags if flag.name == name and flag.values]
        return values[-1] if values else None

    def has_user_flag(self, service: Service, *names: str) -> bool:
        return any(flag.name in names for flag in self.user_flags(service))


def bind_address(service: Service) -> str:
    """Return the address for the engine's own --host.

    In a container with its own network the engine takes any caller, and publishing the port applies `listen`.
    """
    return service.listen if service.uses_host_network else "0.0.0.0"


def served_name(service: Service) -> str:
    """Return the model's name in the API: as set, else its repository if it is a whole one, else its inventory name."""
    if service.served_name:
        return service.served_name
    if service.model is None:
        return service.name
    if service.model.hf and service.model.is_whole_repository:
        return service.model.hf
    return service.model.name


def openai_probe(
    service: Service, *request_metrics: str, progress: tuple[str, ...] = (), tls: bool = False, prefix: str = ""
) -> Probe:
    """Return the probe for a server with OpenAI's API, whose requests in flight are the sum of these metrics.

    It asks for only two tokens, since clients queue behind them; or for one result if the server embeds or reranks.
    """
    model = model_field(service)
    # A token may have no text, and not every server counts its tokens.
    generated = ("choices.0.text", "usage.completion_tokens")
    requests = (
        ProofRequest(f"{prefix}/v1/completions", {**model, "prompt": "One", "max_tokens": 2}, "choices", generated),
        ProofRequest(f"{prefix}/v1/embeddings", {**model, "input": "ready"}, "data", ("data.0.embedding",)),
        ProofRequest(f"{prefix}/v1/rerank", {**model, "query": "ready", "documents": ["ready"]}, "results"),
    )
    in_flight = Metrics(f"{prefix}/metrics", request_metrics)
    headway = Metrics(f"{prefix}/metrics", progress) if progress else None
    return Probe(service.health or f"{prefix}/health", requests, in_flight, tls=tls, prefix=prefix, progress=headway)


def model_field(service: Service) -> dict[str, str]:
    """Return the part of a request that names the service's model. It is empty if the host must ask for the name."""
    # A hand-written unit or an image that ignores arguments has its own name for the model.
    hostctl_names_it = service.managed and service.runtime is not None and service.runtime.pass_args
    return {"model": served_name(service)} if service.served_name or hostctl_names_it else {}
