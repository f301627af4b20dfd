"""Runs every check that contacts no host."""

from collections.abc import Iterable

from hostctl.check.rules import conflicts, flags, formats, memory, network
from hostctl.check.rules.findings import Finding
from hostctl.inventory.model.fleet import RETIRED, Fleet, Host, Service

OF_A_HOST = (conflicts.port_conflicts, conflicts.gpu_conflicts)
OF_ANY_SERVICE = (memory.does_not_fit, network.open_endpoint, network.pipeline_split)
# The inventory does not say how a hand-written unit starts its engine.
OF_A_MANAGED_SERVICE = (
    memory.unified_share_unset,
    formats.model_damaged,
    formats.runtime_formats,
    formats.gpu_formats,
    flags.flags_removed,
    flags.flags_unknown,
    flags.flag_conflicts,
)


def check_service(fleet: Fleet, service: Service) -> list[Finding]:
    checks = () if service.state == RETIRED else (*OF_ANY_SERVICE, *(OF_A_MANAGED_SERVICE if service.managed else ()))
    return [finding for check in checks for finding in check(fleet, service) if finding.code not in service.ignore]


def check_host(fleet: Fleet, host: Host) -> list[Finding]:
    shared = not_ignored(host, (finding for check in OF_A_HOST for finding in check(fleet, host)))
    return shared + [finding for service in host.services.values() for finding in check_service(fleet, service)]


def check_fleet(fleet: Fleet) -> list[Finding]:
    return [finding for host in fleet.hosts.values() for finding in check_host(fleet, host)]


def not_ignored(host: Host, findings: Iterable[Finding]) -> list[Finding]:
    """A finding about no service of the inventory is silenced by the `ignore` of any service of its host."""

    def is_ignored(finding: Finding) -> bool:
        own = host.services.get(finding.service or "")
        return any(finding.code in service.ignore for service in ([own] if own else host.services.values()))

    return [finding for finding in findings if not is_ignored(finding)]
