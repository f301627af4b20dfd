"""How a change looks in a terminal: its plan, its question, its progress and its end."""

from collections.abc import Iterator
from contextlib import contextmanager

from hostctl import output
from hostctl.agent.frozen import frozen
from hostctl.agent.messages.change import STARTING
from hostctl.agent.messages.outcome import Outcome
from hostctl.cli import options
from hostctl.deploy.plan.artifacts import describe_work
from hostctl.deploy.plan.clients import describe_client_changes
from hostctl.deploy.plan.plans import FleetPlan, HostPlan
from hostctl.deploy.plan.request import Request
from hostctl.deploy.plan.steps import Step
from hostctl.deploy.rollout.results import HostResult
from hostctl.deploy.workflow import ChangeWorkflow
from hostctl.inventory.editing.state_edit import StateEdit
from hostctl.transport.ssh import SshTransport


@contextmanager
def change_workflow(request: Request, *, dry_run: bool, yes: bool) -> Iterator[ChangeWorkflow]:
    """Give a workflow that talks to this terminal, and reaches the hosts over SSH."""
    with SshTransport() as transport:
        yield ChangeWorkflow(options.inventory_options(), transport, Terminal(dry_run, yes), request)


@frozen
class Terminal:
    dry_run: bool
    yes: bool

    def show_plan(self, plan: FleetPlan, edits: list[StateEdit]) -> None:
        for finding in plan.warnings:
            output.warn(finding)
        for host_plan in plan.hosts.values():
            if not host_plan.refusals:
                _show_host_plan(host_plan)
                for line in describe_client_changes(plan, host_plan):
                    output.echo(f"  {output.styled('clients', 'yellow')}  {output.plain(line)}", hang=9)
        for edit in edits:
            change = f"{edit.service.name}: {edit.service.state} -> {edit.state}"
            output.echo(output.plain(f"edit {edit.service.where('state')}  {change}"))

    def agrees(self) -> bool:
        return output.confirm("Go ahead?", yes=self.yes)

    def show_result(self, host: str, result: HostResult) -> None:
        change = result.result
        if change is None:
            output.error(f"{host}: {result.message}")
            return
        for warning in change.warnings:
            output.warn(f"{host}: {warning}")
        if result.succeeded:
            downtime = f", {change.downtime_s:.1f} s of it down" if change.downtime_s else ""
            output.echo(
                f"{output.plain(host)}: {output.styled('done', 'green')} in {change.duration_s:.1f} s{downtime}"
            )
            return
        output.error(f"{host}: {result.message}")
        if change.outcome is Outcome.ROLLED_BACK and change.downtime_s:
            output.say(f"{host}: what ran before answers again, after {change.downtime_s:.1f} s down.")

    def say(self, text: str) -> None:
        output.say(text)

    def warn(self, text: str) -> None:
        output.warn(text)

    def error(self, text: str) -> None:
        output.error(text)


def _show_host_plan(plan: HostPlan) -> None:
    """Print what will happen on a host, in the order in which it happens."""
    name = output.styled(plan.host.name, bold=True)
    output.echo(name if plan.steps or plan.change else f"{name}: nothing to change")
    for artifact in plan.artifacts:
        output.echo(output.plain(f"  prepare  {artifact.label}: {describe_work(artifact)}"), hang=9)
    if plan.gateway:
        output.echo(output.plain(f"  gateway  {plan.gateway.summary}"))
    if plan.change and plan.observed.receiver_differs:
        output.echo("  update   where messages about outages go")
    elif plan.change and not plan.steps and not plan.gateway:
        output.echo("  update   hostctl's agent")
    moving_on = [step.name for step in plan.change.steps if step.becomes] if plan.change else []
    for step in sorted(plan.steps, key=lambda step: (not step.stops_something, step.kind in STARTING)):
        _show_step(step, "remove" if step.name in moving_on else step.kind)
    for note in plan.notes:
        output.echo(f"  {output.styled('note:', 'yellow')} {output.plain(note)}", hang=6)


def _show_step(step: Step, verb: str) -> None:
    colour = None
    if step.stops_something:
        colour = "red"
    elif step.kind in STARTING:
        colour = "green"
    subject = step.name
    if step.manifest.gpus:
        subject += f" on {', '.join(gpu.name for gpu in step.manifest.gpus)}"
    output.echo(f"  {output.styled(verb.ljust(7), colour)}  {output.plain(subject)}")
    for change in step.changes:
        output.echo(f"{'':13}{output.plain(change)}")
