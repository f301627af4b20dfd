"""What each service is really doing. It only reads, and sends no completion."""

import threading
import time
from collections.abc import Iterable
from pathlib import Path

from hostctl.agent.protocol import Json
from hostctl.agent.services.endpoint import Endpoint
from hostctl.agent.state.holds import Hold, find_hold
from hostctl.agent.state.start_status import PROVED, last_start
from hostctl.agent.state.store import ENABLED, is_own, records_in_force, unit_name
from hostctl.agent.state.unit_files import FILE_PROPERTIES, drift_of, hand_written_files, is_intact, lasting_path
from hostctl.agent.system import systemd
from hostctl.agent.system.files import text_of
from hostctl.agent.system.systemd import Unit

HEALTH_TIMEOUT_S = 3.0
_PROPERTIES = ("LoadState", "ActiveState", "SubState", "Job", "Result", "MainPID", "InvocationID", "NRestarts")
_TIMES = ("ActiveEnterTimestampMonotonic", "ExecMainStartTimestampMonotonic", "ExecCondition")
_BOOTS = {"enabled": True, "disabled": False, "linked": False, "enabled-runtime": False}


def observe_services(
    manifests: Iterable[Json], holds: dict[str, Hold], health_timeout: float = HEALTH_TIMEOUT_S
) -> dict[str, Json]:
    """By name: each of these, and then each orphan, which hostctl once installed and the inventory no longer names."""
    wanted = {manifest["name"]: manifest for manifest in manifests}
    records = records_in_force()
    names = [*wanted, *(name for name, record in records.items() if name not in wanted and record["managed"])]
    units = systemd.show(map(unit_name, names), [*_PROPERTIES, *_TIMES, *FILE_PROPERTIES])
    seen: dict[str, Json] = {}

    def look(name: str) -> None:
        seen[name] = _observe(wanted.get(name), records.get(name), units[unit_name(name)], holds, health_timeout)

    threads = [threading.Thread(target=look, args=[name]) for name in names if _is_up(units[unit_name(name)])]
    for thread in threads:
        thread.start()
    for thread in threads:
        thread.join()
    for name in [name for name in names if name not in seen]:
        look(name)
    return {name: seen[name] for name in names}


def _observe(manifest: Json | None, record: Json | None, unit: Unit, holds: dict[str, Hold], timeout: float) -> Json:
    # What runs is probed by the settings that it was started with.
    known = record if is_own(record) or manifest is None else {**(record or {}), **manifest}
    assert known is not None
    name, own = known["name"], is_own(record)
    hold = next(filter(None, (find_hold(holds, gpu["name"], gpu["pci"]) for gpu in known["gpus"])), None)
    uptime = time.monotonic() - int(unit["ActiveEnterTimestampMonotonic"]) / 1e6 if _is_up(unit) else None
    if uptime is None:
        actual, remarks = _when_down(name, unit, held=hold is not None and (manifest or known)["state"] == ENABLED)
    else:
        actual, remarks = _when_up(known, unit, uptime, timeout, own=own)
    hand_written = hand_written_files(name, unit)
    drift = drift_of(record, hand_written)
    guard_missing = record is not None and not all(Path(part).exists() for part in record.get("helper", ()))
    remarks += [f"drift: {drift}"] * bool(drift)
    remarks += ["its guard is missing, so it cannot start again. Run `hostctl deploy`"] * guard_missing
    installed = is_intact(text_of(lasting_path(name)))
    remarks += ["its record is lost, so it cannot start again. Run `hostctl deploy`"] * (installed and not record)
    remarks += _beside_the_inventory(manifest, record)
    return {
        "actual": actual,
        "uptime_s": uptime if uptime is None else round(uptime),
        "timing": _timing(unit) if own and known.get("pipeline") and _is_up(unit) else None,
        "remarks": remarks,
        "drift": drift is not None,
        "orphan": manifest is None,
        "gpus": [gpu["name"] for gpu in known["gpus"]],
        "running": systemd.is_running(unit),
        "exists": unit["LoadState"] != "not-found",
        "installed": installed,
        "boots": _BOOTS.get(unit.get("UnitFileState", "")),  # None where systemctl cannot switch that.
        "file_state": unit.get("UnitFileState", ""),
        "hand_written": hand_written,
        "guard_missing": guard_missing,
        "record": record,
    }


def _timing(unit: Unit) -> Json:
    """For comparing the ranks of a pipeline across hosts."""
    proved, started = (time.monotonic() - int(unit[name]) / 1e6 for name in _TIMES[:2])
    return {"started_s_ago": started, "proved_s_ago": proved, "clock": time.time()}


def _is_up(unit: Unit) -> bool:
    return unit["ActiveState"] in ("active", "reloading")


def _when_down(name: str, unit: Unit, *, held: bool) -> tuple[str, list[str]]:
    start = last_start(name)
    said = [start["message"]] if start["outcome"] not in (None, PROVED) else []
    if not said and "status=255" in unit.get("ExecCondition", ""):
        said = [f"its guard is broken. See `hostctl logs {name}`, and run `hostctl deploy`"]
    if unit["SubState"].startswith("auto-restart"):
        return "failed", [*said, f"systemd will try again (restarts so far: {unit['NRestarts']})"]
    if unit["ActiveState"] == "deactivating":
        return "unhealthy", [*said, "it is stopping"]
    if systemd.is_running(unit):
        return "starting", said
    if unit["LoadState"] == "not-found":
        return "absent", []
    if held:
        return "held", []
    if unit["ActiveState"] == "failed":
        return "failed", said or [f"systemd says: {unit['Result']}. See `hostctl logs {name}`"]
    return "stopped", said


def _when_up(known: Json, unit: Unit, uptime: float, timeout: float, *, own: bool) -> tuple[str, list[str]]:
    start = last_start(known["name"])
    proved = start["outcome"] == PROVED and start["invocation"] == unit["InvocationID"]
    if own and not (proved and str(start["pid"]) == unit["MainPID"]):
        return "unhealthy", ["this process was never proved. Run `hostctl restart`"]
    if fault := Endpoint(known).health_fault(timeout):
        return "starting" if not proved and uptime < known["start_timeout"] else "unhealthy", [fault]
    return "ready", [] if proved else [f"not started by hostctl: only its {_sign(known)} was checked"]


def _sign(known: Json) -> str:
    return "process" if not known["port"] else "health path" if known["probe"].get("health") else "port"


def _beside_the_inventory(manifest: Json | None, record: Json | None) -> list[str]:
    if manifest is None:
        return ["orphan: the inventory no longer names it. To remove it, add it with state: retired"]
    if record and record.get("adopted"):
        return ["adopted: its hand-written unit is what runs and boots, until the next restart or change"]
    if record and manifest["state"] == ENABLED and manifest.get("revision") not in (None, record["revision"]):
        return ["its settings have changed in the inventory. Run `hostctl deploy`"]
    return []
