import sys

import click

from hostctl import output
from hostctl.agent.protocol import Json
from hostctl.cli import options
from hostctl.cli.gpu_change import recorded, step
from hostctl.errors import Exit, HostctlError, InvalidInput
from hostctl.gpus.freeing import GpuChange
from hostctl.gpus.status_screen import held_by, size
from hostctl.inventory.model import values
from hostctl.inventory.reading.load import load_fleet_with_secrets

LONGEST_REASON = 1000


@click.command()
@click.argument("target", metavar="HOST[:GPU]", shell_complete=options.complete_gpus)
@click.option("--kill", is_flag=True, help="Also end processes that belong to no unit or container: TERM, then KILL.")
@options.reason
@click.option(
    "--timeout", type=values.seconds, default="30s", metavar="TIME", help="How long the memory may take (30s)."
)
@options.dry_run
@options.yes
def command(target: str, kill: bool, reason: str | None, timeout: float, dry_run: bool, yes: bool) -> None:
    """Stop what holds a GPU, and keep it free until restore-gpu."""
    if len(reason or "") > LONGEST_REASON:
        raise InvalidInput(f"a reason has at most {LONGEST_REASON:,} characters; put more in `hostctl note`")
    fleet = load_fleet_with_secrets(options.access())
    change = GpuChange.of(fleet, target, "free", kill=kill, reason=reason, timeout_s=timeout)
    plan = change.plan()
    _show(change, plan)
    if dry_run:
        if plan["refusal"]:
            raise HostctlError(f"{change.host.name}: {plan['refusal']}")
        return
    # A plan that will be refused still goes to the host, which records that. It approves nothing.
    approved = [] if plan["refusal"] else [each["key"] for each in plan["stop"] + plan["kill"]]
    if approved and not output.confirm("Go ahead?", yes=yes):
        sys.exit(Exit.FAILED)
    with recorded(change):
        for gpu in change.apply(output.say, approved=approved)["gpus"]:
            used = size(gpu["occupied_mib"])
            click.echo(output.styled(f"{change.host.name}:{gpu['name']} is free ({used} in use), and held.", "green"))
        output.say(f"To give it back: hostctl restore-gpu {target}")


def _show(change: GpuChange, plan: Json) -> None:
    click.echo(output.styled(change.host.name, bold=True))
    for item in plan["stop"]:
        step("stop", item["label"] + _remark(item), "yellow")
    for process in plan["kill"]:
        step("kill", process["label"], "red")
    for process in plan["leave"]:
        step("leave", process["label"])
    for gpu in plan["gpus"]:
        step("hold", gpu["name"] + (f" (already {held_by(gpu['hold'])})" if gpu["hold"] else ""), "cyan")
    for service, others in change.pipelines(plan["stop"]):
        assert service.pipeline is not None
        labels = ", ".join(other.label for other in others)
        output.warn(f"{service.name} is in the pipeline {service.pipeline.name}: {labels} cannot answer without it.")


def _remark(item: Json) -> str:
    memory = [f"{size(mib)} on {gpu}" for gpu, mib in item["memory_mib"].items() if mib]
    remarks = [
        *memory,
        *([f"run by {item['run_by']}"] if item["run_by"] else []),
        *([f"it goes with {item['follows']}"] if item["follows"] else []),
        *([] if item["lasting"] else ["stopping destroys it, so restore-gpu cannot bring it back"]),
    ]
    return f" ({'; '.join(remarks)})" if remarks else ""
