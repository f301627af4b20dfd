"""What differs between a service's record and its manifest, in words for a plan and for the history."""

import re
import shlex
from dataclasses import fields
from difflib import SequenceMatcher

from hostctl.agent.messages.service import Launch, Manifest
from hostctl.agent.redact import mask_values, secrets_in_command

_FLAG = re.compile(r"--?[A-Za-z]")
_LAUNCH_FIELDS_IN_WORDS = {
    "user": "its user",
    "gpus": "its GPUs",
    "directives": "its unit directives",
    "secret_names": "which secrets it has",
    "ranks": "a member of its pipeline",
}
_MANIFEST_FIELDS_IN_WORDS = {
    "declared_mib": "memory",
    "launch": "settings",
    "loads_after": "the order in which the services on its GPU load",
    "link_ports": "how its pipeline is watched",
    "model_caches": "which model caches its guard keeps open",
    "version_query": "how its build is read",
}
# These are estimates, which get better after each start. They are no reason to touch a host.
_ESTIMATES = ("need_mib", "footprint")
_BOOKKEEPING = ("merges_unit",)


def changed_fields(old: Manifest, new: Manifest) -> list[str]:
    """Return the names of the manifest's fields that differ."""
    names = [field.name for field in fields(Manifest) if field.name not in (*_ESTIMATES, *_BOOKKEEPING)]
    return [name for name in names if getattr(old, name) != getattr(new, name)]


def manifest_differences(old: Manifest, new: Manifest) -> list[str]:
    names = changed_fields(old, new)
    found = []
    if "on_demand" in names:
        found.append(describe_start(new))
        # Only an on-demand service has an idle_timeout, so that comes and goes with `start`.
        names = [name for name in names if name not in ("on_demand", "idle_timeout")]
    return found + [f"changed {_MANIFEST_FIELDS_IN_WORDS.get(name, name)}" for name in names]


def describe_start(new: Manifest) -> str:
    return "changed start to on-demand" if new.on_demand else "changed start to boot"


def launch_differences(old: Launch | None, new: Launch | None) -> list[str]:
    """Return what differs, flag by flag and variable by variable. It is empty only if the two are equal."""
    if old == new:
        return []
    found = []
    if old and new:
        found += _list_differences(_options(old.argv), _options(new.argv))
        found += _list_differences(_assignments(old.env), _assignments(new.env))
        for name, words in _LAUNCH_FIELDS_IN_WORDS.items():
            if getattr(old, name) != getattr(new, name):
                found.append(f"changed {words}")
        # These lines go into the history, also when the change is the one that takes a secret out of `args`.
        secrets = secrets_in_command([*old.argv, *old.env.values(), *new.argv, *new.env.values()])
        if secrets:
            found = [mask_values(line, secrets) for line in found]
    return found or ["changed how it is run"]


def _options(argv: list[str]) -> list[str]:
    """Return the program, and then each flag with the words that follow it."""
    groups: list[list[str]] = []
    for index, word in enumerate(argv):
        if index < 2 or _FLAG.match(word):
            groups.append([])
        groups[-1].append(word)
    return [shlex.join(group) for group in groups]


def _assignments(env: dict[str, str]) -> list[str]:
    return [f"{name}={value}" for name, value in sorted(env.items())]


def _list_differences(old: list[str], new: list[str]) -> list[str]:
    found = []
    for kind, old_from, old_to, new_from, new_to in SequenceMatcher(None, old, new, autojunk=False).get_opcodes():
        removed = old[old_from:old_to]
        added = new[new_from:new_to]
        if kind == "replace" and len(removed) == len(added):
            found += [f"{before} -> {after}" for before, after in zip(removed, added, strict=True)]
        elif kind != "equal":
            found += [f"removed {each}" for each in removed]
            found += [f"added {each}" for each in added]
    return found
