import sys
from typing import NoReturn

import click

from hostctl import output
from hostctl.cli import options
from hostctl.errors import Exit
from hostctl.gpus.free import plan_free
from hostctl.gpus.hold_calls import updating_wiki
from hostctl.gpus.hold_json import free_json
from hostctl.gpus.loan import CommandOutcome, run_borrower
from hostctl.gpus.plan_screen import render_free_plan
from hostctl.gpus.wording import describe_loan, format_size
from hostctl.inventory.model import values
from hostctl.inventory.reading.load import load_fleet_with_secrets


class FreeGpuCommand(click.Command):
    """Takes only what follows `--` for a command, so that a second host or a stray word is never run."""

    def parse_args(self, ctx: click.Context, args: list[str]) -> list[str]:
        words: list[str] = []
        if "--" in args:
            place = args.index("--")
            words = args[place + 1 :]
            args = args[:place]
            if not words and not ctx.resilient_parsing:
                ctx.fail("No command follows the --.")
        rest = super().parse_args(ctx, args)
        ctx.params["words"] = words
        return rest

    def collect_usage_pieces(self, ctx: click.Context) -> list[str]:
        return [*super().collect_usage_pieces(ctx), "[-- COMMAND...]"]


@click.command(cls=FreeGpuCommand)
@click.argument("target", metavar="HOST[:GPU]", shell_complete=options.complete_gpus)
@click.option(
    "--for",
    "loan_s",
    type=values.positive_seconds,
    metavar="TIME",
    help="Lend it for this long, like 4h. With a COMMAND, it is only an estimate.",
)
@click.option("--kill", is_flag=True, help="Also end processes that belong to no unit or container: TERM, then KILL.")
@options.reason
@click.option(
    "--timeout",
    type=values.seconds,
    default="30s",
    metavar="TIME",
    help="How long to wait for the memory to be released.  [default: 30s]",
)
@options.dry_run
@options.yes
@options.as_json
def command(
    target: str,
    words: list[str],
    loan_s: float | None,
    kill: bool,
    reason: str | None,
    timeout: float,
    dry_run: bool,
    yes: bool,
    as_json: bool,
) -> None:
    """Stop what holds a GPU, and keep it free or lend it.

    It lets requests finish, stops the units and containers on the GPU, and leaves the desktop alone. A hold then keeps
    them off until restore-gpu. HOST means all its GPUs, and a GPU's name is enough if only one host has it.

    With --for or a COMMAND it is a loan, which the host ends by itself when the time is up or the command has ended,
    even after a dropped link or a reboot. A loan kills nothing: it waits until the card is free.

    COMMAND runs on that host as the SSH user, without a shell or a terminal. Its output streams, and its exit code is
    returned. Ctrl-C interrupts it, a second terminates it, and a third kills it. If the link drops, it runs on.
    """
    has_command = bool(words)
    if as_json and has_command:
        raise click.UsageError("--json cannot go with a COMMAND, which has stdout to itself.")
    fleet = load_fleet_with_secrets(options.inventory_options())
    planned = plan_free(
        fleet, target, kill=kill, reason=reason, timeout_s=timeout, loan_s=loan_s, for_command=has_command
    )
    host = planned.host
    # A command, or the JSON, has stdout to itself.
    to_stderr = as_json or (has_command and not dry_run)
    width = output.width()
    click.echo(render_free_plan(host.name, planned.request, planned.plan, width), err=to_stderr)
    for warning in planned.warnings:
        output.warn(warning)
    if dry_run:
        planned.raise_if_refused()
        if as_json:
            output.print_json(free_json(planned, None))
        return
    if planned.to_approve and not output.confirm("Go ahead?", yes=yes):
        sys.exit(Exit.FAILED)
    with updating_wiki(fleet, host, output.warn):
        reply = planned.apply(output.say)
        terms = describe_loan(reply.loan) if reply.loan else "held"
        for gpu, mib in reply.occupied_mib.items():
            line = f"{host.name}:{gpu} is free ({format_size(mib)} in use), and {terms}."
            output.echo(output.styled(line, "green"), err=to_stderr)
        if as_json:
            output.print_json(free_json(planned, reply))
        if reply.loan is None:
            output.say(f"To give it back: hostctl restore-gpu {target}")
        elif not has_command:
            output.say(f"To give it back sooner: hostctl restore-gpu {target}")
        else:
            _exit_as_the_command_did(run_borrower(host, reply.loan.id, words, timeout, output.say))


def _exit_as_the_command_did(outcome: CommandOutcome) -> NoReturn:
    if outcome.loan_has_ended:
        output.say(f"The command ended with status {outcome.exit_status}, and the loan has ended.")
    for warning in outcome.warnings:
        output.warn(warning)
    sys.exit(outcome.exit_status)
