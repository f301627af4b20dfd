"""The host's part of `hostctl status`. It only reads."""

import os
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace

from hostctl.agent.context import Context
from hostctl.agent.errors import AgentError
from hostctl.agent.gpus.assignments import Assignment, assign_services
from hostctl.agent.gpus.occupancy import GpuProcess, HostGpu, read_occupancy
from hostctl.agent.handlers import handles
from hostctl.agent.messages.cards import GpuState
from hostctl.agent.messages.codec import decode
from hostctl.agent.messages.failure import Failure
from hostctl.agent.messages.observation import ServiceState
from hostctl.agent.messages.service import Manifest, ServiceRecord
from hostctl.agent.messages.status import (
    STATUS,
    DeployedModel,
    GatewayStatus,
    GpuStatus,
    HostInventory,
    ProcessStatus,
    ServiceStatus,
    StatusReply,
    describe_problem,
    unread_card,
)
from hostctl.agent.reports.alerts import loan_alerts, monitor_alerts
from hostctl.agent.routing.paths import GatewayPaths
from hostctl.agent.state.changes import recent_changes
from hostctl.agent.state.holds import read_holds
from hostctl.agent.state.store import records_in_force

_UNSEEN_WITHOUT_ROOT = "other users' containers and Vulkan clients may be missing"


@handles(STATUS)
def report_status(context: Context, inventory: HostInventory) -> StatusReply:
    occupancy = read_occupancy(context.paths, inventory.gpus)
    problems = [describe_problem(problem) for problem in occupancy.problems]
    manifests = inventory.services or ()
    try:
        records = records_in_force(context.paths)
        if inventory.services is None:
            manifests = tuple(records.values())
        states = _observe(context, manifests) if manifests or records else {}
        gateway = _read_gateway(context)
        changes = recent_changes(context)
    except AgentError as error:
        problems.append(str(error))
        records = {}
        states = {}
        gateway = None
        changes = None
    services = assign_services(manifests, records, occupancy.gpus).values()
    wanted = {manifest.name: manifest for manifest in manifests}
    reply = StatusReply(
        gpus=tuple(_gpu_status(gpu, services, states) for gpu in occupancy.gpus),
        services=tuple(
            _service_status(service, states.get(service.name), wanted.get(service.name)) for service in services
        ),
        problems=tuple(problems),
        alerts=monitor_alerts(context) + loan_alerts(context, [gpu.hold for gpu in occupancy.gpus if gpu.hold]),
        gateway=gateway,
        changes=changes,
        template_digests={name: record.template_digest for name, record in records.items() if record.managed},
    )
    if os.geteuid() == 0:
        return reply
    return _without_root(reply, occupancy.gpus, has_inventory=inventory.services is not None)


def _observe(context: Context, manifests: Sequence[Manifest]) -> dict[str, ServiceState]:
    # A host with no services is spared this import.
    from hostctl.agent.services.observe import observe_services

    return observe_services(context, manifests, read_holds(context.paths))


def _read_gateway(context: Context) -> GatewayStatus | None:
    if not GatewayPaths(context.paths).link.is_symlink():
        return None
    # A host with no gateway is spared this import.
    from hostctl.agent.reports.gateway_health import read_gateway_status

    return read_gateway_status(context)


def _without_root(reply: StatusReply, gpus: Iterable[HostGpu], *, has_inventory: bool) -> StatusReply:
    """Say what may have been missed. On a host of the inventory that is a problem, and no GPU counts as free."""
    root_sees_more = bool(reply.problems) or any(_needs_root(gpu) for gpu in gpus)
    reply = replace(reply, root_sees_more=root_sees_more)
    if has_inventory:
        problem = f"no root, as sudo is missing or wants a password (give it with -K): {_UNSEEN_WITHOUT_ROOT}."
        uncertain = [replace(gpu, state=GpuState.UNKNOWN) if gpu.state is GpuState.FREE else gpu for gpu in reply.gpus]
        return replace(reply, gpus=tuple(uncertain), problems=(*reply.problems, problem))
    if root_sees_more:
        return replace(reply, notes=(f"read without root (-K asks for sudo's password): {_UNSEEN_WITHOUT_ROOT}.",))
    return reply


def _needs_root(gpu: HostGpu) -> bool:
    """Whether root may see more: other users' fdinfo and containers, or their processes where /proc has hidepid."""
    if gpu.problem or gpu.spec.vendor == "amd":
        return True
    return any(process.owner.container or process.holder.name is None for process in gpu.processes)


def _gpu_status(gpu: HostGpu, services: Iterable[Assignment], states: Mapping[str, ServiceState]) -> GpuStatus:
    services_running = []
    for service in services:
        if gpu.name in service.gpus:
            services_running.append(states[service.name].running if service.name in states else None)
    state = gpu.state(services_running)
    problem = gpu.problem
    if problem is None and state is GpuState.UNKNOWN and gpu.card and gpu.card.occupied_mib is None:
        problem = Failure("the driver does not say how much its processes hold")
    return GpuStatus(
        name=gpu.name,
        declared=gpu.declared,
        card=gpu.card or unread_card(gpu.spec),
        state=state,
        problem=problem,
        hold=gpu.hold,
        processes=tuple(_process_status(process) for process in gpu.processes),
    )


def _process_status(process: GpuProcess) -> ProcessStatus:
    return ProcessStatus(
        holder=process.holder,
        kind=process.owner.kind,
        unit=process.owner.unit,
        container=process.owner.container_name,
        owner=process.owner.describe(),
        desktop=process.desktop,
    )


def _service_status(service: Assignment, state: ServiceState | None, wanted: Manifest | None) -> ServiceStatus:
    status = ServiceStatus(
        name=service.name,
        managed=service.record.managed,
        listen=service.record.listen,
        port=service.record.host_port,
        gpus=service.gpus,
        wanted=service.wanted,
        tls=service.record.probe.tls,
        prefix=service.record.probe.prefix,
        served_name=service.record.served_name,
        aliases=service.record.aliases,
        model=_deployed_model(service.record),
        has_secrets=service.record.secrets is not None if service.record.is_own else None,
        is_outdated=wanted is None or not service.record.has_settings_of(wanted),
    )
    if status.is_outdated:
        status = replace(status, outdated_entry=service.record.entry)
    if state is None:
        return status
    return replace(
        status,
        wanted=None if state.orphan else service.wanted,
        actual=state.actual,
        drift=state.drift,
        pending=state.pending,
        program_changed=state.program_changed,
        state_is_lost=state.state_is_lost,
        in_outage=state.in_outage,
        until=state.until,
        displaced_by=state.displaced_by,
        uptime_s=state.uptime_s,
        timing=state.timing,
        remarks=state.remarks,
    )


def _deployed_model(record: ServiceRecord) -> DeployedModel | None:
    if record.entry and "model" in record.entry:
        return decode(DeployedModel, {**record.entry["model"], "name": record.model or ""})
    if record.files:
        return DeployedModel(path=record.files[0])
    return None
