"""What free-gpu and restore-gpu both start from."""

from hostctl.agent.errors import Refused
from hostctl.agent.frozen import frozen
from hostctl.agent.gpus.assignments import Assignment, assign_services
from hostctl.agent.gpus.occupancy import HostGpu, Occupancy, read_occupancy
from hostctl.agent.messages.failure import Failure
from hostctl.agent.messages.freeing import GpuRequest
from hostctl.agent.messages.holds import Workload
from hostctl.agent.state.paths import Paths
from hostctl.agent.state.store import read_committed


@frozen
class GpuSnapshot:
    occupancy: Occupancy
    targets: list[HostGpu]
    """The GPUs that the request is about."""
    services: dict[str, Assignment]
    """By the name of each one's unit."""

    def find_service(self, workload: Workload) -> Assignment | None:
        """Return the service whose unit this is, if it is one that hostctl still knows."""
        if workload.service is None:
            return None
        return self.services.get(workload.name)


def read_snapshot(paths: Paths, request: GpuRequest) -> GpuSnapshot:
    """Raise Refused if the request names a GPU that the host does not have."""
    occupancy = read_occupancy(paths, request.inventory.gpus)
    targets = _select_gpus(occupancy, request.gpu)
    services = assign_services(request.inventory.services or (), read_committed(paths).services, occupancy.gpus)
    return GpuSnapshot(occupancy, targets, services)


def _select_gpus(occupancy: Occupancy, name: str | None) -> list[HostGpu]:
    if name is None:
        # A host's name alone stands for its declared GPUs, or for every card where none is declared.
        return [gpu for gpu in occupancy.gpus if gpu.declared] or list(occupancy.gpus)
    named = [gpu for gpu in occupancy.gpus if name in (gpu.name, gpu.pci)]
    if not named:
        raise Refused(Failure(f"there is no GPU at {name}", hint="`hostctl status` lists them"))
    return named
