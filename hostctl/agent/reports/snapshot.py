"""Reading what the gateway shows and cannot read for itself, since it is not root. This wakes no model.

It runs in a unit of its own, so that a look at the page costs a request nothing and a driver that hangs does not hold
up the monitor.
"""

import json
import os
from collections import defaultdict
from collections.abc import Iterator, Sequence
from contextlib import suppress

from hostctl.agent.context import Context
from hostctl.agent.errors import AgentError, Unknown
from hostctl.agent.gpus.drivers import amd_kernel, nvidia
from hostctl.agent.gpus.occupancy import GpuProcess, HostGpu, read_occupancy
from hostctl.agent.messages.cards import Card
from hostctl.agent.messages.codec import decode
from hostctl.agent.messages.events import Event
from hostctl.agent.messages.service import ServiceRecord
from hostctl.agent.messages.snapshot import GpuFigures, HolderFigures, HostSnapshot, RecentEvent, ServiceFigures
from hostctl.agent.reports.alerts import monitor_alerts
from hostctl.agent.routing.paths import GatewayPaths
from hostctl.agent.routing.private_files import write_for_gateway
from hostctl.agent.services.logs import mask_log
from hostctl.agent.services.observe import observe_services
from hostctl.agent.state.documents import read_document
from hostctl.agent.state.holds import read_holds
from hostctl.agent.state.paths import Paths
from hostctl.agent.state.start_status import StartOutcome, last_start
from hostctl.agent.state.store import records_in_force

MOST_HOLDERS = 16
_MOST_EVENTS = 10
_EVENTS_TAIL_BYTES = 1 << 16


def snapshot_command(context: Context, arguments: list[str]) -> int:
    files = GatewayPaths(context.paths)
    previous = None
    with suppress(Unknown):
        previous = read_document(files.snapshot, HostSnapshot)
    snapshot = take_snapshot(context, previous)
    # The gateway may have been removed meanwhile.
    with suppress(FileNotFoundError):
        write_for_gateway(files.snapshot, snapshot, files.config.stat().st_gid)
    return 0


def take_snapshot(context: Context, previous: HostSnapshot | None) -> HostSnapshot:
    """Return the host as it is now. What cannot be read is among its problems."""
    problems = [alert.message for alert in monitor_alerts(context)]
    records: list[ServiceRecord] = []
    services: tuple[ServiceFigures, ...] = ()
    try:
        records = list(records_in_force(context.paths).values())
        services = tuple(_read_services(context, [record for record in records if record.enabled], previous))
    except AgentError as error:
        problems.append(str(error))

    # A host knows its cards' names only from its services. Where those disagree, an enabled one is right.
    records.sort(key=lambda record: not record.enabled)
    specs = dict.fromkeys(spec for record in records for spec in record.gpus)
    needed = {spec for record in records if record.enabled for spec in record.gpus}
    occupancy = read_occupancy(context.paths, list(specs))
    gpus: list[HostGpu] = []
    for gpu in occupancy.gpus:
        is_repeat = any(gpu.name == other.name or (gpu.card and gpu.card == other.card) for other in gpus)
        if not is_repeat and (gpu.card or gpu.spec in needed):
            gpus.append(gpu)
    return HostSnapshot(
        taken_at=context.clock.monotonic(),
        gpus=tuple(_gpu_figures(gpu) for gpu in gpus),
        services=services,
        events=_read_recent_events(context.paths),
        problems=(*problems, *(problem.message for problem in occupancy.problems)),
    )


def _read_services(
    context: Context, records: Sequence[ServiceRecord], previous: HostSnapshot | None
) -> Iterator[ServiceFigures]:
    states = observe_services(context, records, read_holds(context.paths))
    units = context.systemd.show([record.unit for record in records], ["InvocationID"])
    earlier = {service.name: service for service in previous.services} if previous else {}
    for record in records:
        invocation = units[record.unit].get("InvocationID", "")
        restarts = 0
        if before := earlier.get(record.name):
            invocation = invocation or before.invocation
            restarts = before.restarts or 0
            if before.invocation and before.invocation != invocation:
                restarts += 1
        start = last_start(context.paths, record.name)
        yield ServiceFigures(
            name=record.name,
            actual=states[record.name].actual,
            model=record.model,
            # A remark may quote what the engine answered.
            remarks=tuple(mask_log(context.paths, remark) for remark in states[record.name].remarks),
            load_s=start.load_s if start and start.outcome is StartOutcome.PROVED else None,
            restarts=None if record.on_demand else restarts,
            invocation=invocation,
        )


def _gpu_figures(gpu: HostGpu) -> GpuFigures:
    hold = gpu.hold.describe() if gpu.hold else None
    problem = gpu.problem.message if gpu.problem else None
    if gpu.card is None:
        return GpuFigures(name=gpu.name, hold=hold, problem=problem)
    return GpuFigures(
        name=gpu.name,
        model=gpu.card.model,
        total_mib=gpu.card.total_mib,
        used_mib=gpu.card.used_mib,
        busy_percent=_read_busy_percent(gpu.card),
        temperature_c=gpu.card.temperature_c,
        power_w=gpu.card.power_w,
        holders=group_holders(gpu.processes),
        hold=hold,
        problem=problem,
    )


def _read_busy_percent(card: Card) -> int | None:
    if card.vendor == "nvidia":
        return nvidia.read_busy_percent(card)
    if card.vendor == "amd":
        return amd_kernel.read_busy_percent(card)
    return None


def group_holders(processes: Sequence[GpuProcess]) -> tuple[HolderFigures, ...]:
    """Return the memory by unit or container. Past MOST_HOLDERS, the smallest join those that have neither."""
    groups: dict[str, list[GpuProcess]] = defaultdict(list)
    for process in sorted(processes, key=lambda process: process.holder.memory_mib or 0, reverse=True):
        unit = process.owner.unit or process.owner.container_name or ""
        if unit not in groups and len(groups) >= MOST_HOLDERS:
            unit = ""
        groups[unit].append(process)
    holders = []
    for unit, members in groups.items():
        sizes = [member.holder.memory_mib for member in members]
        programs = dict.fromkeys(member.holder.name for member in members if member.holder.name)
        memory_mib = None if None in sizes else sum(size or 0 for size in sizes)
        holders.append(HolderFigures(unit=unit, programs=tuple(programs), memory_mib=memory_mib))
    return tuple(holders)


def _read_recent_events(paths: Paths) -> tuple[RecentEvent, ...]:
    events = []
    with suppress(OSError), paths.events.open("rb") as log:
        log.seek(max(0, log.seek(0, os.SEEK_END) - _EVENTS_TAIL_BYTES))
        for line in log.read().splitlines()[-_MOST_EVENTS:]:
            with suppress(ValueError):
                event = decode(Event, json.loads(line))
                events.append(RecentEvent(time=event.time, text=_describe_event(event)))
    return tuple(reversed(events))


def _describe_event(event: Event) -> str:
    text = event.action
    if event.step and event.step != event.action:
        text += f" ({event.step})"
    if subject := event.service or ", ".join(event.gpus or ()):
        text = f"{subject}: {text}"
    if event.outcome != "done":
        text += f", {event.outcome}"
    if why := (event.failure.summary if event.failure else event.reason):
        text += f": {why}"
    elif event.changes and not subject:
        text += f": {event.changes[0]}"
    return text
