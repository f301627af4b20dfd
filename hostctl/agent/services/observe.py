"""What each service is really doing. This only reads, and sends no completion."""

import threading
from collections.abc import Iterable
from pathlib import Path

from hostctl.agent.context import Context
from hostctl.agent.messages.holds import Hold
from hostctl.agent.messages.observation import ORPHAN_REMARK, Actual, RankTiming, ServiceState
from hostctl.agent.messages.service import Manifest, Ownership, ServiceRecord, describe_share, unit_name
from hostctl.agent.services.endpoint import Endpoint
from hostctl.agent.state.holds import find_hold
from hostctl.agent.state.paths import Paths
from hostctl.agent.state.proved_programs import program_has_changed
from hostctl.agent.state.start_status import StartOutcome, StartStatus, last_start
from hostctl.agent.state.store import has_trials, records_in_force
from hostctl.agent.state.unit_files import FILE_PROPERTIES, describe_drift, hand_written_files, is_intact
from hostctl.agent.system.files import read_text
from hostctl.agent.system.systemd import Unit, is_running

HEALTH_TIMEOUT_S = 3.0
# Before a change, a slow answer would cost a restart.
PATIENT_HEALTH_TIMEOUT_S = 20.0

_PROVED_AT = "ActiveEnterTimestampMonotonic"
_STARTED_AT = "ExecMainStartTimestampMonotonic"
_PROPERTIES = (
    *("LoadState", "ActiveState", "SubState", "Job", "Result", "MainPID", "InvocationID", "NRestarts", "ExecCondition"),
    _PROVED_AT,
    _STARTED_AT,
    *FILE_PROPERTIES,
)
# systemctl cannot change whether a unit in any other state boots.
_BOOTS = {"enabled": True, "disabled": False, "linked": False, "enabled-runtime": False}


def observe_services(
    context: Context, manifests: Iterable[Manifest], holds: dict[str, Hold], health_timeout: float = HEALTH_TIMEOUT_S
) -> dict[str, ServiceState]:
    """Return the state of each of these services by name, and then that of each orphan."""
    wanted = {manifest.name: manifest for manifest in manifests}
    records = records_in_force(context.paths)
    orphans = [name for name, record in records.items() if record.managed and name not in wanted]
    names = [*wanted, *orphans]
    units = context.systemd.show(map(unit_name, names), _PROPERTIES)
    states: dict[str, ServiceState] = {}

    def observe(name: str) -> None:
        unit = units[unit_name(name)]
        states[name] = _observe(context, wanted.get(name), records.get(name), unit, holds, health_timeout)

    # The running ones are asked at once, so that one which hangs keeps no other waiting.
    threads = [threading.Thread(target=observe, args=[name]) for name in names if _is_up(units[unit_name(name)])]
    for thread in threads:
        thread.start()
    for thread in threads:
        thread.join()
    for name in names:
        if name not in states:
            observe(name)
    if has_trials(context.paths):
        # A host with no trial is spared this import.
        from hostctl.agent.services.on_trial import with_trials

        states = with_trials(context, states, wanted)
    return {name: states[name] for name in names}


def _observe(
    context: Context,
    manifest: Manifest | None,
    record: ServiceRecord | None,
    unit: Unit,
    holds: dict[str, Hold],
    health_timeout: float,
) -> ServiceState:
    paths = context.paths
    service = _as_it_runs(manifest, record)
    start = last_start(paths, service.name)
    uptime_s = None
    timing = None
    in_outage = False
    if _is_up(unit):
        uptime_s = _seconds_since(context, unit, _PROVED_AT)
        actual, remarks = _judge_running(
            Endpoint.for_record(paths, service), service, unit, start, uptime_s, health_timeout
        )
        if actual is Actual.UNHEALTHY:
            from hostctl.agent.services.causes import explain_hang

            remarks += explain_hang(context, service)
        if service.is_own and service.pipeline:
            started_s_ago = _seconds_since(context, unit, _STARTED_AT)
            timing = RankTiming(started_s_ago=started_s_ago, proved_s_ago=uptime_s, clock=context.clock.time())
    else:
        is_held = any(find_hold(holds, gpu.name, gpu.pci) for gpu in service.gpus)
        # On trial, a service is enabled in its record alone.
        would_run = service.enabled or (manifest is not None and manifest.enabled)
        actual, remarks = _judge_stopped(service.name, unit, start, held=is_held and would_run)
        if record and record.wakes_on_request:
            actual, remarks = _judge_on_demand(actual, remarks, unit, start)
        elif record and record.enabled and actual in (Actual.STOPPED, Actual.FAILED, Actual.STARTING):
            # A host on which all is well is spared this import.
            from hostctl.agent.services.causes import explain_outage

            if explanation := explain_outage(context, service, unit):
                actual, remarks, in_outage = explanation

    hand_written = hand_written_files(paths, service.name, unit)
    drift = describe_drift(record, hand_written)
    installed = is_intact(read_text(paths.unit_file(service.name)))
    guard_missing = record is not None and not all(Path(path).exists() for path in record.agent_paths)
    losses = _describe_losses(paths, record, installed=installed, guard_missing=guard_missing)
    if drift:
        remarks.append(f"drift: {drift}")
    remarks += [f"{loss}, so it cannot start again. Run `hostctl deploy`" for loss in losses]
    program_changed = manifest is not None and manifest.enabled and program_has_changed(paths, record)
    if program_changed:
        remarks.append(f"its program has changed since it was proved. Run `hostctl restart {service.name}`")
    if remark := _describe_failed_attempt(paths, manifest, record) or compare_with_inventory(manifest, record):
        remarks.append(remark)

    return ServiceState(
        actual=actual,
        remarks=tuple(remarks),
        uptime_s=None if uptime_s is None else round(uptime_s),
        timing=timing,
        running=is_running(unit),
        exists=unit["LoadState"] != "not-found",
        installed=installed,
        boots=_BOOTS.get(unit.get("UnitFileState", "")),
        file_state=unit.get("UnitFileState", ""),
        hand_written=hand_written,
        drift=drift is not None,
        orphan=manifest is None,
        pending=_is_pending(manifest, record),
        program_changed=program_changed,
        guard_missing=guard_missing,
        state_is_lost=bool(losses),
        in_outage=in_outage,
        gpus=tuple(gpu.name for gpu in service.gpus),
        record=record,
    )


def _as_it_runs(manifest: Manifest | None, record: ServiceRecord | None) -> ServiceRecord:
    """Our own unit runs with the settings that it was started with. Of any other, the inventory knows best."""
    if record is None:
        assert manifest is not None
        return ServiceRecord.unrecorded(manifest)
    if record.is_own or manifest is None:
        return record
    return record.with_manifest(manifest)


def _describe_losses(paths: Paths, record: ServiceRecord | None, *, installed: bool, guard_missing: bool) -> list[str]:
    if record is None:
        return ["its record is lost"] if installed else []
    losses = ["its guard is missing"] if guard_missing else []
    if record.is_own and _secrets_are_lost(paths, record):
        losses.append("its secrets are lost")
    return losses


def _secrets_are_lost(paths: Paths, record: ServiceRecord) -> bool:
    try:
        return record.secrets is not None and not paths.secret_variables(record.secrets).parent.exists()
    except PermissionError:
        return False  # Only root can tell.


def _is_up(unit: Unit) -> bool:
    return unit["ActiveState"] in ("active", "reloading")


def _seconds_since(context: Context, unit: Unit, timestamp: str) -> float:
    return context.clock.monotonic() - int(unit[timestamp]) / 1e6


def _judge_stopped(name: str, unit: Unit, start: StartStatus | None, *, held: bool) -> tuple[Actual, list[str]]:
    causes = []
    if start and start.outcome is not StartOutcome.PROVED:
        causes.append(start.message)
    elif "status=255" in unit.get("ExecCondition", ""):
        causes.append(f"its guard is broken. See `hostctl logs {name}`, and run `hostctl deploy`")

    if unit["SubState"].startswith("auto-restart"):
        return Actual.STARTING, [
            *causes,
            "it has ended, and systemd is about to start it again",
        ]
    if unit["ActiveState"] == "deactivating":
        return Actual.UNHEALTHY, [*causes, "it is stopping"]
    if is_running(unit):
        return Actual.STARTING, causes
    if unit["LoadState"] == "not-found":
        return Actual.ABSENT, []
    if held:
        return Actual.HELD, []
    if unit["ActiveState"] == "failed":
        return Actual.FAILED, causes or [f"systemd says: {unit['Result']}. See `hostctl logs {name}`"]
    return Actual.STOPPED, causes


def _judge_on_demand(
    actual: Actual, remarks: list[str], unit: Unit, start: StartStatus | None
) -> tuple[Actual, list[str]]:
    """Tell an on-demand service that was only stopped, by anyone, from one whose load failed."""
    outcome = start.outcome if start else None
    if actual in (Actual.HELD, Actual.ABSENT, Actual.STARTING) or unit["SubState"].startswith("auto-restart"):
        return actual, remarks
    if outcome is StartOutcome.FAILED or "status=255" in unit.get("ExecCondition", ""):
        return Actual.FAILED, remarks
    # Some engines end even a clean stop with a signal, which systemd counts as a failure.
    if actual is Actual.FAILED and (outcome is None or unit["Result"] == "start-limit-hit"):
        return actual, remarks
    if start and outcome is StartOutcome.REFUSED:
        return Actual.IDLE, [f"when it was last asked for, it was {start.message}"]
    return Actual.IDLE, []


def _judge_running(
    endpoint: Endpoint, service: ServiceRecord, unit: Unit, start: StartStatus | None, uptime_s: float, timeout: float
) -> tuple[Actual, list[str]]:
    proof = None
    if start and start.outcome is StartOutcome.PROVED and start.invocation == unit["InvocationID"]:
        proof = start
    if service.is_own and (proof is None or str(proof.pid) != unit["MainPID"]):
        return Actual.UNHEALTHY, ["this process was never proved. Run `hostctl restart`"]
    if problem := endpoint.health_problem(timeout):
        may_be_loading = proof is None and uptime_s < service.start_timeout
        return (Actual.STARTING if may_be_loading else Actual.UNHEALTHY), [problem]
    if proof is None:
        return Actual.READY, [f"not started by hostctl: only its {_what_is_checked(service)} was checked"]
    if service.footprint and (share := service.footprint.cpu_share(proof.memory_mib)):
        return Actual.READY, [f"{describe_share(share)} of its model is on the CPU. See `hostctl fit {service.name}`"]
    return Actual.READY, []


def _what_is_checked(service: Manifest) -> str:
    if service.port is None:
        return "process"
    return "health path" if service.probe.health else "port"


def _describe_failed_attempt(paths: Paths, manifest: Manifest | None, record: ServiceRecord | None) -> str | None:
    if manifest is None or not (manifest.enabled and manifest.revision):
        return None
    if record and record.has_settings_of(manifest):
        return None
    # A host that runs what the inventory says is spared this import.
    from hostctl.agent.state.attempts import describe_failed_settings, find_failed_attempt

    attempt = find_failed_attempt(paths, manifest.name, manifest.revision)
    return describe_failed_settings(manifest.name, attempt, has_run=record is not None) if attempt else None


def compare_with_inventory(manifest: Manifest | None, record: ServiceRecord | None) -> str | None:
    if manifest is None:
        return ORPHAN_REMARK
    if record is None:
        return None
    if record.ownership is Ownership.ADOPTED:
        return "adopted: its hand-written unit is what runs and boots, until the next restart or change"
    if manifest.enabled and manifest.revision and not record.has_settings_of(manifest):
        return "its settings have changed in the inventory. Run `hostctl deploy`"
    if _is_pending(manifest, record):
        return f"pending: this hostctl would start or prove it differently, and will at `hostctl restart {record.name}`"
    return None


def _is_pending(manifest: Manifest | None, record: ServiceRecord | None) -> bool:
    """Whether the inventory is as it was, and only a newer hostctl makes something else of it."""
    if manifest is None or record is None or not (record.is_own and manifest.enabled):
        return False
    if not record.has_settings_of(manifest):
        return False
    if manifest.footprint and record.footprint is None:
        return True
    return manifest.launch != record.launch or manifest.probe.completions != record.probe.completions
