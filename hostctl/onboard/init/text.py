"""The files that `init` writes, with the comments that a newcomer needs."""

import re
import textwrap
from collections.abc import Collection, Mapping
from typing import Any

from hostctl.inventory.editing.yaml_text import block
from hostctl.onboard.entries.names import unused_name
from hostctl.onboard.host_editor import own_variable
from hostctl.onboard.init.description import HostDescription
from hostctl.onboard.parsers.unknown import plain_values

SHARED_VARIABLES = """\
# What every host shares. A host's own entries are in host_vars.
hostctl_version: 1

# Where the history and the notes go.
hostctl_wiki: docs/wiki

# Engines and models that any host may use, for example:
# hostctl_runtimes:
#   llama: {engine: llamacpp, path: /opt/llama/bin/llama-server}
# hostctl_models:
#   small: {hf: ggml-org/gemma-3-1b-it-GGUF, file: gemma-3-1b-it-Q4_K_M.gguf}
"""
_ABOUT_MOUNTS = "Nothing is downloaded or started while one of these is not mounted."
_ABOUT_SERVICES = """\
Each key is a unit's name. With managed: false the unit is yours: hostctl starts, stops and guards it, and the
other keys only describe it. `hostctl adopt {host}/NAME` hands one over, without a restart."""


def ansible_cfg(inventory: str) -> str:
    return f"""\
[defaults]
inventory = {inventory}
interpreter_python = auto_silent
# For API keys and tokens: a file outside this folder that holds a password.
# vault_password_file = ~/.vault-password

[ssh_connection]
pipelining = true
"""


def hosts_file(group: str, connections: Mapping[str, Mapping[str, Any]]) -> str:
    hosts = "".join(block({name: dict(each)}, 4) for name, each in connections.items())
    return f"# The hosts, and how Ansible reaches each. ~/.ssh/config applies too.\n{group}:\n  hosts:\n{hosts}"


def host_file(host: HostDescription, defined: Collection[str]) -> str:
    """Return a host's variables. `defined` are those that it gets from elsewhere, which must not be hidden."""
    gpus = _section("A card that is not listed is never used.", "hostctl_gpus", host.gpus)
    if host.integrated:
        gpus += _comment("Left out, as it is built into the CPU:", 2)
        gpus += "".join(f"  # {line.removeprefix('  ')}\n" for line in block(host.integrated, 2).splitlines())
    parts = [gpus]
    if "hostctl_mounts" not in defined:
        parts.append(_section(_ABOUT_MOUNTS, "hostctl_mounts", host.mounts))
    if host.hf_home and "hostctl_hf_home" not in defined:
        parts.append(_section("The Hugging Face cache that its services use.", "hostctl_hf_home", host.hf_home))
    for table, about, entries in (
        ("hostctl_runtimes", "The engines on this host. They add to hostctl_runtimes.", host.tables.runtimes),
        ("hostctl_models", "The models on this host. They add to hostctl_models.", host.tables.models),
    ):
        if entries:
            parts.append(_section(about, unused_name(own_variable(table, host.name), defined, "_"), entries))
    parts.append(_section(_ABOUT_SERVICES.format(host=host.name), "hostctl_services", host.tables.services))
    if host.left_out:
        parts.append("# Not listed:\n" + "".join(_comment(f"- {each}", hang=2) for each in host.left_out))
    return "\n".join(parts)


def _section(about: str, variable: str, value: Any) -> str:
    return _comment(about) + block({variable: plain_values(value)})


def _comment(text: str, indent: int = 0, hang: int = 0) -> str:
    margin = " " * indent + "# "
    printable = "".join(letter if letter.isprintable() else " " for letter in re.sub(r"\s+", " ", text))
    lines = textwrap.wrap(printable, 80 - len(margin), subsequent_indent=" " * hang, break_on_hyphens=False)
    return "".join(f"{margin}{line}\n" for line in lines)
