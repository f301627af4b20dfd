"""Each need is met by a transient unit of its own, which outlives SSH. A later call finds it and follows it."""

import json
import sys
import time
from contextlib import suppress

from hostctl.agent.errors import AgentError, Refused
from hostctl.agent.gpus.capacity import unmounted
from hostctl.agent.prepare.progress import JOBS, locked, progress_file, request_file, unit_of
from hostctl.agent.prepare.state import missing
from hostctl.agent.protocol import Json, report_progress
from hostctl.agent.state import install
from hostctl.agent.state.events import record_event
from hostctl.agent.system import systemd
from hostctl.agent.system.files import write_atomically
from hostctl.agent.system.programs import run_program

_POLL_S = 0.3
# A build must not slow the model that is serving, and is the first to go when memory runs out.
_PROPERTIES = ("Nice=10", "CPUWeight=20", "IOWeight=20", "OOMScoreAdjust=1000", "EnvironmentFile=-/etc/environment")


def missing_command(request: Json) -> Json:
    return {"missing": missing(request["needs"])}


def prepare_command(request: Json) -> Json:
    """With `start`, the host's settings, begins what is neither met nor under way. Waits up to `wait_s`."""
    needs, deadline = request["needs"], time.monotonic() + request["wait_s"]
    if request["start"]:
        _start_missing(needs, request["start"])
    ended: dict[str, Json] = {}
    while True:
        jobs = ended | _states([need for need in needs if need["id"] not in ended])
        ended = {name: job for name, job in jobs.items() if job["state"] != "running"}
        if len(ended) == len(jobs) and request["author"]:
            _record(needs, jobs, request["author"])
        if len(ended) == len(jobs) or time.monotonic() > deadline or not report_progress({"jobs": jobs}):
            return {"jobs": jobs}
        time.sleep(_POLL_S)


def _record(needs: list[Json], jobs: dict[str, Json], author: Json) -> None:
    """One event a service. A deploy that gets past this point writes its own."""
    for service in dict.fromkeys(service for need in needs for service in need["services"]):
        own = [(need["label"], jobs[need["id"]]) for need in needs if service in need["services"]]
        if errors := [f"{label}: {job['error']}" for label, job in own if job["state"] == "failed"]:
            record_event(**author, service=service, outcome="failed", error="\n".join(errors))
        elif author["action"] == "fetch":
            record_event(**author, service=service, outcome="done", changes=[label for label, _ in own])


def _start_missing(needs: list[Json], settings: Json) -> None:
    if absent := unmounted(settings["mounts"]):
        raise Refused(f"{absent[0]} is not mounted, so nothing was downloaded or built. Mount it, and run this again.")
    with locked(JOBS / "start.lock"):
        running = _running(needs)
        unmet = missing(needs)
        for need in needs:
            if need["id"] in unmet and need["id"] not in running:
                _start(need, settings if need["kind"] == "hub" else {})


def _start(need: Json, settings: Json) -> None:
    name = need["id"]
    program = [sys.executable, "-I", str(install.install()), "prepare", name]
    unit = [f"--unit={unit_of(name)}", f"--description=hostctl: preparing {need['label']}", "--setenv=HOME=/root"]
    progress_file(name).unlink(missing_ok=True)
    write_atomically(request_file(name), json.dumps({"need": need, **settings}), mode=0o600)
    try:
        run_program(["systemd-run", "--quiet", "--collect", *unit, *(f"--property={p}" for p in _PROPERTIES), *program])
    except AgentError:
        request_file(name).unlink()
        raise


def _running(needs: list[Json]) -> set[str]:
    units = systemd.show([unit_of(need["id"]) for need in needs], ["ActiveState"])
    return {need["id"] for need in needs if units[unit_of(need["id"])]["ActiveState"] not in ("inactive", "failed")}


def _states(needs: list[Json]) -> dict[str, Json]:
    running = _running(needs)
    unmet = missing([need for need in needs if need["id"] not in running])
    states = {}
    for name in (need["id"] for need in needs):
        said: Json = {"step": "starting", "warnings": []}
        with suppress(FileNotFoundError):
            said = json.loads(progress_file(name).read_bytes())
        if name in unmet:
            cut_off = (
                "its job was ended from outside: by hand, by a reboot or for lack of memory. "
                f"Run this again, or read `journalctl -u {unit_of(name)}` on the host."
            )
            states[name] = {"error": cut_off, **said, "state": "failed"}
        else:
            states[name] = {**said, "state": "running" if name in running else "done"}
    return states
