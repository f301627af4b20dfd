"""What changed between two revisions of a service, in words for a plan and for the history."""

import re
import shlex
from collections.abc import Iterator
from difflib import SequenceMatcher

from hostctl.agent.protocol import Json

_FLAG = re.compile(r"--?[A-Za-z]")
_IN_WORDS = {
    "user": "its user",
    "gpus": "its GPUs",
    "directives": "its unit directives",
    "secret_names": "which secrets it has",
    "ranks": "a member of its pipeline",
}


def differences(old: Json, new: Json) -> list[str]:
    """`old` and `new` are the settings of two launches."""
    found = [*_changed(_options(old.get("argv", [])), _options(new.get("argv", [])))]
    found += _changed(
        *([f"{key}={value}" for key, value in sorted(each.get("env", {}).items())] for each in (old, new))
    )
    found += [f"changed {words}" for key, words in _IN_WORDS.items() if old.get(key) != new.get(key)]
    return found or ["changed how it is run"] * (old != new)


def _options(argv: list[str]) -> list[str]:
    """Each flag with the words that follow it."""
    groups: list[list[str]] = []
    for index, word in enumerate(argv):
        if index < 2 or _FLAG.match(word):
            groups.append([])
        groups[-1].append(word)
    return [shlex.join(group) for group in groups]


def _changed(old: list[str], new: list[str]) -> Iterator[str]:
    for kind, old_from, old_to, new_from, new_to in SequenceMatcher(None, old, new, autojunk=False).get_opcodes():
        gone, come = old[old_from:old_to], new[new_from:new_to]
        if kind == "replace" and len(gone) == len(come):
            yield from (f"{before} -> {after}" for before, after in zip(gone, come, strict=True))
        elif kind != "equal":
            yield from (*(f"removed {each}" for each in gone), *(f"added {each}" for each in come))
