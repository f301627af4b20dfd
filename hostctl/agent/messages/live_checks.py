"""All that `check --live` needs to know about a host, which one call gives."""

from hostctl.agent.frozen import frozen
from hostctl.agent.messages.call import Call
from hostctl.agent.messages.discover import Discovery
from hostctl.agent.messages.failure import Failure
from hostctl.agent.messages.flags import FlagQuery, Objection
from hostctl.agent.messages.headers import HeaderReport
from hostctl.agent.messages.observation import ServiceState
from hostctl.agent.messages.service import GpuSpec, Manifest


@frozen(kw_only=True)
class InspectRequest:
    services: tuple[Manifest, ...]
    flag_queries: dict[str, FlagQuery]
    """By service, for those whose program can be asked about its flags."""
    gpus: tuple[GpuSpec, ...]
    engine_pattern: str
    """For finding hand-written units, as in a DiscoverRequest."""
    mounts: tuple[str, ...]
    model_paths: tuple[str, ...]
    model_cache: str
    """The folder that downloads go to."""
    download_folders: tuple[str, ...]
    """The folders of the repositories that may have arrived in part."""


@frozen(kw_only=True)
class GpuInspection:
    problem: Failure | None = None
    """Why the card is missing or cannot be read."""
    kernel_without_driver: str | None = None
    """The newest installed kernel, if it lacks the driver that the running one has."""
    foreign_holders: tuple[str, ...] = ()
    """What holds more than a trifle of it and belongs to no service, in words."""
    crowded_out: tuple[str, ...] = ()
    """The enabled services that are not running, and would find too little room on it."""


@frozen(kw_only=True)
class DiskInspection:
    state_folder: str
    state_free_mib: int
    cache_free_mib: int
    downloaded_mib: dict[str, int]
    """By download folder."""


@frozen(kw_only=True)
class Inspection:
    services: dict[str, ServiceState]
    """Those that were asked about, and then the orphans."""
    objections: dict[str, tuple[Objection, ...]]
    """By service, for those whose program was there to be asked about its flags."""
    gpus: dict[str, GpuInspection]
    driver_problems: tuple[str, ...]
    unmounted: tuple[str, ...]
    mounted_by_hand: tuple[str, ...]
    """Those that are mounted now, and that the next boot would not mount."""
    disks: DiskInspection
    headers: dict[str, HeaderReport]
    """By path."""
    discovery: Discovery
    alerts: tuple[Failure, ...] = ()
    """What is wrong with its monitor or its messages."""


INSPECT = Call("inspect", "reports.live_checks", InspectRequest, Inspection)
