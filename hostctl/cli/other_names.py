"""Words that people try as commands, from their habits with other tools, and what hostctl has in their place."""

from difflib import get_close_matches

_STATUS = "`hostctl status` shows what runs, and `hostctl status --all` every service"
_PLAN = "`hostctl deploy --dry-run` shows what a deploy would change"
_ENABLE = "`hostctl enable SERVICE` starts a service, and keeps it running"
_DISABLE = "`hostctl disable SERVICE` stops a service, and keeps it stopped"
_RETIRE = "`hostctl retire SERVICE` removes a service from its host"
_ADVICE = {
    "ls": _STATUS,
    "list": _STATUS,
    "ps": _STATUS,
    "start": _ENABLE,
    "up": _ENABLE,
    "stop": _DISABLE,
    "down": _DISABLE,
    "diff": _PLAN,
    "plan": _PLAN,
    "apply": "`hostctl deploy` makes the hosts match the inventory",
    "rm": _RETIRE,
    "remove": _RETIRE,
    "pull": "`hostctl fetch SERVICE` downloads a service's model",
    "undo": "`hostctl rollback SERVICE` undoes a service's last change",
}


def advise_on_unknown_command(word: str, commands: list[str]) -> str:
    if word in _ADVICE:
        return f"{_ADVICE[word]}."
    if close := get_close_matches(word, commands, n=1):
        return f"Did you mean `hostctl {close[0]}`?"
    return "`hostctl --help` lists the commands."
