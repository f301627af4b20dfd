"""`hostctl status`: one call to each host, all at once."""

from collections.abc import Iterable, Sequence
from dataclasses import field, replace

from hostctl.agent.frozen import frozen
from hostctl.agent.messages.cards import GpuState
from hostctl.agent.messages.observation import ORPHAN_REMARK, Actual
from hostctl.agent.messages.service import State
from hostctl.agent.messages.status import STATUS, GpuStatus, ServiceStatus, StatusReply, describe_problem, unread_card
from hostctl.deploy.units.remarks import template_remarks
from hostctl.errors import Exit, HostctlError, InvalidInput
from hostctl.gpus.host_inventory import build_host_inventory
from hostctl.gpus.status_clients import ClientView, HostGateway, describe_for_clients, describe_gateway, own_url
from hostctl.inventory.model.fleet import Fleet, Host, Service
from hostctl.inventory.model.targets import parse_target, parse_targets
from hostctl.transport.calls import ask_all
from hostctl.transport.errors import Unreachable
from hostctl.transport.local import ask_here


@frozen(kw_only=True)
class HostStatus:
    name: str
    reachable: bool = True
    problems: tuple[str, ...] = ()
    """What could not be read."""
    notes: tuple[str, ...] = ()
    alerts: tuple[str, ...] = ()
    """What is wrong with the host itself."""
    gpus: tuple[GpuStatus, ...] = ()
    services: tuple[ServiceStatus, ...] = ()
    urls: dict[str, str | None] = field(default_factory=dict)
    """Each service's own port, by its name."""
    client_views: dict[str, ClientView] = field(default_factory=dict)
    gateway: HostGateway | None = None
    named_gpus: frozenset[str] = frozenset()
    """The GPUs that the user named as HOST:GPU."""


def read_status(fleet: Fleet, targets: Sequence[str] = ()) -> list[HostStatus]:
    """Return the status of each HOST or HOST:GPU, or of the whole fleet. A host that cannot be read says why."""
    selection = parse_targets(fleet, targets)
    pipelines = _pipelines_on(fleet, selection)
    # A member of a pipeline can only be judged with the others, so their hosts are asked as well.
    other_hosts = [member.host for members in pipelines for member in members if member.enabled]
    hosts = [fleet.hosts[name] for name in dict.fromkeys([*selection, *other_hosts])]
    replies = _ask_hosts(fleet, hosts)
    statuses = {host.name: _host_status(fleet, host, replies[host.name]) for host in hosts}
    for members in pipelines:
        statuses |= _with_pipeline_judged(members, statuses)
    for target in targets:
        host, gpu = parse_target(fleet, target)
        if gpu:
            statuses[host.name] = _with_gpu_named(statuses[host.name], gpu)
    return [_narrow(statuses[name], gpus) for name, gpus in selection.items()]


def exit_code(hosts: Sequence[HostStatus], *, require_free: bool) -> Exit:
    if any(host.problems for host in hosts):
        return Exit.UNKNOWN
    states = {gpu.state for host in hosts for gpu in gpus_that_count(host)}
    if require_free and states != {GpuState.FREE}:
        return Exit.FAILED
    return Exit.DONE


def gpus_that_count(host: HostStatus) -> Sequence[GpuStatus]:
    """A host's name does not stand for an undeclared card such as its iGPU, unless it declares no GPU at all."""
    return [gpu for gpu in host.gpus if gpu.declared or gpu.name in host.named_gpus] or host.gpus


def _pipelines_on(fleet: Fleet, host_names: Iterable[str]) -> list[list[Service]]:
    """Return the members of each pipeline that has one on these hosts."""
    by_head = {}
    for name in host_names:
        for service in fleet.hosts[name].services.values():
            if service.pipeline:
                members = fleet.members(service)
                by_head[members[0].label] = members
    return list(by_head.values())


def _ask_hosts(fleet: Fleet, hosts: list[Host]) -> dict[str, StatusReply | HostctlError]:
    if not fleet.sources:
        # With no inventory the fleet is this machine, and sudo is tried only if it could show more.
        reply = ask_here(STATUS, build_host_inventory(fleet, hosts[0]))
        if not reply.root_sees_more:
            return {hosts[0].name: reply}
    return ask_all(hosts, STATUS, lambda host: build_host_inventory(fleet, host))


def _host_status(fleet: Fleet, host: Host, answer: StatusReply | HostctlError) -> HostStatus:
    reply = _unknown_reply(fleet, host, answer) if isinstance(answer, HostctlError) else answer
    gateway = describe_gateway(host, reply, has_inventory=bool(fleet.sources))
    client_views = {service.name: describe_for_clients(host, service, gateway) for service in reply.services}
    services = [_with_edited_lines(host, service) for service in _with_template_remarks(host, reply)]
    services = [_with_unkept_remark(host, service) for service in services]
    services = [_with_relocation_remark(fleet, host, reply, service) for service in services]
    return HostStatus(
        name=host.name,
        reachable=not isinstance(answer, Unreachable),
        problems=reply.problems,
        notes=(*reply.notes, *_last_change_notes(fleet, host, reply)),
        alerts=(*(alert.message for alert in reply.alerts), *_cut_off_change(reply)),
        gpus=reply.gpus,
        services=tuple(_with_open_remark(host, service, client_views[service.name]) for service in services),
        urls={service.name: own_url(host, service) for service in reply.services},
        client_views=client_views,
        gateway=gateway,
    )


def _unknown_reply(fleet: Fleet, host: Host, error: HostctlError) -> StatusReply:
    """Return a reply that has only what the inventory says, for a host that gave none."""
    inventory = build_host_inventory(fleet, host)
    gpus = [GpuStatus(name=spec.name, card=unread_card(spec)) for spec in inventory.gpus]
    services = [
        ServiceStatus(
            name=manifest.name,
            managed=manifest.managed,
            listen=manifest.listen,
            port=manifest.host_port,
            gpus=tuple(spec.name for spec in manifest.gpus),
            wanted=manifest.state,
        )
        for manifest in inventory.services or ()
    ]
    return StatusReply(gpus=tuple(gpus), services=tuple(services), problems=(str(error),))


def _with_template_remarks(host: Host, reply: StatusReply) -> tuple[ServiceStatus, ...]:
    remarks = template_remarks(host, reply.template_digests)
    services = []
    for service in reply.services:
        if service.name in remarks:
            services.append(replace(service, remarks=(*service.remarks, remarks[service.name])))
        else:
            services.append(service)
    return tuple(services)


def _with_edited_lines(host: Host, status: ServiceStatus) -> ServiceStatus:
    service = host.services.get(status.name)
    if service is None or not (service.enabled and service.managed) or status.outdated_entry is None:
        return status
    # A fleet that runs what its inventory says is spared this import.
    from hostctl.deploy.undeployed import describe_undeployed_lines

    remark = describe_undeployed_lines(service, status.outdated_entry)
    return replace(status, remarks=(*status.remarks, remark)) if remark else status


def _with_unkept_remark(host: Host, status: ServiceStatus) -> ServiceStatus:
    """Name the line that enables a service which is still on trial, as after a `try --keep` that was cut off."""
    if not status.until or status.wanted is not State.ENABLED or status.name not in host.services:
        return status
    where = host.services[status.name].where("state") or "the inventory"
    remark = f"{where} enables it, but its trial will end. Run `hostctl try --keep {status.name}`"
    return replace(status, remarks=(*status.remarks, remark))


def _with_relocation_remark(fleet: Fleet, host: Host, reply: StatusReply, status: ServiceStatus) -> ServiceStatus:
    """Either end of a rename or a move that was cut off needs that finished, and not a `retire` or a deploy."""
    change = reply.changes.last if reply.changes else None
    if change is None or change.relocation is None:
        return status
    if f"{host.name}/{status.name}" not in (change.relocation.origin.label, change.relocation.destination.label):
        return status
    from hostctl.history.last_change import unfinished_relocation

    advice = unfinished_relocation(fleet, change)
    if not advice:
        return status
    return replace(status, remarks=(*(remark for remark in status.remarks if remark != ORPHAN_REMARK), *advice))


def _with_open_remark(host: Host, status: ServiceStatus, view: ClientView) -> ServiceStatus:
    """Say that a running service can be used from other machines with no key, unless its owner has accepted that."""
    service = host.services.get(status.name)
    is_accepted = service is not None and "open-endpoint" in service.ignore
    if is_accepted or status.actual is not Actual.READY or not view.own_port_is_open:
        return status
    remark = f"anyone who reaches port {status.port} can use it: it has no API key"
    return replace(status, remarks=(*status.remarks, remark))


def _cut_off_change(reply: StatusReply) -> list[str]:
    under_way = reply.changes.under_way if reply.changes else None
    if under_way and under_way.cut_off:
        return ["a change was cut off, and its services are not healed until it has ended. Run `hostctl deploy`"]
    return []


def _last_change_notes(fleet: Fleet, host: Host, reply: StatusReply) -> list[str]:
    changes = reply.changes
    if changes is None or not (changes.under_way or changes.last):
        return []
    # A machine that has had no change is spared importing the history.
    from hostctl.history.last_change import news

    return news(fleet, host, changes, {service.name: service.actual for service in reply.services})


def _with_pipeline_judged(members: list[Service], hosts: dict[str, HostStatus]) -> dict[str, HostStatus]:
    """Return the hosts of these members, with each member's state corrected by those of the others."""
    # A fleet with no pipeline is spared importing the planner's messages.
    from hostctl.gpus.pipeline_health import judge_pipeline

    if any(member.host not in hosts for member in members):
        return {}  # The pipeline is not enabled, and only some of its hosts were asked.
    observed = {}
    for member in members:
        observed[member.label] = next(service for service in hosts[member.host].services if service.name == member.name)
    assert members[0].pipeline is not None
    judged = judge_pipeline(members[0].pipeline.name, observed)
    corrected = {member.host: hosts[member.host] for member in members}
    for member in members:
        host = corrected[member.host]
        services = [judged[member.label] if service.name == member.name else service for service in host.services]
        corrected[member.host] = replace(host, services=tuple(services))
    return corrected


def _with_gpu_named(host: HostStatus, name: str) -> HostStatus:
    return replace(host, named_gpus=host.named_gpus | {gpu.name for gpu in host.gpus if gpu.is_called(name)})


def _narrow(host: HostStatus, names: list[str]) -> HostStatus:
    """Return the host with only these GPUs and their services, or all of them if none is named.

    The problems of those GPUs join the host's own.
    """
    if not names:
        return replace(host, problems=host.problems + _gpu_problems(host.gpus))
    gpus = tuple(gpu for gpu in host.gpus if any(gpu.is_called(name) for name in names))
    problems = host.problems + _gpu_problems(gpus)
    missing = [name for name in names if not any(gpu.is_called(name) for gpu in gpus)]
    if missing:
        # The card that was meant may be one that could not be read.
        problems = host.problems + _gpu_problems(host.gpus)
        if not problems:
            raise InvalidInput(f"{host.name} has no GPU at {min(missing)}; `hostctl status {host.name}` lists them")
    services = tuple(service for service in host.services if any(gpu.name in service.gpus for gpu in gpus))
    return replace(host, gpus=gpus, services=services, problems=problems)


def _gpu_problems(gpus: Iterable[GpuStatus]) -> tuple[str, ...]:
    return tuple(f"{gpu.name}: {describe_problem(gpu.problem)}" for gpu in gpus if gpu.problem)
