"""What `check --live` needs to know of a host. It changes nothing, though it runs engines to ask for their flags."""

import os
import re
import shutil
from dataclasses import asdict
from pathlib import Path

from hostctl.agent.gpus.capacity import shortage, unmounted
from hostctl.agent.gpus.drivers import Reading, read_cards
from hostctl.agent.gpus.drivers.card import MIB
from hostctl.agent.gpus.occupancy import Gpu, survey
from hostctl.agent.headers.reports import headers_command
from hostctl.agent.protocol import Json, report_progress
from hostctl.agent.reports.discover_units import discover
from hostctl.agent.services.flag_probe import objections
from hostctl.agent.services.observe import observe_services
from hostctl.agent.services.preflight import as_service_user
from hostctl.agent.state.holds import read_holds
from hostctl.agent.state.store import unit_name
from hostctl.agent.system import systemd
from hostctl.agent.system.files import text_of
from hostctl.agent.system.programs import run_program

MODULES = Path("/lib/modules")
DRIVER_MODULES = {"nvidia": "nvidia", "amd": "amdgpu"}


def inspect_command(request: Json) -> Json:
    """`services` are manifests with their `questions`; `gpus` and `hint` are as for `discover`."""
    manifests, missing = request["services"], unmounted(request["mounts"])
    services = observe_services(manifests, read_holds())
    for manifest in manifests:
        report_progress({"asking": manifest["name"]})
        services[manifest["name"]] |= _answers(manifest)
    waiting = [each for each in manifests if each["state"] == "enabled" and not services[each["name"]]["running"]]
    units = {unit_name(name) for name in services}
    vendors = {spec["vendor"] for spec in request["gpus"]}
    reading = read_cards(vendors)
    return {
        "services": services,
        "unread_drivers": reading.problems,
        "gpus": {gpu.name: _gpu(gpu, waiting, units) for gpu in survey(request["gpus"]).gpus if gpu.declared},
        "lost_drivers": _lost_drivers(vendors, reading),
        "unmounted": missing,
        "forgotten_mounts": [mount for mount in request["mounts"] if mount not in missing and _is_forgotten(mount)],
        "free_mib": {path: _free_mib(path) for path in request["folders"]},
        "held_mib": {path: _size_mib(path) for path in request["downloads"]},
        "handwritten": discover(request),
        **headers_command(request),
    }


def _answers(manifest: Json) -> Json:
    if not manifest["questions"] or not _is_installed(manifest):
        return {"objections": [], "answered": False}
    try:
        rights = as_service_user(manifest) if os.geteuid() == 0 else {"cwd": "/"}
    except KeyError:
        rights = as_service_user({**manifest, "user": "nobody"})  # A deploy has yet to make the service's user.
    found = objections(manifest, rights)
    return {"objections": list(map(asdict, found)), "answered": all(each.is_certain for each in found)}


def _is_installed(manifest: Json) -> bool:
    if not (container := manifest["container"]):
        return os.path.exists(manifest["program"])  # noqa: PTH110 (never raises)
    words = [container["engine"], "image", "inspect", container["image"]]
    return bool(shutil.which(words[0])) and run_program(words, check=False, timeout=30).returncode == 0


def _gpu(gpu: Gpu, waiting: list[Json], units: set[str]) -> Json:
    """`strangers` hold it and belong to no service; `short` says why a service that is to start could not."""
    strangers = [each for each in gpu.tenants if each.owner.system_unit not in units]
    held = sum(each.holder.memory_mib or 0 for each in strangers) + ((gpu.card and gpu.card.unattributed_mib) or 0)
    users = [manifest for manifest in waiting if gpu.spec in manifest["gpus"] and not gpu.hold]
    shortages = {each["name"]: shortage(each, gpu.spec, gpu.card, leaving=units) for each in users if gpu.card}
    # Where the driver gives no figures, a service's own memory is not to be taken for a stranger's.
    is_crowded = held > gpu.idle_mib and (bool(strangers) or not gpu.tenants)
    return {
        "problem": gpu.problem,
        "strangers": ([each.describe() for each in strangers] or [f"{held} MiB of no process"]) if is_crowded else [],
        "short": [name for name, found in shortages.items() if found],
    }


def _lost_drivers(vendors: set[str], reading: Reading) -> dict[str, str]:
    """By vendor, the newest kernel if it lacks the module that the running one has, as when DKMS has failed."""
    kernels = sorted(
        MODULES.glob("*/modules.dep"), key=lambda path: list(map(int, re.findall(r"\d+", path.parent.name)))
    )
    running = MODULES / os.uname().release / "modules.dep"
    return {
        vendor: kernels[-1].parent.name
        for vendor in vendors - reading.problems.keys()
        if kernels and _has_module(running, vendor) and not _has_module(kernels[-1], vendor)
    }


def _has_module(dependencies: Path, vendor: str) -> bool:
    return bool(re.search(rf"/{DRIVER_MODULES[vendor]}(-current)?(-open)?\.ko", text_of(dependencies) or ""))


def _is_forgotten(mount: str) -> bool:
    """Mounted by hand, with no line in fstab and no unit. ZFS mounts its own."""
    (unit,) = systemd.show([os.path.realpath(mount)], ["FragmentPath", "Type", "Transient"]).values()
    lines = [line.split() for line in (text_of(Path("/etc/fstab")) or "").splitlines() if not line.startswith("#")]
    in_fstab = any(fields[1].replace("\\040", " ").rstrip("/") == mount for fields in lines if fields[1:])
    has_unit = unit.get("FragmentPath") and unit.get("Transient") != "yes"
    return not (in_fstab or has_unit or unit.get("Type") == "zfs")


def _free_mib(path: str) -> int:
    nearest = next(folder for folder in (Path(path), *Path(path).parents) if os.access(folder, os.F_OK))
    return shutil.disk_usage(nearest).free // MIB


def _size_mib(folder: str) -> int:
    return sum(os.lstat(Path(root, name)).st_size for root, _, names in os.walk(folder) for name in names) // MIB
