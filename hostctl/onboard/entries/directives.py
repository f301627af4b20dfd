"""A unit's other directives become a service's `user` and `unit`."""

import re
from typing import Any

from hostctl.onboard.entries.arguments import as_scalar
from hostctl.onboard.entries.draft import Draft
from hostctl.onboard.parsers.imported import Directive, ImportedService
from hostctl.onboard.parsers.secrets import holds_secret

# hostctl's unit runs the engine in the foreground, and counts it as started once it answers.
_REPLACED = {
    "Type", "NotifyAccess", "PIDFile", "RemainAfterExit", "GuessMainPID", "BusName", "TimeoutStartSec", "TimeoutSec",
    "WatchdogSec",
}  # fmt: skip
_HOSTCTLS_OWN = re.compile(
    r"Type=(simple|exec)|WantedBy=(multi-user|default)\.target|DefaultInstance=.*|SourcePath=.*|Restart=always"
    r"|KillMode=mixed"
)
_CONTAINER_CHORE = re.compile(
    r"Exec\w+=\S*(docker|podman) +(container +)?(rm|stop|kill|pull)\b.*|Exec\w+=\S*rm -f \S+ctr-id"
)
# These would stop it coming back after a crash, or keep a hung one from being ended.
_HEALING = re.compile(
    r"Restart(Sec|Steps|MaxDelaySec|Mode|PreventExitStatus)?|StartLimit\w+|KillMode|SendSIGKILL|FinalKillSignal"
    r"|TimeoutStopSec|OOMPolicy|ExitType|RefuseManual(Start|Stop)|StopWhenUnneeded|Job(Running)?TimeoutSec"
)


def carry_over(service: ImportedService, secrets: set[str], draft: Draft) -> None:
    """Put the source's directives into the draft, and note each that is left out."""
    unit: dict[str, dict[str, list[Any]]] = {}
    for directive in service.directives:
        section, key, value = directive
        line = f"{key}={value}"
        if section == "Service" and key == "User":
            _carry_user(value, service, draft)
        elif reason := _why_left_out(directive, service, secrets):
            is_harmless = key in _REPLACED or _HEALING.fullmatch(key) or _CONTAINER_CHORE.fullmatch(line)
            notes = draft.warnings if is_harmless else draft.guesses
            notes.append(f"not carried over: {line}; {reason}")
        elif not _HOSTCTLS_OWN.fullmatch(line):
            unit.setdefault(section, {}).setdefault(key, []).append(as_scalar(value))
    if service.cwd and not service.container and service.cwd.startswith("/"):
        unit.setdefault("Service", {})["WorkingDirectory"] = [service.cwd.replace("%", "%%")]
    if unit:
        draft.service["unit"] = {
            section: {key: values[0] if len(values) == 1 else values for key, values in keys.items()}
            for section, keys in unit.items()
        }


def _carry_user(user: str, service: ImportedService, draft: Draft) -> None:
    if service.container is None:
        draft.service["user"] = user
        return
    # For an image, `user` means the user inside the container. Podman or Docker itself is always run by root.
    if user == "root":
        return
    message = f"not carried over: User={user}; hostctl runs {service.container.engine} as root"
    if service.container.engine == "podman":
        draft.guesses.append(f"{message}, which has images and volumes of its own")
    else:
        draft.warnings.append(message)


def _why_left_out(directive: Directive, service: ImportedService, secrets: set[str]) -> str | None:
    section, key, value = directive
    if section not in ("Unit", "Service", "Install"):
        return f"a service has no [{section}] section"
    if holds_secret(value, secrets):
        return "it holds a secret, and any user can read a unit"
    if key in _REPLACED and not _HOSTCTLS_OWN.fullmatch(f"{key}={value}"):
        return "hostctl waits for the engine's own answer, up to start_timeout"
    if service.container and _CONTAINER_CHORE.fullmatch(f"{key}={value}"):
        return "hostctl pulls, stops and removes the container itself"
    if _HEALING.fullmatch(key) and not _HOSTCTLS_OWN.fullmatch(f"{key}={value}"):
        return "hostctl ends a service that hangs, and restarts one that exits for any reason"
    return None
