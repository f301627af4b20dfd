import sys
from dataclasses import asdict

import click

from hostctl import output
from hostctl.check.rules.findings import ERROR, Finding
from hostctl.check.rules.run import check_fleet
from hostctl.cli import options
from hostctl.errors import Exit
from hostctl.history.measurements import informed
from hostctl.inventory.reading.load import load_fleet


@click.command()
@click.option("--live", is_flag=True, help="Look at the hosts too, and at what their next boot would do.")
@options.as_json
def command(live: bool, as_json: bool) -> None:
    """Find what will not fit or start. It changes nothing."""
    fleet = informed(load_fleet(options.access()))
    if live:
        from hostctl.check.live.run import check_live

        report = check_live(fleet)
        findings, unread = report.findings, report.unread
    else:
        findings, unread = check_fleet(fleet), {}
    errors = sum(finding.severity == ERROR for finding in findings)
    if as_json:
        output.print_json({"findings": [asdict(finding) for finding in findings], "unread_hosts": unread})
    else:
        for finding in sorted(findings, key=lambda finding: finding.severity != ERROR):
            show(finding)
        counts = f"{_count(errors, 'error')} and {_count(len(findings) - errors, 'warning')}"
        scope = f"{_count(len(list(fleet.services())), 'service')} on {_count(len(fleet.hosts), 'host')}"
        partly = f"; {', '.join(unread)} could not be read in full" * bool(unread)
        click.echo(output.plain(f"{counts if findings else 'No findings'} in {scope}{partly}."))
    for host, cause in unread.items():
        output.error(f"{host}: {cause}")
    sys.exit(Exit.FAILED if errors else Exit.UNKNOWN if unread else Exit.DONE)


def show(finding: Finding, *, with_subject: bool = True) -> None:
    severity = output.styled(f"{finding.severity}:", "red" if finding.severity == ERROR else "yellow")
    subject = f" {output.styled(finding.subject, bold=True)}:" * with_subject
    click.echo(output.labelled(severity + subject, f"{finding.message} [{finding.code}]", sys.stdout))
    click.echo(output.labelled("  fix:", finding.fix, sys.stdout))


def _count(number: int, noun: str) -> str:
    return f"{number} {noun}{'s' * (number != 1)}"
