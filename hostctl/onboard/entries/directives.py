"""A unit's other directives become a service's `user` and `unit`."""

import re
from typing import Any

from hostctl.onboard.entries.arguments import typed
from hostctl.onboard.entries.draft import Draft
from hostctl.onboard.parsers.found import Directive, Found
from hostctl.onboard.parsers.secrets import holds_secret

# hostctl's unit runs the engine in the foreground, and counts it as started once it answers.
_REPLACED = {
    "Type", "NotifyAccess", "PIDFile", "RemainAfterExit", "GuessMainPID", "BusName", "TimeoutStartSec", "TimeoutSec",
    "WatchdogSec",
}  # fmt: skip
_HOSTCTLS_OWN = re.compile(r"Type=(simple|exec)|WantedBy=(multi-user|default)\.target|DefaultInstance=.*|SourcePath=.*")
_CONTAINER_CHORE = re.compile(
    r"Exec\w+=\S*(docker|podman) +(container +)?(rm|stop|kill|pull)\b.*|Exec\w+=\S*rm -f \S+ctr-id"
)
_RESTART = {"no", "always", "on-success", "on-failure", "on-abnormal", "on-abort", "on-watchdog"}


def carry_over(found: Found, secrets: set[str], draft: Draft) -> None:
    unit: dict[str, dict[str, list[Any]]] = {}
    for directive in found.directives:
        section, key, value = directive
        if (section, key) == ("Service", "User"):
            _carry_user(value, found, draft)
        elif reason := _why_not(directive, found, secrets):
            is_harmless = key in _REPLACED or key == "Restart" or _CONTAINER_CHORE.fullmatch(f"{key}={value}")
            (draft.warnings if is_harmless else draft.guesses).append(f"not carried over: {key}={value}; {reason}")
        elif not _HOSTCTLS_OWN.fullmatch(f"{key}={value}"):
            unit.setdefault(section, {}).setdefault(key, []).append(typed(value))
    if found.cwd and not found.container and found.cwd.startswith("/"):
        unit.setdefault("Service", {})["WorkingDirectory"] = [found.cwd.replace("%", "%%")]
    if unit:
        draft.service["unit"] = {
            section: {key: values[0] if len(values) == 1 else values for key, values in keys.items()}
            for section, keys in unit.items()
        }


def _carry_user(user: str, found: Found, draft: Draft) -> None:
    """For an image, `user` means the user inside the container, and its engine is always run by root."""
    if found.container is None:
        draft.service["user"] = user
    elif user != "root":
        is_rootless = found.container.engine == "podman"
        (draft.guesses if is_rootless else draft.warnings).append(
            f"not carried over: User={user}; hostctl runs {found.container.engine} as root"
            + ", which has images and volumes of its own" * is_rootless
        )


def _why_not(directive: Directive, found: Found, secrets: set[str]) -> str | None:
    section, key, value = directive
    if section not in ("Unit", "Service", "Install"):
        return f"a service has no [{section}] section"
    if holds_secret(value, secrets):
        return "it holds a secret, and any user can read a unit"
    if key in _REPLACED and not _HOSTCTLS_OWN.fullmatch(f"{key}={value}"):
        return "hostctl waits for the engine's own answer, up to start_timeout"
    if found.container and _CONTAINER_CHORE.fullmatch(f"{key}={value}"):
        return "hostctl pulls, stops and removes the container itself"
    if key == "Restart" and value not in _RESTART:
        return "systemd has no such value"
    return None
