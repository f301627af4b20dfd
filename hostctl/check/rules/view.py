"""How a finding is printed."""

from hostctl import output
from hostctl.check.rules.findings import ERROR, Finding


def show_finding(finding: Finding, *, with_subject: bool = True) -> None:
    label = output.styled(f"{finding.severity}:", "red" if finding.severity == ERROR else "yellow")
    if with_subject:
        label += f" {output.styled(finding.subject, bold=True)}:"
    output.echo_labelled(label, f"{finding.message} [{finding.code}]")
    output.echo_labelled("  fix:", finding.fix)
