import sys
from contextlib import redirect_stdout
from typing import TYPE_CHECKING

import click

from hostctl import output
from hostctl.agent.messages.codec import Json
from hostctl.agent.messages.events import describe_time
from hostctl.agent.messages.outcome import Outcome
from hostctl.agent.messages.trials import TRY
from hostctl.cli import options
from hostctl.inventory.model.values import positive_seconds

if TYPE_CHECKING:
    from hostctl.trials.workflow import TrialReport

_DEFAULT_DURATION = "1h"
_LONGEST_S = 365 * 24 * 3600


@click.command()
@click.argument("words", nargs=-1, metavar="[SERVICE | -- COMMAND...]", shell_complete=options.complete_services)
@click.option(
    "--on", "target", metavar="HOST[:GPU]", shell_complete=options.complete_gpus, help="Where to run COMMAND."
)
@click.option("--name", metavar="NAME", help="What to call COMMAND.  [default: after its model]")
@click.option("--for", "duration", metavar="TIME", help=f"How long, like 10min.  [default: {_DEFAULT_DURATION}]")
@click.option("--end", metavar="NAME", help="End this trial now.")
@click.option("--keep", metavar="NAME", help="Write this trial into the inventory, with no restart.")
@options.reason
@options.dry_run
@options.yes
@options.as_json
def command(
    words: tuple[str, ...],
    target: str | None,
    name: str | None,
    duration: str | None,
    end: str | None,
    keep: str | None,
    reason: str | None,
    dry_run: bool,
    yes: bool,
    as_json: bool,
) -> None:
    """Run a disabled service or a pasted command for a while.

    It takes the place of what it conflicts with, and no file is edited. The host brings the old services back by itself
    when the time is up, or at a reboot. A command's paths are the host's, and what it names is downloaded.

    \b
      hostctl try chat-b --for 20min
      hostctl try --on box:gpu0 --name new -- llama-server -hf OWNER/REPO:Q4_K_M
      hostctl try --keep new
    """
    if not end and not keep:
        _check_subject(words, target, name)
    elif (end and keep) or words or target or name or duration:
        raise click.UsageError("--end and --keep each take the name of a trial, and nothing else.")
    duration_s = _parse_duration(duration or _DEFAULT_DURATION)

    from hostctl.cli.trial_terminal import TrialTerminal
    from hostctl.deploy.plan.request import Request
    from hostctl.transport.ssh import SshTransport
    from hostctl.trials.workflow import TrialWorkflow

    request = Request(action=TRY, reason=reason)
    with SshTransport() as transport, redirect_stdout(sys.stderr if as_json else sys.stdout):
        workflow = TrialWorkflow(options.inventory_options(), transport, TrialTerminal(dry_run, yes), request)
        if end:
            report = workflow.end(end)
        elif keep:
            report = workflow.keep(keep)
        elif target:
            report = workflow.try_command(target, words, name, duration_s)
        else:
            report = workflow.try_service(words[0], duration_s)
    if as_json:
        output.print_json(_document(report))
    elif report.until:
        _print_beginning(report, report.until)
    elif report.outcome is Outcome.DONE:
        output.say(f"{report.service} is kept." if keep else f"The trial of {report.service} has ended.", "green")
    sys.exit(report.exit_code)


def _check_subject(words: tuple[str, ...], target: str | None, name: str | None) -> None:
    if target and not words:
        raise click.UsageError("--on needs a command, after --.")
    if not target and (len(words) != 1 or name):
        raise click.UsageError("Give one SERVICE, or --on HOST[:GPU] -- COMMAND...")


def _parse_duration(text: str) -> float:
    try:
        seconds = positive_seconds(text)
    except ValueError as error:
        raise click.BadParameter(str(error), param_hint="--for") from None
    if seconds > _LONGEST_S:
        raise click.BadParameter("a trial lasts a year at the most", param_hint="--for")
    return seconds


def _print_beginning(report: "TrialReport", until: str) -> None:
    place = f" at {report.url}" if report.url else ""
    output.say(f"{report.service} is on trial{place} until {describe_time(until)}.", "green")
    if report.displaced:
        output.say(f"Then the host brings back {', '.join(report.displaced)}.")
    output.say(f"Next: `hostctl try --keep {report.service}` or `hostctl try --end {report.service}`")


def _document(report: "TrialReport") -> Json:
    return {
        "host": report.host,
        "service": report.service,
        "outcome": report.outcome,
        "displaced": report.displaced,
        "until": report.until,
        "url": report.url,
    }
