"""A unit's ExecStart=, with variables in place of the words that the guard settles at each start."""

from hostctl.agent.messages.service import LINK_VARIABLE, RUN_OPTIONS_VARIABLE, Launch
from hostctl.deploy.units import quoting

# $0 is the program, and $1 is its newer name.
_EITHER_NAME = 'if [ -e "$0" ]; then shift; exec "$0" "$@"; fi; exec "$@"'
_WORDS_BEFORE_RUN_OPTIONS = 2


def start_command(launch: Launch) -> str:
    program, *arguments = launch.argv
    start = [program]
    if launch.renamed_program:
        start = ["/bin/sh", "-c", _EITHER_NAME, program, launch.renamed_program]
    words = [quoting.command(start), *(_argument(argument, launch) for argument in arguments)]
    if launch.host_options:
        # systemd splits $NAME into words, and keeps ${NAME} as one even if it is empty.
        end = _WORDS_BEFORE_RUN_OPTIONS + len(launch.host_options)
        words[_WORDS_BEFORE_RUN_OPTIONS:end] = [f"${RUN_OPTIONS_VARIABLE}"]
    return " ".join(words)


def _argument(argument: str, launch: Launch) -> str:
    if argument in launch.links:
        return "${" + LINK_VARIABLE.format(launch.links.index(argument)) + "}"
    return quoting.argument(argument, launch.secret_arguments)
