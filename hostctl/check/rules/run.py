"""Runs every rule that contacts no host. A new rule goes into one of the three lists."""

from collections.abc import Iterable

from hostctl.check.rules import conflicts, flags, formats, gateway, memory, network, secrets, startup
from hostctl.check.rules.findings import Finding
from hostctl.inventory.model.fleet import RETIRED, Fleet, Host, Service

HOST_RULES = (
    conflicts.port_conflicts,
    conflicts.gpu_conflicts,
    gateway.gateway_port_conflicts,
    gateway.unreachable_host,
    gateway.open_gateway,
    gateway.name_conflicts,
)
SERVICE_RULES = (
    memory.does_not_fit,
    network.open_endpoint,
    network.no_gateway,
    network.pipeline_split,
    gateway.unpublished_port,
)
# These leave out hand-written units, since the inventory does not say how those start their engines.
MANAGED_SERVICE_RULES = (
    memory.unified_share_unset,
    formats.model_damaged,
    formats.runtime_formats,
    formats.gpu_formats,
    startup.model_needs_file,
    startup.gpu_unsupported,
    startup.gpu_hidden,
    flags.flags_removed,
    flags.flags_unknown,
    flags.flag_conflicts,
    startup.serves_badly,
    secrets.exposed_secrets,
)


def check_fleet(fleet: Fleet) -> list[Finding]:
    return [finding for host in fleet.hosts.values() for finding in check_host(fleet, host)]


def check_host(fleet: Fleet, host: Host) -> list[Finding]:
    findings = []
    for rule in HOST_RULES:
        findings += not_ignored(host, rule(fleet, host))
    for service in host.services.values():
        findings += check_service(fleet, service)
    return findings


def check_service(fleet: Fleet, service: Service) -> list[Finding]:
    if service.state == RETIRED:
        return []
    rules = list(SERVICE_RULES)
    if service.managed:
        rules += MANAGED_SERVICE_RULES
    return [finding for rule in rules for finding in rule(fleet, service) if finding.code not in service.ignore]


def not_ignored(host: Host, findings: Iterable[Finding]) -> list[Finding]:
    """Return the findings that no `ignore` silences."""
    return [finding for finding in findings if not _is_ignored(host, finding)]


def _is_ignored(host: Host, finding: Finding) -> bool:
    if finding.service in host.services:
        return finding.code in host.services[finding.service].ignore
    # It is about no service of the inventory, so any service of the host may silence it.
    return any(finding.code in service.ignore for service in host.services.values())
