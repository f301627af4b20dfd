"""What this machine knows of services without any network: the record of their starts, and models that lie here."""

import json
from collections.abc import Iterator
from functools import cache

from hostctl.agent.headers.reports import read_header
from hostctl.agent.messages.codec import decode
from hostctl.agent.messages.events import Event
from hostctl.agent.messages.headers import HeaderReport, is_absent
from hostctl.check.rules.evidence import found_on, with_evidence
from hostctl.engines import engine_of
from hostctl.engines.launch import service_revision
from hostctl.engines.memory import other_models
from hostctl.engines.models import model_path, projector_path
from hostctl.history.record_files import record_path
from hostctl.inventory.model.fleet import DRAFT, MAIN_MODEL, PROJECTOR, RETIRED, Evidence, Fleet, Host, Service


def with_measurements(fleet: Fleet, *, headers: bool = True) -> Fleet:
    """Return the fleet with each service's last recorded measurement, and the headers of its models that are here."""
    measurements = {name: _last_measurements(fleet, host) for name, host in fleet.hosts.items()}
    read_once = cache(read_local_header)

    def find_evidence(service: Service) -> Evidence:
        reports = {}
        if headers:
            for name, path in model_paths(fleet, service).items():
                report = read_once(path)
                if report:
                    reports[name] = report
        start = measurements[service.host].get(service.name)
        if start is None:
            return Evidence(headers=reports)
        return Evidence(
            headers=reports,
            measured_mib={gpu: mib for gpu, mib in (start.memory_mib or {}).items() if mib is not None},
            measured_at=start.time,
            is_current=bool(start.revision) and start.revision == service_revision(fleet, service),
        )

    return with_evidence(fleet, find_evidence)


def model_paths(fleet: Fleet, service: Service) -> dict[str, str]:
    """Return where a service's models are on its host, by their names in the evidence."""
    if service.state == RETIRED or service.model is None or not engine_of(service).serves_a_model:
        return {}
    others = {name: name for name in other_models(service) if name.startswith("/")}
    host = fleet.hosts[service.host]
    if projector := projector_path(service.model, host):
        others[PROJECTOR] = projector
    if service.draft:
        others[DRAFT] = model_path(service.draft, host)
    return {MAIN_MODEL: model_path(service.model, host), **others}


def read_local_header(path: str) -> HeaderReport | None:
    """Read the model at a path on this machine. Return None if there is none."""
    report = read_header(path)
    return None if is_absent(report) else found_on("this machine", report)


def _last_measurements(fleet: Fleet, host: Host) -> dict[str, Event]:
    """Return, by service, the last event that measured its memory.

    Even a deploy that changes nothing comes here, so a long record is searched, and only likely lines are parsed.
    """
    if fleet.wiki is None:
        return {}
    try:
        data = record_path(fleet.wiki, host.name).read_bytes()
    except OSError:
        return {}
    events = {}
    for name in host.services:
        for line in _lines_from_the_end(data, json.dumps(name).encode()):
            event = _parse_measurement(line) if b'"memory_mib"' in line else None
            if event and event.service == name:
                events[name] = event
                break
    return events


def _lines_from_the_end(data: bytes, wanted: bytes) -> Iterator[bytes]:
    """Yield the lines that hold these bytes, last first."""
    found = data.rfind(wanted)
    while found != -1:
        start = data.rfind(b"\n", 0, found) + 1
        end = data.find(b"\n", found)
        yield data[start:] if end == -1 else data[start:end]
        found = data.rfind(wanted, 0, start)


def _parse_measurement(line: bytes) -> Event | None:
    """Return the event if it is a successful start with a measurement. `hostctl wiki` reports damaged lines."""
    try:
        event = decode(Event, json.loads(line))
    except (ValueError, RecursionError):
        return None
    if event.outcome != "done" or event.memory_mib is None:
        return None
    return event
