"""How a change looks in a terminal: its plan, its question, its progress and its end."""

from dataclasses import dataclass

import click

from hostctl import output
from hostctl.agent.transaction.journal import ROLLED_BACK, STARTING
from hostctl.cli import options
from hostctl.deploy.plan.artifacts import action_of
from hostctl.deploy.plan.fleet_plan import FleetPlan
from hostctl.deploy.plan.request import Request
from hostctl.deploy.plan.steps import Step
from hostctl.deploy.rollout import Ending
from hostctl.deploy.workflow import Change
from hostctl.inventory.editing.state_edit import StateEdit


@dataclass(frozen=True)
class Terminal:
    dry_run: bool
    yes: bool

    def show_plan(self, plans: FleetPlan, edits: list[StateEdit]) -> None:
        for finding in plans.warnings:
            output.warn(finding)
        for name, plan in plans.hosts.items():
            if not plan.refusals:
                click.echo(output.styled(name, bold=True) + ("" if plan.steps else ": nothing to change"))
                # In the order in which it happens.
                for need in plan.needs:
                    click.echo(output.plain(f"  prepare  {need['label']}: {action_of(need)}"))
                for step in sorted(plan.steps, key=lambda step: (not step.stops_something, step.kind in STARTING)):
                    _show_step(step)
                for note in plan.notes:
                    click.echo(f"  {output.styled('note:', 'yellow')} {output.plain(note)}")
        for edit in edits:
            change = f"{edit.service.name}: {edit.service.state} -> {edit.state}"
            click.echo(output.plain(f"edit {edit.service.where('state')}  {change}"))

    def agrees(self) -> bool:
        return output.confirm("Go ahead?", yes=self.yes)

    def show_ending(self, host: str, ending: Ending) -> None:
        for warning in ending.result.get("warnings", ()):
            output.warn(f"{host}: {warning}")
        if ending.message:
            output.error(f"{host}: {ending.message}")
            if ending.outcome == ROLLED_BACK and (down_s := ending.result.get("downtime_s")):
                output.say(f"{host}: what ran before answers again, after {down_s:.1f} s down.")
            return None
        downtime = f", {ending.result['downtime_s']:.1f} s of it down" if ending.result["downtime_s"] else ""
        return click.echo(
            f"{output.plain(host)}: {output.styled('done', 'green')} in {ending.result['duration_s']:.1f} s{downtime}"
        )

    def say(self, text: str) -> None:
        output.say(text)

    def warn(self, text: str) -> None:
        output.warn(text)

    def error(self, text: str) -> None:
        output.error(text)


def _show_step(step: Step) -> None:
    colour = "red" if step.stops_something else "green" if step.kind in STARTING else None
    gpus = ", ".join(gpu["name"] for gpu in step.manifest["gpus"])
    click.echo(f"  {output.styled(step.kind.ljust(7), colour)}  {output.plain(step.name)}{f' on {gpus}' * bool(gpus)}")
    for change in step.changes:
        click.echo(f"{'':13}{output.plain(change)}")


def change_of(request: Request, *, dry_run: bool, yes: bool) -> Change:
    return Change(options.access(), Terminal(dry_run, yes), request)
