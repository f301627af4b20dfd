"""The keys of the inventory's tables, once: these classes are validator, editors' schema and model in one.

`host_settings.py` has a host's other variables.
Sizes are in MiB and durations in seconds. A DERIVED field is filled in by hostctl and is no inventory key.
"""

import ipaddress
from collections.abc import Iterator
from dataclasses import field, replace
from pathlib import Path
from typing import Annotated, Any

from hostctl.agent.frozen import frozen
from hostctl.agent.messages.artifacts import AUTO_PROJECTOR
from hostctl.agent.messages.headers import HeaderReport
from hostctl.agent.messages.service import GpuSpec
from hostctl.errors import InvalidInput
from hostctl.inventory.model import values
from hostctl.inventory.model.finding_codes import FINDING_CODES
from hostctl.inventory.model.host_settings import Connection, Gateway, HostSettings
from hostctl.inventory.model.values import (
    DERIVED,
    STRING,
    VARIABLE,
    ApiKeys,
    Arguments,
    Environment,
    HostPath,
    Line,
    Location,
    Parsed,
    PositiveSeconds,
    Reference,
    Seconds,
    SecondsOrNever,
    SecondsOrOff,
    Secret,
    SecretText,
    SeveralSecrets,
    SizeMib,
    Strict,
    Text,
    Word,
    matching,
    one_of,
    suggestion,
    whole_number,
)

DERIVED_KEYS = ("name", "origins", "host", "evidence", "port_is_picked", "nearest_unit")
MAIN_MODEL = ""
# These stand for the paths of a projector and a draft that the inventory names, and are their names in the evidence.
PROJECTOR = "its projector"
DRAFT = "its draft"
ENABLED = "enabled"
DISABLED = "disabled"
RETIRED = "retired"
STATES = (ENABLED, DISABLED, RETIRED)
VULKAN = "vulkan"
BOOT = "boot"
ON_DEMAND = "on-demand"
Format = Annotated[str, one_of("gguf", "rocmfpx", "bf16", "fp8", "nvfp4", "awq", "gptq")]
GitName = Annotated[str, matching(r"(?!.*\.\.)\w[\w./+@-]*", "the name of a tag, branch or commit")]
Directives = dict[
    Annotated[str, matching("Unit|Service|Install", "the section Unit, Service or Install")],
    dict[
        Annotated[str, matching("[A-Z][A-Za-z0-9-]*", "a systemd directive, like Nice")],
        Annotated[tuple[str, ...], Parsed(values.directive_values, {"type": ["string", "number", "boolean", "array"]})],
    ],
]


@frozen(kw_only=True)
class Entry(Strict):
    """A named item of one of the inventory's tables."""

    name: Annotated[str, DERIVED] = ""
    origins: Annotated[dict[str, Location], DERIVED] = field(default_factory=dict, compare=False, repr=False)

    def where(self, key: str = "") -> Location | None:
        """Return the line that sets this key, or else the entry's own. A flag's key is like args.jinja."""
        return self.origins.get(key) or self.origins.get(key.partition(".")[0]) or self.origins.get("")


@frozen(kw_only=True)
class Runtime(Entry):
    """An engine, and exactly one of path, pip, git and image."""

    engine: Annotated[str, Reference("engine", values.keyword)]
    path: Annotated[str, Parsed(values.program_path, STRING)] | None = None
    """The program, already on the host."""
    pip: Line | None = None
    """A requirement to install, like vllm==0.19.0."""
    git: Line | None = None
    """A CMake project to build on the host."""
    ref: GitName | None = None
    """The tag or commit of `git`."""
    program: Annotated[str, matching(r"\w[\w.+-]*", "a program's name, with no folder")] | None = None
    """Which program of `pip` or `git` to run. The default is the engine's, or for a `command` the project's name."""
    image: Line | None = None
    """A container image."""
    container_engine: Annotated[str, one_of("podman", "docker")] | None = None
    version: Line | None = None
    """The engine's version, where it cannot be read off."""
    backend: Annotated[str, one_of(VULKAN)] | None = None
    """For a build that reaches its card neither through CUDA nor through ROCm."""
    formats: tuple[Format, ...] = ()
    """Model formats that this build adds."""
    env: Environment = field(default_factory=dict)
    cmake_args: tuple[Word, ...] = ()
    pip_args: tuple[Word, ...] = ()
    pass_args: bool = True
    """False for an image whose entrypoint ignores arguments."""


@frozen(kw_only=True)
class Model(Entry):
    """Exactly one of path and hf."""

    path: HostPath | None = None
    """A file or folder that is already on the host."""
    hf: Annotated[str, matching(r"\w[\w.-]*(/\w[\w.-]*)?", "a repository, like Qwen/Qwen3-8B")] | None = None
    """A Hugging Face repository."""
    file: Annotated[str, Parsed(values.repository_path, STRING)] | None = None
    """One file of the repository; for a split GGUF, its first part."""
    quant: Annotated[str, matching(r"\w[\w.-]*", "a quantisation, like Q4_K_M")] | None = None
    """Chooses a GGUF and its projector, as llama.cpp's -hf REPO:QUANT does. `default` is -hf REPO."""
    projector: Annotated[str, Parsed(values.repository_path, STRING)] | None = None
    """The repository's file that lets a GGUF see or hear. `auto` chooses it as `quant` does."""
    hf_home: HostPath | None = None
    """Its cache, in place of the host's."""
    extra_files: tuple[Line, ...] = ()
    """Patterns for more files of the repository to download."""
    exclude: tuple[Line, ...] = ()
    """Patterns for files to leave out of a whole repository, like Mistral's consolidated*."""
    revision: GitName | None = None
    sha256: Annotated[str, matching("[0-9a-f]{64}", "64 hexadecimal digits", lower=True)] | None = None
    checksums: Annotated[str, Parsed(values.repository_path, STRING)] | None = None
    """A file of checksums beside the model, like SHA256SUMS."""
    format: Format | None = None
    size: SizeMib | None = None
    """Lets checks run before a download."""
    shape: dict[str, Annotated[Any, Parsed(values.dimensions, {})]] = field(default_factory=dict)
    """Keys as in config.json. The files' own headers win."""

    @property
    def is_whole_repository(self) -> bool:
        return self.hf is not None and self.file is None and self.quant is None

    @property
    def chooses_projector(self) -> bool:
        """Whether it gets the repository's nearest projector, if there is one."""
        return self.projector == AUTO_PROJECTOR or (self.quant is not None and self.projector is None)

    @property
    def named_projector(self) -> str | None:
        return None if self.chooses_projector else self.projector


@frozen(kw_only=True)
class Gpu(Entry):
    """A card that services may use. With several of one vendor, each needs pci or uuid."""

    vendor: Annotated[str, one_of("nvidia", "amd")]
    arch: Annotated[str, matching(r"sm_\d+[a-z]?|gfx[0-9a-f]+", "one like sm_86 or gfx1201", lower=True)] | None = None
    memory: SizeMib | None = None
    pci: Annotated[str, Parsed(values.pci_address, STRING)] | None = None
    uuid: Line | None = None
    model: Line | None = None
    unified: bool = False
    """It shares the host's memory, as the DGX Spark's does."""
    idle_memory: SizeMib = 512
    """How much may be in use, by a desktop say, while the card counts as free."""

    def spec(self) -> GpuSpec:
        return GpuSpec(
            name=self.name,
            vendor=self.vendor,
            pci=self.pci,
            uuid=self.uuid,
            unified=self.unified,
            memory_mib=self.memory,
            idle_mib=self.idle_memory,
        )


@frozen(kw_only=True)
class Pipeline(Strict):
    """One model across hosts. Rank 0 is the head."""

    name: Line
    rank: Annotated[int, whole_number(0, 1023)]
    address: Annotated[str, matching(r"[\w:][\w.:-]*", "a host name or an IP address")] | None = None
    """Where the other ranks reach this one, if not at ansible_host."""
    port: Annotated[int, whole_number(1, 65535)] | None = None
    """Where the ranks meet: on the head for vLLM and SGLang, on each worker for llama.cpp."""
    interface: Line | None = None
    """The network interface that leads to the other ranks."""


@frozen(kw_only=True)
class Container(Strict):
    """Settings for a runtime that is an image."""

    network: Line | None = None
    """It is created if it is missing. Other containers on it reach the service by its name."""
    port: Annotated[int, whole_number(1, 65535)] | None = None
    """The port inside, where its neighbours reach it, if that is not the service's."""
    shm_size: SizeMib | None = None
    ipc: Line | None = None
    volumes: tuple[Line, ...] = ()
    entrypoint: Text | None = None
    """The engine's program in the image. It is given the same words as a `path` runtime."""
    publish: bool = True
    """Whether the port is published on `listen`. If not, only containers and the host itself can reach it."""
    run_args: tuple[Word, ...] = ()


@frozen(kw_only=True)
class Evidence:
    """What was read or measured of a service, as against what the inventory says."""

    headers: dict[str, HeaderReport] = field(default_factory=dict)
    """Of MAIN_MODEL, and of each other model by the word that names it."""
    measured_mib: dict[str, int] = field(default_factory=dict)
    """By GPU, at its last start."""
    measured_at: str | None = None
    is_current: bool = False
    """Whether its settings are still those of that start."""


@frozen(kw_only=True)
class Service(Entry):
    """One systemd unit, named by its key."""

    host: Annotated[str, DERIVED] = ""
    evidence: Annotated[Evidence, DERIVED] = field(default_factory=Evidence, compare=False, repr=False)
    state: Annotated[str, one_of(*STATES)]
    """A disabled service gets its unit, switched off, once its runtime is there. A retired one needs no other key."""
    start: Annotated[str, one_of(BOOT, ON_DEMAND)] = BOOT
    """Whether it starts at boot, or when the gateway gets a request for it."""
    idle_timeout: SecondsOrNever = 900.0
    """How long an on-demand service stays loaded after its last request."""
    aliases: tuple[Line, ...] = ()
    """More names for it at the gateway."""
    extends: Line | None = None
    """Another service of this host, whose settings this one starts from."""
    runtime: Annotated[Runtime, Reference("runtime")] | None = None
    model: Annotated[Model, Reference("model")] | None = None
    draft: Annotated[Model, Reference("model")] | None = None
    """A small model for speculative decoding."""
    gpus: tuple[Annotated[Gpu, Reference("GPU")], ...] = ()
    """With none it runs on the CPU."""
    port: Annotated[int, whole_number(1, 65535)] | None = None
    """Behind a gateway, hostctl picks one if this is left out."""
    port_is_picked: Annotated[bool, DERIVED] = False
    listen: Annotated[str, Parsed(values.address, STRING)] = "127.0.0.1"
    api_key: ApiKeys | None = None
    """What clients must send, or a list of keys that are all accepted."""
    args: Arguments = ()
    """A mapping of flags, or a list of words that are passed as they are."""
    env: Environment = field(default_factory=dict)
    secret_env: dict[Annotated[str, VARIABLE], SecretText] = field(default_factory=dict)
    """Variables that reach the engine through a file that only root can read."""
    served_name: Line | None = None
    """The model's name in the API."""
    user: Annotated[str, matching(r"[A-Za-z_][A-Za-z0-9_.-]*|[0-9]+", "a user's name")] | None = None
    health: Annotated[str, matching(r"/[!-~]*", "a URL path, like /health")] | None = None
    memory: SizeMib | None = None
    """What it needs on each GPU. Overrides the prediction."""
    ignore: tuple[Annotated[str, one_of(*FINDING_CODES)], ...] = ()
    """Findings to overrule, in `check` and in a deploy."""
    start_timeout: PositiveSeconds = 900.0
    """How long a start may take, up to its first real answer. The default is 15 min."""
    drain_timeout: Seconds = 60.0
    """How long a stop waits for open requests. The default is 60 s."""
    watchdog: SecondsOrOff | None = None
    """How long it may be unresponsive before it is restarted, or off. The default is 2 min for a model server."""
    pipeline: Pipeline | None = None
    container: Container | None = None
    unit: Directives = field(default_factory=dict)
    """Extra systemd directives, by section."""
    nearest_unit: Annotated[Directives | None, DERIVED] = field(default=None, compare=False, repr=False)
    """With `extends`, its `unit` less what was merged in from other services. Its revision counts only this."""
    managed: bool = True
    """False for a hand-written unit, which hostctl starts, stops and guards, and never rewrites."""
    page: Line | None = None
    """Its note in the wiki."""
    reason: Text | None = None
    """Why it was retired."""
    successor: Line | None = None

    @property
    def label(self) -> str:
        return f"{self.host}/{self.name}"

    @property
    def enabled(self) -> bool:
        return self.state == ENABLED

    @property
    def on_demand(self) -> bool:
        return self.start == ON_DEMAND

    @property
    def api_keys(self) -> tuple[Secret, ...]:
        """Every key that it accepts. hostctl itself sends the first."""
        if isinstance(self.api_key, SeveralSecrets):
            return self.api_key.each
        return (self.api_key,) if self.api_key else ()

    @property
    def uses_host_network(self) -> bool:
        """Whether it shares the host's network. A pipeline's containers do, since their ports cannot be foreseen."""
        is_container = self.runtime is not None and self.runtime.image is not None
        if not is_container or self.pipeline:
            return True
        return self.container is not None and self.container.network == "host"

    @property
    def inner_port(self) -> int | None:
        """The port that the engine itself listens on."""
        if self.port is not None and self.container and self.container.port and not self.uses_host_network:
            return self.container.port
        return self.port

    @property
    def is_published(self) -> bool:
        """Whether its port is one of the host's."""
        return self.container is None or self.container.publish or self.uses_host_network


@frozen(kw_only=True)
class Host:
    name: str
    connection: Connection
    settings: HostSettings = field(default_factory=HostSettings)
    gpus: dict[str, Gpu] = field(default_factory=dict)
    runtimes: dict[str, Runtime] = field(default_factory=dict)
    models: dict[str, Model] = field(default_factory=dict)
    services: dict[str, Service] = field(default_factory=dict)
    templates: Path | None = None
    """The folder for the user's unit templates, which need not exist."""
    gateway: Gateway | None = None
    default_settings: tuple[tuple[str, ...], ...] = ()
    """The path of each setting in its hostctl_service_defaults, like ("user",) or ("args", "jinja")."""

    def gateway_url(self) -> str | None:
        """Return where clients reach its gateway, without /v1. A loopback address works on the host alone."""
        if self.gateway is None:
            return None
        address = self.gateway.listen
        if self.gateway.address and not self.gateway.is_on_loopback:
            address = self.gateway.address
        elif ipaddress.ip_address(address).is_unspecified:
            address = self.connection.address
        if ":" in address:
            address = f"[{address}]"
        return f"http://{address}:{self.gateway.port}"

    def url(self, service: Service, *, tls: bool = False, prefix: str = "") -> str | None:
        """Return where clients reach the service. A loopback address works on the host alone."""
        if service.port is None or not service.is_published:
            return None
        address = service.listen
        if ipaddress.ip_address(address).is_unspecified:
            address = self.connection.address
        if ":" in address:
            address = f"[{address}]"
        scheme = "https" if tls else "http"
        return f"{scheme}://{address}:{service.port}{prefix}"


@frozen(kw_only=True)
class Fleet:
    hosts: dict[str, Host]
    wiki: Path | None = None
    timezone: str = "UTC"
    sources: tuple[str, ...] = ()
    """The inventory as Ansible takes it. Empty where there is none, and the fleet is this machine."""

    def services(self) -> Iterator[Service]:
        for host in self.hosts.values():
            yield from host.services.values()

    def host(self, name: str) -> Host:
        if name not in self.hosts:
            self._explain_if_no_inventory(f"host named {name}")
            raise InvalidInput(f"the fleet has no host named {name}; {suggestion(name, self.hosts)}")
        return self.hosts[name]

    def service(self, reference: str) -> Service:
        """Return the service that a user means by `name` or `host/name`."""
        host, name = split_reference(reference)
        candidates = list(self.host(host).services.values() if host else self.services())
        matches = [service for service in candidates if service.name == name]
        if len(matches) > 1:
            labels = ", ".join(service.label for service in matches)
            raise InvalidInput(f"{name} is on several hosts; say which: {labels}")
        if not matches:
            self._explain_if_no_inventory(f"service named {name}")
            known = [service.name for service in candidates]
            raise InvalidInput(f"there is no service named {name}; {suggestion(name, known)}")
        return matches[0]

    def with_service(self, service: Service) -> "Fleet":
        """Return the fleet with this service added to its host, or in place of its namesake there."""
        host = self.hosts[service.host]
        host = replace(host, services={**host.services, service.name: service})
        return replace(self, hosts={**self.hosts, host.name: host})

    def require_inventory(self) -> None:
        if not self.sources:
            raise InvalidInput("there is no inventory here. Name one with -i, or start one with `hostctl init HOST`")

    def _explain_if_no_inventory(self, sought: str) -> None:
        is_this_machine_alone = [host.connection.kind for host in self.hosts.values()] == ["local"]
        if is_this_machine_alone and not self.sources:
            raise InvalidInput(
                f"no inventory was found here or in a folder above, so there is no {sought}. "
                "Go to its folder, name it with -i, or start one with `hostctl init HOST`"
            )

    def members(self, service: Service) -> list[Service]:
        """Return the services of its pipeline in rank order, or itself alone."""
        if service.pipeline is None:
            return [service]
        ranked = [
            (other.pipeline.rank, other)
            for other in self.services()
            if other.pipeline and other.pipeline.name == service.pipeline.name
        ]
        return [member for _, member in sorted(ranked, key=lambda pair: pair[0])]


def split_reference(reference: str) -> tuple[str, str]:
    """Return the host and the name in `name` or `host/name`, which may end in .service. The host may be empty."""
    host, _, name = reference.removesuffix(".service").rpartition("/")
    return host, name
