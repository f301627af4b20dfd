"""What every engine says about itself. The defaults suit a program that hostctl knows nothing about."""

import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass

from hostctl.agent.messages.service import Metrics, Probe, ProofRequest
from hostctl.engines.flags import FlagRules
from hostctl.engines.pipelines import Ranks, is_worker
from hostctl.inventory.model.fleet import Service


@dataclass(frozen=True)
class KeyFile:
    """How an engine that reads no variable gets its API key."""

    flag: str
    name: str
    template: str
    """The file's text, for printf."""


class Engine:
    name: str
    flags = FlagRules()
    written_flags: Mapping[str, str] = {}
    """The flags that hostctl writes, by usual name, and the inventory key that sets each."""
    key_variable: str | None = None
    """The environment variable that takes the API key."""
    key_file: KeyFile | None = None
    pipeline_flags: frozenset[str] = frozenset()
    """The flags that hostctl writes for a member of a pipeline."""
    serves_a_model = False
    needs_gpu_index = False
    """Whether some release of it fails on a UUID in CUDA_VISIBLE_DEVICES."""
    shares_memory = False
    """Whether its processes talk through /dev/shm, of which a container has little."""
    build_pattern = r"^(?:\w+ version: )?(\d+\.\d+[\w.]*)(?:\+\S*)?$"
    """Finds the build in what `build_query` prints."""
    cmake_options: tuple[str, ...] = ()
    """For a git runtime. A change here makes every such runtime a new one, to be built and restarted."""

    def program(self, service: Service) -> str | None:
        """Its name among the programs of a pip or git runtime. With None it is named after the project."""
        return None

    def command(self, service: Service, program: str) -> list[str]:
        """The words before the arguments, given the runtime's program."""
        return [program, *self.subcommand(program)]

    def subcommand(self, program: str | None) -> list[str]:
        """What makes this program serve. None stands for an image's own entrypoint."""
        return []

    def arguments(self, service: Service, model_path: str | None) -> list[str]:
        """The model and the flags."""
        return self.flags.words(service.args)

    def rank_arguments(self, ranks: Ranks, model_path: str | None) -> list[str]:
        """The same, for a member of a pipeline."""
        return self.arguments(ranks.own.service, model_path)

    def peers(self, ranks: Ranks) -> list[tuple[str, int]]:
        """The addresses and ports that must be open before this rank starts."""
        return []

    def build_query(self, program: str | None) -> list[str] | None:
        """A command that prints which build this is. In an image, where `program` is None, "" is its entrypoint."""
        return None

    def environment(self, ranks: Ranks | None) -> dict[str, str]:
        """Defaults, which `env` overrides."""
        return {}

    def given_flags(self, service: Service) -> set[str]:
        return {flag.name for flag in self.flags.parse(self.flags.words(service.args))}

    def has_api(self, service: Service) -> bool:
        return self.serves_a_model and not is_worker(service)

    def probe(self, service: Service) -> Probe:
        """How a host checks the service, without knowing the engine."""
        return Probe(health=service.health)

    def faults(self, service: Service) -> Iterator[tuple[str, str]]:
        """What makes the service invalid for this engine: the key at fault, and what to do."""
        if self.serves_a_model and service.model is None:
            yield "", "needs a model"
        if self.has_api(service) and service.port is None:
            yield "", "needs a port"


def is_python(program: str) -> bool:
    return re.fullmatch(r"(.*/)?python[\d.]*", program) is not None


def package_version(python: str | None, package: str) -> list[str]:
    """Quick, and in need of no GPU, since it does not import the package."""
    return [python or "python3", "-c", f"import importlib.metadata as m; print(m.version({package!r}))"]


def bind_address(service: Service) -> str:
    """In a network of its own the engine takes any caller, and publishing the port applies `listen`."""
    return service.listen if service.uses_host_network else "0.0.0.0"


def served_name(service: Service) -> str:
    """The model's name in the API: as set, else its repository if it is a whole one, else its name in the inventory."""
    model = service.model
    if service.served_name or model is None:
        return service.served_name or service.name
    return model.hf if model.hf and not model.file else model.name


def openai_probe(service: Service, *request_metrics: str) -> Probe:
    """For a server with OpenAI's API, whose requests in flight are the sum of these metrics."""
    return Probe(service.health or "/health", _openai_completions(service), Metrics("/metrics", request_metrics))


def _openai_completions(service: Service) -> tuple[ProofRequest, ...]:
    """Two tokens from one, since clients queue behind it; or one result from a server that embeds or reranks."""
    # A hand-written unit or an image that ignores arguments has its own name for the model, which the host asks for.
    named = service.served_name or (service.managed and service.runtime and service.runtime.pass_args)
    model = {"model": served_name(service)} if named else {}
    return (
        ProofRequest("/v1/completions", {**model, "prompt": "One", "max_tokens": 2}, "choices"),
        ProofRequest("/v1/embeddings", {**model, "input": "ready"}, "data"),
        ProofRequest("/v1/rerank", {**model, "query": "ready", "documents": ["ready"]}, "results"),
    )
