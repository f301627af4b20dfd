"""What `check --live` needs to know of a host. It changes nothing, though it runs engines to ask about their flags."""

import os
import shutil
from collections.abc import Mapping
from pathlib import Path

from hostctl.agent.context import Context
from hostctl.agent.gpus.capacity import shortage
from hostctl.agent.gpus.drivers import MIB, Reading, read_cards
from hostctl.agent.gpus.occupancy import HostGpu, read_occupancy
from hostctl.agent.handlers import handles
from hostctl.agent.headers.reports import read_header
from hostctl.agent.messages.call import Progress
from hostctl.agent.messages.discover import DiscoverRequest
from hostctl.agent.messages.flags import Objection
from hostctl.agent.messages.headers import HeaderReport
from hostctl.agent.messages.live_checks import INSPECT, DiskInspection, GpuInspection, Inspection, InspectRequest
from hostctl.agent.messages.observation import ServiceState
from hostctl.agent.messages.service import Launch, Manifest, ServiceRecord, unit_name
from hostctl.agent.reports.alerts import monitor_alerts
from hostctl.agent.reports.discover_units import discover_with
from hostctl.agent.reports.next_boot import is_mounted_by_hand, kernel_without_driver
from hostctl.agent.services.flag_probe import ask_about_flags
from hostctl.agent.services.observe import observe_services
from hostctl.agent.services.renamed_program import installed_program
from hostctl.agent.state.holds import read_holds
from hostctl.agent.system.accounts import Account, find_account, service_account
from hostctl.agent.system.mounts import unmounted
from hostctl.agent.system.programs import run_program


@handles(INSPECT)
def inspect_host(context: Context, request: InspectRequest) -> Inspection:
    missing_mounts = unmounted(request.mounts)
    present_mounts = [mount for mount in request.mounts if mount not in missing_mounts]
    states = observe_services(context, request.services, read_holds(context.paths))
    objections = _ask_programs(context, request)

    vendors = {spec.vendor for spec in request.gpus}
    reading = read_cards(vendors, discover=True)
    discovery_request = DiscoverRequest(engine_pattern=request.engine_pattern, gpus=request.gpus)
    return Inspection(
        services=states,
        objections=objections,
        gpus=_inspect_gpus(context, request, reading, states),
        driver_problems=tuple(problem.message for vendor, problem in reading.problems.items() if vendor in vendors),
        unmounted=tuple(missing_mounts),
        mounted_by_hand=tuple(mount for mount in present_mounts if is_mounted_by_hand(context, mount)),
        disks=_inspect_disks(context, request),
        discovery=discover_with(context, discovery_request, reading),
        alerts=monitor_alerts(context),
        headers=_read_headers(context, request.model_paths),
    )


def _ask_programs(context: Context, request: InspectRequest) -> dict[str, tuple[Objection, ...]]:
    objections = {}
    for manifest in request.services:
        context.report(Progress())
        query = request.flag_queries.get(manifest.name)
        if query and manifest.launch and _is_installed(manifest):
            objections[manifest.name] = tuple(ask_about_flags(manifest, query, _account_to_ask_as(manifest.launch)))
    return objections


def _is_installed(manifest: Manifest) -> bool:
    container = manifest.container
    if container is None:
        program = installed_program(manifest.program or "", manifest.launch)
        return os.path.exists(program)  # noqa: PTH110 (never raises)
    if not shutil.which(container.engine):
        return False
    return run_program([container.engine, "image", "inspect", container.image], check=False, timeout=30).returncode == 0


def _account_to_ask_as(launch: Launch) -> Account | None:
    """Return the service's own account, or None without root, when the program can only be run as this user."""
    if os.geteuid() != 0:
        return None
    try:
        return service_account(launch)
    except KeyError:
        # A deploy has yet to make the service's user.
        return find_account("nobody")


def _inspect_gpus(
    context: Context, request: InspectRequest, reading: Reading, states: Mapping[str, ServiceState]
) -> dict[str, GpuInspection]:
    service_units = {unit_name(name) for name in states}
    waiting = [manifest for manifest in request.services if manifest.enabled and not states[manifest.name].running]
    inspections = {}
    for gpu in read_occupancy(context.paths, request.gpus, reading).gpus:
        if not gpu.declared:
            continue
        vendor = gpu.spec.vendor
        inspections[gpu.name] = GpuInspection(
            problem=gpu.problem,
            kernel_without_driver=None if vendor in reading.problems else kernel_without_driver(context, vendor),
            foreign_holders=_foreign_holders(gpu, service_units),
            crowded_out=_crowded_out(gpu, waiting, service_units),
        )
    return inspections


def _foreign_holders(gpu: HostGpu, service_units: set[str]) -> tuple[str, ...]:
    if gpu.card is None:
        return ()
    foreign = [process for process in gpu.processes if process.owner.system_unit not in service_units]
    held_mib = sum(process.holder.memory_mib or 0 for process in foreign) + (gpu.card.unattributed_mib or 0)
    if held_mib <= gpu.spec.idle_mib:
        return ()
    if foreign:
        return tuple(process.describe() for process in foreign)
    if gpu.processes:
        return ()  # Where the driver gives no figure for each process, this memory may be the services' own.
    return (f"{held_mib} MiB of no process",)


def _crowded_out(gpu: HostGpu, waiting: list[Manifest], service_units: set[str]) -> tuple[str, ...]:
    """Return those of the waiting services that would find too little room even if every other service stopped."""
    if gpu.card is None or gpu.hold:
        return ()
    return tuple(
        manifest.name
        for manifest in waiting
        if gpu.spec in manifest.gpus
        and shortage(ServiceRecord.unrecorded(manifest), gpu.spec, gpu.card, leaving=service_units)
    )


def _inspect_disks(context: Context, request: InspectRequest) -> DiskInspection:
    return DiskInspection(
        state_folder=str(context.paths.state),
        state_free_mib=_free_mib(context.paths.state),
        cache_free_mib=_free_mib(Path(request.model_cache)),
        downloaded_mib={folder: _size_mib(folder) for folder in request.download_folders},
    )


def _free_mib(folder: Path) -> int:
    """Return the free space of the disk that the folder is on, or would be made on."""
    nearest = next(path for path in (folder, *folder.parents) if os.access(path, os.F_OK))
    return shutil.disk_usage(nearest).free // MIB


def _size_mib(folder: str) -> int:
    total = 0
    for parent, _, names in os.walk(folder):
        total += sum(os.lstat(Path(parent, name)).st_size for name in names)
    return total // MIB


def _read_headers(context: Context, paths: tuple[str, ...]) -> dict[str, HeaderReport]:
    headers = {}
    for path in paths:
        context.report(Progress())
        headers[path] = read_header(path)
    return headers
