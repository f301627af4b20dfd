"""The calls that say what fills a host's disks, and that delete what nothing needs."""

from hostctl.agent.frozen import frozen
from hostctl.agent.messages.artifacts import ArtifactSource
from hostctl.agent.messages.call import Call
from hostctl.agent.messages.codec import StrEnum
from hostctl.agent.messages.failure import Failure
from hostctl.agent.messages.service import Manifest

PRUNE_ACTION = "prune"


class ItemKind(StrEnum):
    MODEL = "model"
    BUILD = "build"
    IMAGE = "image"
    CACHE = "cache"


@frozen(kw_only=True)
class DeclaredService:
    """A service as the inventory has it, whether or not it has been deployed."""

    manifest: Manifest
    sources: tuple[ArtifactSource, ...] = ()
    path_models: tuple[str, ...] = ()
    """The manifest of a hand-written or retired service lacks these, and the `path` of its runtime."""
    program: str | None = None


@frozen(kw_only=True)
class DiskRequest:
    services: tuple[DeclaredService, ...] = ()
    path_models: tuple[str, ...] = ()
    """Every `path` model of the host's inventory, even one that no service names."""
    caches: tuple[str, ...] = ()
    mounts: tuple[str, ...] = ()


@frozen(kw_only=True)
class DiskItem:
    kind: ItemKind
    name: str
    path: str
    """It tells the item from every other on its host. An image has its engine and its tag here."""
    size_bytes: int
    freed_bytes: int = 0
    """What deleting it gives back, which leaves out the files that it shares."""
    used_by: tuple[str, ...] = ()
    formerly_used_by: tuple[str, ...] = ()
    kept_because: str | None = None
    """Why `prune` leaves it, although no service uses it."""
    running: bool = False
    last_ran: str | None = None

    @property
    def prunable(self) -> bool:
        return not self.used_by and self.kept_because is None


@frozen(kw_only=True)
class FileSystem:
    path: str
    """Where it is mounted."""
    size_bytes: int
    free_bytes: int


@frozen(kw_only=True)
class DiskReply:
    items: tuple[DiskItem, ...]
    file_systems: tuple[FileSystem, ...]
    warnings: tuple[str, ...] = ()


@frozen(kw_only=True)
class PruneRequest:
    inventory: DiskRequest
    approved: tuple[str, ...]
    """The paths of the items that the plan showed. Nothing else is deleted."""
    by: str
    reason: str | None = None


@frozen(kw_only=True)
class PruneReply:
    deleted: tuple[DiskItem, ...] = ()
    failures: tuple[Failure, ...] = ()
    warnings: tuple[str, ...] = ()


DISK = Call("disk", "disk.survey", DiskRequest, DiskReply)
PRUNE = Call("prune", "disk.prune", PruneRequest, PruneReply)
