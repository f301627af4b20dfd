"""What `hostctl status` leaves out until it is asked with --all. It is pure."""

from dataclasses import replace

from hostctl.agent.messages.observation import Actual
from hostctl.agent.messages.service import State
from hostctl.agent.messages.status import GpuStatus, ServiceStatus
from hostctl.gpus.attention import needs_attention
from hostctl.gpus.status import HostStatus


def fold(host: HostStatus) -> HostStatus:
    """Return the host without the undeclared cards and the disabled services of which there is nothing to say."""
    return replace(
        host,
        gpus=tuple(gpu for gpu in host.gpus if _gpu_matters(host, gpu)),
        services=tuple(service for service in host.services if _service_matters(service)),
    )


def without_retired(host: HostStatus) -> HostStatus:
    """Return the host without the retired services that have gone, which not even --all shows."""
    return replace(host, services=tuple(service for service in host.services if not _is_retired_and_gone(service)))


def _gpu_matters(host: HostStatus, gpu: GpuStatus) -> bool:
    if gpu.declared or gpu.name in host.named_gpus or gpu.hold or gpu.problem:
        return True
    if not any(other.declared for other in host.gpus):
        return True
    return any(gpu.name in service.gpus for service in host.services if _service_matters(service))


def _service_matters(service: ServiceStatus) -> bool:
    if service.wanted is not State.DISABLED or service.until or needs_attention(service):
        return True
    return service.actual in (Actual.READY, Actual.STARTING, Actual.UNHEALTHY)


def _is_retired_and_gone(service: ServiceStatus) -> bool:
    return service.wanted is State.RETIRED and service.actual in (Actual.ABSENT, Actual.UNKNOWN)
