"""Which services are assigned to which of the host's GPUs."""

from collections.abc import Iterable, Mapping, Sequence

from hostctl.agent.frozen import frozen
from hostctl.agent.gpus.drivers import find_card
from hostctl.agent.gpus.occupancy import HostGpu
from hostctl.agent.messages.service import GpuSpec, Manifest, ServiceRecord, State


@frozen
class Assignment:
    record: ServiceRecord
    """The service as it was deployed if its unit is hostctl's, and otherwise as the inventory has it."""
    gpus: tuple[str, ...]
    """By the names that they have now."""
    wanted: State

    @property
    def name(self) -> str:
        return self.record.name


def assign_services(
    manifests: Iterable[Manifest], deployed: Mapping[str, ServiceRecord], gpus: Sequence[HostGpu]
) -> dict[str, Assignment]:
    """Return the inventory's services and then those that it no longer names, by the names of their units.

    A service is on the GPUs that it was deployed to, whatever the inventory has said since.
    """
    assignments = {}
    for manifest in manifests:
        record = _running_as(manifest, deployed.get(manifest.name))
        assignments[record.unit] = Assignment(record, _current_names(record.gpus, gpus), manifest.state)
    for record in deployed.values():
        if record.managed and record.unit not in assignments:
            assignments[record.unit] = Assignment(record, _current_names(record.gpus, gpus), record.state)
    return assignments


def _running_as(manifest: Manifest, deployed: ServiceRecord | None) -> ServiceRecord:
    if deployed is None:
        return ServiceRecord.unrecorded(manifest)
    if deployed.is_own:
        return deployed
    return deployed.with_manifest(manifest)


def _current_names(specs: Iterable[GpuSpec], gpus: Sequence[HostGpu]) -> tuple[str, ...]:
    return tuple(_current_name(spec, gpus) for spec in specs)


def _current_name(spec: GpuSpec, gpus: Sequence[HostGpu]) -> str:
    """Return what the card is called now. It may have been renamed since, or be known only by its address."""
    card = find_card(spec, [gpu.card for gpu in gpus if gpu.card])
    if card:
        for gpu in gpus:
            if gpu.pci == card.pci:
                return gpu.name
    return spec.name
