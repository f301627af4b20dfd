"""What `rename` and `move` share: how their plan looks, and their JSON."""

import sys
from contextlib import redirect_stdout
from typing import Any, NoReturn

from hostctl import output
from hostctl.agent.messages.codec import encode
from hostctl.agent.prepare.formatting import size_in_words
from hostctl.cli import options
from hostctl.cli.terminal import Terminal
from hostctl.deploy.plan.request import Request
from hostctl.inventory.reading.paths import short_path
from hostctl.moving.plan import describe_place
from hostctl.moving.workflow import MoveReport, MoveWorkflow, Propose
from hostctl.transport.ssh import SshTransport


def relocate(request: Request, propose: Propose, *, dry_run: bool, yes: bool, as_json: bool) -> NoReturn:
    # With --json, stdout has the document alone.
    with SshTransport() as transport, redirect_stdout(sys.stderr if as_json else sys.stdout):
        report = MoveWorkflow(options.inventory_options(), transport, MoveTerminal(dry_run, yes), request).run(propose)
        if report.is_finished:
            output.echo(output.plain(f"The service was {report.move.summary}."))
    if as_json:
        output.print_json(_document(report))
    sys.exit(report.exit_code)


class MoveTerminal(Terminal):
    def show_move(self, report: MoveReport) -> None:
        old = report.move.old
        new = report.move.new
        lines = []
        if old.name == new.name:
            lines.append(f"move {old.name}  {describe_place(old)} -> {describe_place(new)}")
        if old.runtime and new.runtime and old.runtime.name != new.runtime.name:
            lines.append(f"  runtime  {old.runtime.name} -> {new.runtime.name}")
        if names := report.move.other_differences:
            lines.append(f"  differs  {', '.join(names)}, by the defaults or variables of {new.host}")
        for copy in report.copies:
            if copy.bytes_left:
                lines.append(f"  copy     {copy.model.path} ({size_in_words(copy.bytes_left)})")
            else:
                lines.append(f"  compare  {copy.model.path}, which is there already")
        for line in lines:
            output.echo(output.plain(line))
        self.show_plan(report.plan, [])
        for file in report.edited_files:
            output.echo(output.plain(f"edit {short_path(str(file))}"))


def _document(report: MoveReport) -> dict[str, Any]:
    relocation = report.move.relocation
    return {
        "from": encode(relocation.origin),
        "to": encode(relocation.destination),
        "finished": report.is_finished,
        "copies": [{"path": copy.model.path, "size_mib": round(copy.bytes_left / 2**20)} for copy in report.copies],
        "edits": [short_path(str(file)) for file in report.edited_files],
        "hosts": [
            {"host": name, "outcome": result.outcome, "error": result.message or None}
            for name, result in report.results.items()
        ],
    }
