"""`check --live`: one look at every host, and the findings that follow from it."""

from dataclasses import replace

from hostctl.agent.messages.live_checks import INSPECT, Inspection, InspectRequest
from hostctl.check.live.findings import download_folder, live_findings
from hostctl.check.live.hand_written import hand_written_boot_units
from hostctl.check.report import CheckReport
from hostctl.check.rules.boot import boot_conflicts, boot_units
from hostctl.check.rules.evidence import found_on, with_evidence, with_measurement
from hostctl.check.rules.findings import Finding
from hostctl.check.rules.run import check_host, not_ignored
from hostctl.deploy.plan.manifest import build_manifest
from hostctl.engines.flag_probe import flag_query_for
from hostctl.engines.models import hf_home
from hostctl.engines.recognition import engine_hint
from hostctl.errors import HostctlError
from hostctl.history.measurements import model_paths
from hostctl.inventory.model.fleet import RETIRED, Evidence, Fleet, Host, Service
from hostctl.transport.calls import ask_all

# An engine may take this long to print its help.
_LONGEST_SILENCE_S = 300
# The offline checks take these findings from a table of flags. The program itself knows better.
_FLAG_TABLE_CODES = ("flag-removed", "flag-unknown")
_NO_ROOT = "read without root, so images and other users' processes went unchecked. Give sudo's password with -K."


def check_live(fleet: Fleet) -> CheckReport:
    """Run every check, offline and live. A host that cannot be read still gets the offline ones."""
    replies = ask_all(fleet.hosts.values(), INSPECT, lambda host: _request(fleet, host), timeout=_LONGEST_SILENCE_S)
    inspections = {name: reply for name, reply in replies.items() if isinstance(reply, Inspection)}
    report = CheckReport()
    for name, reply in replies.items():
        if isinstance(reply, HostctlError):
            report.unread_hosts[name] = str(reply)

    inspected = with_evidence(fleet, lambda service: _evidence(fleet, service, inspections.get(service.host)))
    for host in inspected.hosts.values():
        if host.name in inspections:
            _check_inspected_host(report, inspected, host, inspections[host.name])
        else:
            report.findings += check_host(inspected, host)
    return report


def _request(fleet: Fleet, host: Host) -> InspectRequest:
    flag_queries = {}
    paths: set[str] = set()
    download_folders = set()
    for service in host.services.values():
        if service.state == RETIRED:
            continue
        query = flag_query_for(fleet, service)
        if query:
            flag_queries[service.name] = query
        paths.update(model_paths(fleet, service).values())
        folder = download_folder(host, service)
        if folder:
            download_folders.add(folder)
    return InspectRequest(
        services=tuple(build_manifest(fleet, service) for service in host.services.values()),
        flag_queries=flag_queries,
        gpus=tuple(gpu.spec() for gpu in host.gpus.values()),
        engine_pattern=engine_hint(),
        mounts=tuple(host.settings.mounts),
        model_paths=tuple(sorted(paths)),
        model_cache=hf_home(host),
        download_folders=tuple(sorted(download_folders)),
    )


def _evidence(fleet: Fleet, service: Service, inspection: Inspection | None) -> Evidence:
    """Return the service's evidence, with its host's headers and measurement in place of this machine's."""
    if inspection is None:
        return service.evidence
    paths = model_paths(fleet, service)
    headers = {name: found_on(service.host, inspection.headers[path]) for name, path in paths.items()}
    evidence = replace(service.evidence, headers=headers)
    return with_measurement(evidence, inspection.services[service.name].record, fleet, service)


def _check_inspected_host(report: CheckReport, fleet: Fleet, host: Host, inspection: Inspection) -> None:
    """Add one host's findings to the report, and what could not be read of it."""
    unread = list(inspection.driver_problems)
    if not inspection.discovery.root:
        unread.append(_NO_ROOT)
    if unread:
        report.unread_hosts[host.name] = " ".join(unread)

    found = list(live_findings(fleet, host, inspection))
    try:
        units = boot_units(host, inspection.services) + hand_written_boot_units(host, inspection)
    except HostctlError as error:
        report.unread_hosts[host.name] = str(error)
    else:
        found += boot_conflicts(host, units)
    report.findings += [finding for finding in check_host(fleet, host) if not _is_overruled(finding, inspection)]
    report.findings += not_ignored(host, found)


def _is_overruled(finding: Finding, inspection: Inspection) -> bool:
    """Whether a finding comes from the table of flags, and the service's own program has given a certain answer."""
    if finding.code not in _FLAG_TABLE_CODES or finding.service not in inspection.objections:
        return False
    return all(objection.is_certain for objection in inspection.objections[finding.service])
