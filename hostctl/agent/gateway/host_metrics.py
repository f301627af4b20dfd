"""The metrics that come from root's snapshot. A figure that is unknown or stale is absent."""

from collections.abc import Iterator

from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily, Metric

from hostctl.agent.gateway.views import HostView
from hostctl.agent.messages.observation import Actual
from hostctl.agent.messages.snapshot import GpuFigures, ServiceFigures

_MIB = 1 << 20
_NO_UNIT = "(other)"
_HELP = {
    "hostctl_snapshot_age_seconds": "How long ago the host's cards and services were read.",
    "hostctl_gpu_up": "Whether the card could be read.",
    "hostctl_gpu_held": "Whether free-gpu holds the card.",
    "hostctl_gpu_memory_total_bytes": "The card's memory.",
    "hostctl_gpu_memory_used_bytes": "The card's memory that is in use.",
    "hostctl_gpu_holder_memory_bytes": "The card's memory by unit or container.",
    "hostctl_gpu_utilization_ratio": "The share of time for which the card was at work.",
    "hostctl_gpu_temperature_celsius": "The card's temperature.",
    "hostctl_gpu_power_watts": "The power that the card draws.",
    "hostctl_service_up": "Whether an enabled service is ready, or idle until a request comes.",
    "hostctl_service_state": "1 for the state that an enabled service is in, and 0 for the others.",
    "hostctl_service_load_seconds": "How long the service's last load took.",
    "hostctl_service_restarts_total": "New starts of a service that is not on demand, whatever their cause.",
}

Figure = tuple[str, dict[str, str], float | None]
"""A metric's name, its labels apart from the host, and its value."""


class HostCollector:
    def __init__(self, view: HostView) -> None:
        self._view = view

    def collect(self) -> list[Metric]:
        families: dict[str, Metric] = {}
        for name, labels, value in _figures(self._view):
            if value is None:
                continue
            if name not in families:
                kind = CounterMetricFamily if name.endswith("_total") else GaugeMetricFamily
                families[name] = kind(name, _HELP[name])
            families[name].add_sample(name, {"host": self._view.host, **labels}, value)
        return list(families.values())


def _figures(view: HostView) -> Iterator[Figure]:
    yield "hostctl_snapshot_age_seconds", {}, view.age_s
    if view.snapshot and not view.is_stale:
        for gpu in view.snapshot.gpus:
            yield from _gpu_figures(gpu)
        for service in view.snapshot.services:
            yield from _service_figures(service)


def _gpu_figures(gpu: GpuFigures) -> Iterator[Figure]:
    labels = {"gpu": gpu.name}
    yield "hostctl_gpu_up", labels, gpu.problem is None
    yield "hostctl_gpu_held", labels, gpu.hold is not None
    yield "hostctl_gpu_memory_total_bytes", labels, _in_bytes(gpu.total_mib)
    yield "hostctl_gpu_memory_used_bytes", labels, _in_bytes(gpu.used_mib)
    yield "hostctl_gpu_temperature_celsius", labels, gpu.temperature_c
    yield "hostctl_gpu_power_watts", labels, gpu.power_w
    if gpu.busy_percent is not None:
        yield "hostctl_gpu_utilization_ratio", labels, gpu.busy_percent / 100
    for holder in gpu.holders:
        holder_labels = {**labels, "unit": holder.unit or _NO_UNIT}
        yield "hostctl_gpu_holder_memory_bytes", holder_labels, _in_bytes(holder.memory_mib)


def _service_figures(service: ServiceFigures) -> Iterator[Figure]:
    labels = {"service": service.name}
    yield "hostctl_service_load_seconds", labels, service.load_s
    yield "hostctl_service_restarts_total", labels, service.restarts
    if service.actual is not Actual.UNKNOWN:
        yield "hostctl_service_up", labels, service.actual in (Actual.READY, Actual.IDLE)
        for state in Actual:
            if state is not Actual.UNKNOWN:
                yield "hostctl_service_state", {**labels, "state": state.value}, service.actual is state


def _in_bytes(mib: int | None) -> int | None:
    return None if mib is None else mib * _MIB
