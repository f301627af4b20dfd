"""What this machine knows of services without any network: the record of their starts, and models that lie here."""

import json
from functools import cache

from hostctl.agent.headers.reports import header_of
from hostctl.agent.protocol import Json
from hostctl.check.rules.evidence import found_on, with_evidence
from hostctl.engines import engine_of
from hostctl.engines.launch import revision_of
from hostctl.engines.memory import other_models
from hostctl.engines.models import model_path
from hostctl.history.record_files import path_of
from hostctl.inventory.model.fleet import MAIN_MODEL, RETIRED, Evidence, Fleet, Host, Service

HERE = "this machine"
_MEASUREMENT = b'"memory_mib"'


def informed(fleet: Fleet, *, headers: bool = True) -> Fleet:
    starts = {name: _last_starts(fleet, host) for name, host in fleet.hosts.items()}
    read = cache(header_here)

    def evidence_of(service: Service) -> Evidence:
        found = {name: read(path) for name, path in paths_of(fleet, service).items()} if headers else {}
        start = starts[service.host].get(service.name, {})
        return Evidence(
            headers={name: header for name, header in found.items() if header},
            measured_mib={gpu: mib for gpu, mib in start.get("memory_mib", {}).items() if isinstance(mib, int)},
            measured_at=start.get("time"),
            is_current=bool(start.get("revision")) and start["revision"] == revision_of(fleet, service),
        )

    return with_evidence(fleet, evidence_of)


def paths_of(fleet: Fleet, service: Service) -> dict[str, str]:
    """Where its models are on its host, by their names in the evidence."""
    if service.state == RETIRED or not (service.model and engine_of(service).serves_a_model):
        return {}
    others = {name: name for name in other_models(service) if name.startswith("/")}
    return {MAIN_MODEL: model_path(service.model, fleet.hosts[service.host]), **others}


def header_here(path: str) -> Json | None:
    header = header_of(path)
    return None if header.get("absent") else found_on(HERE, header)


def _last_starts(fleet: Fleet, host: Host) -> dict[str, Json]:
    """By service. A long record is searched, not parsed: a deploy that changes nothing comes here too."""
    try:
        lines = path_of(fleet.wiki, host.name).read_bytes().split(b"\n") if fleet.wiki else []
    except OSError:
        return {}
    lines, starts = [line for line in reversed(lines) if _MEASUREMENT in line], {}
    for name in host.services:
        quoted = json.dumps(name).encode()
        events = (_event(line) for line in lines if quoted in line)
        if start := next((event for event in events if event.get("service") == name), None):
            starts[name] = start
    return starts


def _event(line: bytes) -> Json:
    """Empty for a line that is damaged, which `hostctl wiki` reports."""
    try:
        event = json.loads(line)
    except (ValueError, RecursionError):
        return {}
    is_sound = isinstance(event, dict) and isinstance(event.get("memory_mib"), dict) and event.get("outcome") == "done"
    return event if is_sound and isinstance(event.get("time"), str) else {}
