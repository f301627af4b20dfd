"""The runtimes and models that must be built, pulled, downloaded or verified on a host before a service can start."""

from dataclasses import field
from typing import Literal

from hostctl.agent.frozen import frozen

# With these after it, a model's link names the files that its `quant` or `projector: auto` turned out to mean.
CHOSEN_MODEL_SUFFIX = ".gguf"
CHOSEN_PROJECTOR_SUFFIX = ".mmproj.gguf"
AUTO_PROJECTOR = "auto"


@frozen(kw_only=True)
class BuildStep:
    """A run of a new environment's Python, before the build counts as finished."""

    title: str
    arguments: tuple[str, ...]
    env: dict[str, str] = field(default_factory=dict)
    advice: str
    """What to say if it fails."""
    is_required: bool = True


@frozen(kw_only=True)
class PipBuild:
    """A Python environment with one requirement installed in it."""

    kind: Literal["pip"] = "pip"
    requirement: str
    args: tuple[str, ...]
    env: dict[str, str]
    folder: str
    program: str
    compiles_kernels: bool
    """Whether the engine may call a C compiler as it starts."""
    pythons: tuple[str, ...] = ()
    """The versions of Python that will do, the best first. With none, it is the host's."""
    steps: tuple[BuildStep, ...] = ()


@frozen(kw_only=True)
class GitBuild:
    """One commit of a CMake project."""

    kind: Literal["git"] = "git"
    url: str
    ref: str
    args: tuple[str, ...]
    env: dict[str, str]
    folder: str
    program: str
    vendors: tuple[str, ...]
    """The makers of the GPUs that it is built for."""
    renamed_program: str | None = None
    """What newer sources call the program."""


@frozen(kw_only=True)
class ContainerImage:
    kind: Literal["image"] = "image"
    engine: str
    image: str
    tag: str
    """The local tag that units run it by."""


@frozen(kw_only=True)
class HubModel:
    """A repository on a Hugging Face hub, or one file of it."""

    kind: Literal["hub"] = "hub"
    repository: str
    revision: str
    file: str | None
    sha256: str | None
    checksums: str | None
    """The name of a list of checksums in the repository."""
    home: str
    link: str
    """The path that units read it by, which is made once the files are verified."""
    quant: str | None = None
    projector: str | None = None
    extra_files: tuple[str, ...] = ()
    exclude: tuple[str, ...] = ()

    @property
    def chooses_projector(self) -> bool:
        return self.projector == AUTO_PROJECTOR


@frozen(kw_only=True)
class LocalModel:
    """A model that is already on the host, and has a checksum to be held to."""

    kind: Literal["checksum"] = "checksum"
    path: str
    sha256: str | None
    checksums: str | None
    """The name of a list of checksums beside the model."""


ArtifactSource = PipBuild | GitBuild | ContainerImage | HubModel | LocalModel


@frozen(kw_only=True)
class Artifact:
    id: str
    """It names the job's unit and the record on the host, and differs whenever the source does."""
    name: str
    """Of the runtime or the model in the inventory."""
    source: ArtifactSource
    services: tuple[str, ...]
    """The services that share it."""
    ignore: tuple[str, ...] = ()
    """The codes of the findings that any of those services ignores."""

    @property
    def is_model(self) -> bool:
        return isinstance(self.source, HubModel | LocalModel)

    @property
    def category(self) -> Literal["runtime", "model"]:
        return "model" if self.is_model else "runtime"

    @property
    def label(self) -> str:
        return f"{self.category} {self.name}"
