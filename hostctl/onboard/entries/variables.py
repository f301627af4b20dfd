"""A source's variables become a service's `env` and `secret_env`."""

from collections.abc import Mapping
from typing import Any

from hostctl.agent.redact import is_secret_name, is_switch
from hostctl.onboard.entries.arguments import as_scalar
from hostctl.onboard.entries.devices import selects_gpus
from hostctl.onboard.entries.draft import Draft
from hostctl.onboard.parsers.secrets import holds_secret


def add_variables(variables: Mapping[str, str], secrets: set[str], draft: Draft) -> None:
    """Put the variables into the draft. Secrets go to the vault, and `gpus` replaces any choice of GPUs."""
    env: dict[str, Any] = {}
    secret_env: dict[str, Any] = {}
    for name, value in variables.items():
        if is_secret_name(name) and not value.strip():
            draft.warnings.append(f"{name} is empty, and was left out")
        elif is_secret_name(name) and is_switch(value):
            secret_env[name] = value
        elif is_secret_name(name) or holds_secret(value, secrets):
            secret_env[name] = draft.secret(name, value)
        elif not selects_gpus(name):
            env[name] = as_scalar(_tidy_search_path(value) if name.endswith("PATH") else value)
    if env:
        draft.service["env"] = env
    if secret_env:
        draft.service["secret_env"] = secret_env


def _tidy_search_path(value: str) -> str:
    """Drop repeated folders, and the empty part that `dir:$UNSET` leaves, which would mean the working folder."""
    if not value.startswith("/"):
        return value
    return ":".join(dict.fromkeys(folder for folder in value.split(":") if folder))
