"""A service as a host knows it. Nothing here names an engine: each engine fills these in."""

from dataclasses import field
from typing import Any

from hostctl.agent.frozen import frozen
from hostctl.agent.messages.codec import StrEnum

SERVICE_USER = "hostctl"
# The guard sets these for a launch's `host_options`, and for each of its `links` by number.
RUN_OPTIONS_VARIABLE = "HOSTCTL_RUN_OPTIONS"
LINK_VARIABLE = "HOSTCTL_FILE_{}"


class State(StrEnum):
    """What the inventory wants of a service."""

    ENABLED = "enabled"
    DISABLED = "disabled"
    RETIRED = "retired"


class Ownership(StrEnum):
    """Who wrote the unit that runs."""

    MANAGED = "managed"
    """hostctl did."""
    ADOPTED = "adopted"
    """A person did. It runs as it is until its next restart, when hostctl's own unit takes its place."""
    HAND_WRITTEN = "hand-written"
    """A person did, or has taken it over with `managed: false`. hostctl only adds its guard."""


@frozen(kw_only=True)
class GpuSpec:
    """A card as the inventory declares it."""

    name: str
    vendor: str
    pci: str | None = None
    uuid: str | None = None
    unified: bool = False
    memory_mib: int | None = None
    idle_mib: int = 512
    """Up to this much may be in use on a card that counts as free."""


@frozen
class ProofRequest:
    """A real request, which proves the service if the reply has output under the key `expect`."""

    path: str
    body: dict[str, Any]
    expect: str
    output: tuple[str, ...] = ()
    """Places in the reply, like `choices.0.text`. If there are any, one must hold more than nothing, or zero."""
    with_audio: bool = False
    """Whether the body is sent as a form, with a moment of sound. That has no words, so the output may be empty."""


@frozen
class Metrics:
    """A figure that is the sum of these Prometheus metrics."""

    path: str
    names: tuple[str, ...]
    signs: tuple[str, ...] = ()
    """While one of these is above zero, the figure is at least 1."""


@frozen
class Probe:
    """How a host checks a service."""

    health: str | None = None
    """A path that answers 200, and wakes nothing."""
    completions: tuple[ProofRequest, ...] = ()
    """They are tried in turn, and one must give output."""
    in_flight: Metrics | None = None
    tls: bool = False
    """Whether its port speaks only HTTPS."""
    prefix: str = ""
    """What comes before each path of its API, like /llm. The paths above already have it."""
    progress: Metrics | None = None
    """One of these changes whenever a request makes headway."""
    inner_port: int | None = None
    """The port at its container's own address, if that is not the host's."""


@frozen(kw_only=True)
class ContainerLaunch:
    engine: str
    """podman or docker."""
    name: str
    image: str
    published: bool
    """Whether the host reaches its port at `listen`."""


@frozen(kw_only=True)
class Launch:
    """The process that runs a managed service."""

    argv: list[str]
    user: str
    env: dict[str, str] = field(default_factory=dict)
    gpus: list[str] = field(default_factory=list)
    """By identity, since the index of a card can change at any boot."""
    secret_names: list[str] = field(default_factory=list)
    secret_arguments: list[str] = field(default_factory=list)
    """The words of `argv`, like ${NAME}, that are replaced by a secret at the start."""
    directives: dict[str, dict[str, list[str]]] = field(default_factory=dict)
    before: list[list[str]] = field(default_factory=list)
    """Commands to run before `argv`; `stop` ends it, and `after` runs however it ended."""
    stop: list[list[str]] = field(default_factory=list)
    after: list[list[str]] = field(default_factory=list)
    private_folder: str | None = None
    """Under /run. Only the unit's user can enter it, and it goes when the unit stops."""
    container: ContainerLaunch | None = None
    ranks: list[str] = field(default_factory=list)
    """The revision of each member of its pipeline, so that a change to one restarts all."""
    host_options: list[str] = field(default_factory=list)
    """The options, each with one value, that follow `run` in `argv`. The host suits them to itself at each start."""
    links: list[str] = field(default_factory=list)
    """The words of `argv` that the host replaces with the files that they link to."""
    renamed_program: str | None = None
    """What to run if the first word of `argv` does not exist."""
    pins_vulkan: bool = False


@frozen
class PipelineRank:
    name: str
    rank: int


@frozen(kw_only=True)
class VersionQuery:
    """How to ask a program which build it is, so that the ranks of a pipeline can be compared."""

    argv: list[str]
    path: str
    """The PATH to run it with."""
    pattern: str
    declared: str | None
    """The runtime's `version`, for a program that does not say."""


@frozen(kw_only=True)
class Footprint:
    """What a service is predicted to hold on all its GPUs together, if none of it has gone to the CPU unasked."""

    model_mib: int
    """Its weights, cache and state, as far as they are certain."""
    other_mib: int
    is_required: bool
    """Whether it is predicted to fit, so that a start which holds less than `model_mib` fails."""
    margin_mib: int
    """What must be free on each GPU beyond its need, or its engine moves part of it to the CPU."""
    is_from_files: bool
    """Whether the headers of all its models were read for this."""

    def cpu_share(self, held_mib: dict[str, int | None] | None) -> float:
        """Return the part of the model that is not on the GPUs. It is 0 where the figures do not show any."""
        figures = list((held_mib or {}).values())
        if not figures or None in figures:
            return 0
        total = sum(mib or 0 for mib in figures)
        if total >= self.model_mib:
            return 0
        return min(1, (self.model_mib + self.other_mib - total) / self.model_mib)


@frozen(kw_only=True)
class Manifest:
    """What the inventory says of a service, in the host's terms."""

    name: str
    managed: bool
    state: State
    on_demand: bool = False
    """Whether a request starts it, and a boot does not."""
    idle_timeout: float | None = None
    """How long after its last request an on-demand service stops. None means never."""
    aliases: tuple[str, ...] = ()
    served_name: str | None = None
    """The name that its engine expects in a request, where that is known."""
    model: str | None = None
    """Its model's name in the inventory."""
    gpus: tuple[GpuSpec, ...] = ()
    declared_mib: int | None = None
    """The memory that its owner says it needs on each GPU."""
    need_mib: dict[str, int | None] = field(default_factory=dict)
    """The controller's estimate, by GPU."""
    ignore: tuple[str, ...] = ()
    mounts: tuple[str, ...] = ()
    listen: str = "127.0.0.1"
    port: int | None = None
    probe: Probe = Probe()
    start_timeout: float
    drain_timeout: float
    watchdog: float | None = None
    """How long it may be unresponsive before it is restarted. None is for ever."""
    pipeline: PipelineRank | None = None

    # A service that is hand-written or retired has none of the rest.
    launch: Launch | None = None
    revision: str | None = None
    """A hash of what the inventory asks of the process. Only a new revision, secret or template restarts it."""
    merges_unit: bool = False
    """Whether its launch has every directive that it inherits through `extends`, which its revision leaves out."""
    program: str | None = None
    files: tuple[str, ...] = ()
    """The model comes first."""
    model_caches: tuple[str, ...] = ()
    """The Hugging Face caches that any of them are in."""
    pin_by_index: bool = False
    """Whether it must be shown its cards by number, since it cannot take a UUID."""
    loads_after: tuple[str, ...] = ()
    peers: tuple[tuple[str, int], ...] = ()
    """The addresses and ports that must be open before it starts."""
    link_ports: tuple[int, ...] = ()
    """The ports of its lasting connections to other ranks. If it loses one, it has to start again."""
    version_query: VersionQuery | None = None
    footprint: Footprint | None = None

    @property
    def unit(self) -> str:
        return unit_name(self.name)

    @property
    def enabled(self) -> bool:
        return self.state is State.ENABLED

    @property
    def starts_at_boot(self) -> bool:
        return self.enabled and not self.on_demand

    @property
    def wakes_on_request(self) -> bool:
        return self.enabled and self.on_demand

    @property
    def container(self) -> ContainerLaunch | None:
        return self.launch.container if self.launch else None

    @property
    def host_port(self) -> int | None:
        """Its port, unless only its container has that port."""
        if self.container and not self.container.published:
            return None
        return self.port


@frozen(kw_only=True)
class HandOver:
    """What a unit that hostctl wrote goes on using after `managed: false` has given it to its owner."""

    agent_paths: tuple[str, ...]
    secrets: str | None
    pin_by_index: bool
    launch: Launch | None = None
    """Its command may have variables that the guard sets."""
    files: tuple[str, ...] = ()


@frozen(kw_only=True)
class ServiceRecord(Manifest):
    """A manifest as it was committed on a host, with what was installed for it."""

    ownership: Ownership
    unit_text: str = ""
    """The unit if it is MANAGED, and otherwise the drop-in that adds the guard."""
    agent_paths: tuple[str, ...] = ()
    """The Python and the agent that `unit_text` calls."""
    secrets: str | None = None
    """The name of the folder that holds its secrets."""
    measured_mib: dict[str, int | None] | None = None
    """What it held on each GPU when it was last proved."""
    adopted_digest: str | None = None
    """A hash of the hand-written files that were adopted."""
    adopted_inputs: dict[str, str] = field(default_factory=dict)
    """A hash of each script or other file that its entry was made from, by path."""
    hand_over: HandOver | None = None
    template_digest: str | None = None
    """A hash of what the user's own templates make of its unit. It is None if they play no part."""
    entry: dict[str, Any] | None = None
    """Its entry in the inventory, resolved and without secrets. Format 1 did not keep it."""

    @property
    def is_own(self) -> bool:
        """Whether hostctl wrote the unit that runs."""
        return self.ownership is Ownership.MANAGED

    @property
    def required_footprint(self) -> Footprint | None:
        """The footprint that each of its starts is held to, if there is one."""
        if self.is_own and self.footprint and self.footprint.is_required and "does-not-fit" not in self.ignore:
            return self.footprint
        return None

    @classmethod
    def unrecorded(cls, manifest: Manifest) -> "ServiceRecord":
        """The record that stands for a unit which hostctl has not written, and knows only from the inventory."""
        return cls(**{**vars(manifest), "ownership": Ownership.HAND_WRITTEN})

    def has_settings_of(self, manifest: Manifest) -> bool:
        """Whether the inventory still asks for the process that was committed."""
        if self.revision != manifest.revision:
            return False
        if self.merges_unit and self.launch and manifest.launch:
            return self.launch.directives == manifest.launch.directives
        return True

    def with_manifest(self, manifest: Manifest) -> "ServiceRecord":
        """The same installation, described by another manifest."""
        return ServiceRecord(**{**vars(self), **vars(manifest)})


@frozen
class ServiceSecrets:
    env: dict[str, str] = field(repr=False)
    api_key: str | None = field(repr=False)
    """The key that the host itself sends."""
    other_api_keys: tuple[str, ...] = field(default=(), repr=False)


@frozen(kw_only=True)
class Receiver:
    """Where a host sends its messages: a URL or a command. Both are secrets."""

    host: str
    """The sending host's name in the inventory."""
    url: str | None = field(repr=False)
    command: tuple[str, ...] = field(repr=False)
    format: str


def describe_share(share: float) -> str:
    return f"about {max(share, 0.01):.0%}"


def unit_name(service: str) -> str:
    return f"{service}.service"


def service_home(service: str) -> str:
    """Return the home of a service that runs as SERVICE_USER, relative to /var/lib."""
    return f"hostctl/home/{service.replace(':', '_')}"
