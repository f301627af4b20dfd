"""The `hostctl` command. Each subcommand is imported only when it is used."""

import os
import sys
from importlib import import_module

import click

from hostctl import __version__, output
from hostctl.cli import options
from hostctl.errors import Exit, HostctlError
from hostctl.inventory.reading.search import use_project_settings

COMMANDS = (
    "status",
    "free-gpu",
    "restore-gpu",
    "deploy",
    "fetch",
    "enable",
    "disable",
    "restart",
    "switch",
    "try",
    "retire",
    "disk",
    "prune",
    "rollback",
    "rename",
    "move",
    "endpoints",
    "show",
    "logs",
    "check",
    "fit",
    "init",
    "import",
    "adopt",
    "history",
    "note",
    "wiki",
    "bench",
)


class Commands(click.Group):
    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(COMMANDS)

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        if cmd_name in COMMANDS and cmd_name not in self.commands:
            # The module of a command that is a keyword has an underscore after it.
            module = f"{cmd_name}_" if cmd_name in ("import", "try") else cmd_name.replace("-", "_")
            command = import_module(f"hostctl.cli.{module}").command
            command.params += options.global_options(hidden=True)
            self.add_command(command, cmd_name)
        return self.commands.get(cmd_name)

    def resolve_command(
        self, ctx: click.Context, args: list[str]
    ) -> tuple[str | None, click.Command | None, list[str]]:
        word = args[0]
        if word not in COMMANDS and not word.startswith("-") and not ctx.resilient_parsing:
            from hostctl.cli.other_names import advise_on_unknown_command

            advice = advise_on_unknown_command(word, list(COMMANDS))
            output.error(f"there is no command {word}. {advice}")
            ctx.exit(Exit.INVALID)
        return super().resolve_command(ctx, args)


@click.group(
    cls=Commands,
    params=options.global_options(hidden=False),
    context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 100},
)
@click.version_option(__version__, prog_name="hostctl", message="%(prog)s %(version)s")
def cli() -> None:
    """Run language models on your own GPU hosts, with Ansible and systemd.

    Start with `hostctl init HOST`, or with `hostctl status` to look at this machine. Each command has its own --help.
    The options below may also follow the command. A SERVICE is NAME, or HOST/NAME if several hosts have that name.

    It exits 0 if done, 1 if refused or failed, 2 for invalid input, and 3 if a host could not be read.
    """
    # As with git, `init` starts a project where it is run.
    if click.get_current_context().invoked_subcommand != "init":
        use_project_settings()


def main() -> None:
    try:
        cli(prog_name="hostctl")
    except HostctlError as error:
        output.error(error)
        sys.exit(error.exit_code)
    except Exception as error:
        if os.environ.get("HOSTCTL_DEBUG"):
            raise
        output.error(f"{type(error).__name__}: {error}\nTo see where this came from, run it with HOSTCTL_DEBUG=1.")
        sys.exit(Exit.UNKNOWN)
