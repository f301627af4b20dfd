"""What is known of a service beyond the inventory, and the memory need that follows from it."""

from collections.abc import Callable, Mapping
from dataclasses import replace
from typing import NamedTuple

from hostctl.agent.messages.headers import HeaderProblem, HeaderReport
from hostctl.agent.messages.host_state import HostState
from hostctl.agent.messages.service import ServiceRecord
from hostctl.engines import engine_of, memory
from hostctl.engines.launch import service_revision
from hostctl.inventory.model.fleet import MAIN_MODEL, Evidence, Fleet, Gpu, Service

# Where a figure for a service's memory comes from. `fit --json` prints these words.
STATED = "memory"
MEASURED = "measured"
PREDICTED = "predicted"


class SettledNeed(NamedTuple):
    mib: int
    basis: str
    """STATED or MEASURED."""


def with_evidence(fleet: Fleet, find_evidence: Callable[[Service], Evidence]) -> Fleet:
    """Return the fleet with the evidence of every service replaced."""
    hosts = {}
    for host in fleet.hosts.values():
        services = {name: replace(service, evidence=find_evidence(service)) for name, service in host.services.items()}
        hosts[host.name] = replace(host, services=services)
    return replace(fleet, hosts=hosts)


def with_observed(fleet: Fleet, states: Mapping[str, HostState]) -> Fleet:
    """Return the fleet with the headers and the measurements that its hosts have just reported."""

    def find_evidence(service: Service) -> Evidence:
        evidence = service.evidence
        state = states.get(service.host)
        if state is None or service.name not in state.services:
            return evidence
        observed = state.services[service.name]
        if observed.header and engine_of(service).serves_a_model:
            header = found_on(service.host, observed.header)
            evidence = replace(evidence, headers={**evidence.headers, MAIN_MODEL: header})
        return with_measurement(evidence, observed.record, fleet, service)

    return with_evidence(fleet, find_evidence)


def with_measurement(evidence: Evidence, record: ServiceRecord | None, fleet: Fleet, service: Service) -> Evidence:
    """Add what the host measured at the service's last start, if its settings have not changed since."""
    if record is None or not record.measured_mib or not record.revision:
        return evidence
    if record.revision != service_revision(fleet, service):
        return evidence
    measured = {gpu: mib for gpu, mib in record.measured_mib.items() if mib is not None}
    return replace(evidence, measured_mib=measured, is_current=True)


def found_on(place: str, report: HeaderReport) -> HeaderReport:
    """Return the report marked with where it was read: a host's name, "this machine" or "the hub"."""
    if isinstance(report, HeaderProblem):
        return replace(report, message=f"on {place}, {report.message}")
    return replace(report, place=place)


def settled_need(service: Service, gpu: Gpu) -> SettledNeed | None:
    """Return the figure that takes the place of a prediction, if there is one."""
    if service.memory is not None:
        return SettledNeed(service.memory, STATED)
    # A service with no API is measured before it has answered a request, and may have most of its loading to come.
    if not service.evidence.is_current or not engine_of(service).has_api(service):
        return None
    measured = service.evidence.measured_mib.get(gpu.name)
    if not measured or _was_partly_on_cpu(service):
        return None
    return SettledNeed(measured, MEASURED)


def _was_partly_on_cpu(service: Service) -> bool:
    """Whether its last start held less than its model, which makes that figure no measure of what it needs."""
    footprint = memory.predict(service, service.gpus).footprint
    return footprint is not None and footprint.cpu_share(dict(service.evidence.measured_mib)) > 0


def predicted_need(service: Service, gpu: Gpu) -> int | None:
    """Return the MiB that the engine's memory rule expects the service to take of one of its GPUs."""
    estimate = memory.predict(service, service.gpus)
    return estimate.per_gpu[service.gpus.index(gpu)].whole_claim
