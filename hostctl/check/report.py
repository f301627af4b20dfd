"""The result of `hostctl check`, and how it is printed."""

from dataclasses import asdict, dataclass, field

import click

from hostctl import output
from hostctl.check.rules.findings import ERROR, Finding
from hostctl.check.rules.view import show_finding
from hostctl.errors import Exit
from hostctl.inventory.model.fleet import Fleet
from hostctl.output import describe_count


@dataclass
class CheckReport:
    findings: list[Finding] = field(default_factory=list)
    unread_hosts: dict[str, str] = field(default_factory=dict)
    """The hosts that could not be read in full, and why."""

    @property
    def errors(self) -> list[Finding]:
        return [finding for finding in self.findings if finding.severity == ERROR]

    @property
    def warnings(self) -> list[Finding]:
        return [finding for finding in self.findings if finding.severity != ERROR]

    @property
    def exit_code(self) -> Exit:
        if self.errors:
            return Exit.FAILED
        if self.unread_hosts:
            return Exit.UNKNOWN
        return Exit.DONE


def print_json(report: CheckReport) -> None:
    findings = [asdict(finding) for finding in report.findings]
    output.print_json({"findings": findings, "unread_hosts": report.unread_hosts})


def print_text(report: CheckReport, fleet: Fleet) -> None:
    """Print the errors, then the warnings, and then a line that counts them."""
    for finding in report.errors + report.warnings:
        show_finding(finding)
    summary = "No findings"
    if report.findings:
        summary = f"{describe_count(len(report.errors), 'error')} and {describe_count(len(report.warnings), 'warning')}"
    summary += (
        f" in {describe_count(len(list(fleet.services())), 'service')} on {describe_count(len(fleet.hosts), 'host')}"
    )
    if report.unread_hosts:
        summary += f"; {', '.join(report.unread_hosts)} could not be read in full"
    click.echo(output.plain(f"{summary}."))
