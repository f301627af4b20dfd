"""Writes files into ./inventory, and reads it through the real Ansible."""

import textwrap
from functools import cache
from pathlib import Path

import pytest
from ansible.parsing.vault import VaultLib, VaultSecret

from hostctl.inventory.model.problems import InvalidInventory
from hostctl.inventory.reading.load import load_fleet_with_secrets
from hostctl.inventory.reading.options import InventoryOptions

CATALOGUE = """\
hostctl_runtimes: {llama: {engine: llamacpp, path: /opt/llama-server}}
hostctl_models: {small: {path: /srv/small.gguf}}
"""
KEYS = "runtime: llama, model: small, port: 8000"
# A line that is added to this, indented by four, is line 7.
CHAT = """\
hostctl_services:
  chat:
    state: enabled
    runtime: llama
    model: small
    port: 8000
"""
LOCKED = InventoryOptions(sources=("inventory",))
UNLOCKED = InventoryOptions(sources=("inventory",), vault_ids=("password",))


def write(name, content):
    path = Path("inventory", name)
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(content if isinstance(content, bytes) else content.encode())
    return path


def chat_with(*lines, after=""):
    return write("host_vars/a.yml", CHAT + "".join(f"    {line}\n" for line in lines) + after)


def read(access=UNLOCKED):
    return load_fleet_with_secrets(access)


def errors(access=UNLOCKED, load=load_fleet_with_secrets):
    with pytest.raises(InvalidInventory) as raised:
        load(access)
    return [str(problem).removeprefix("inventory/") for problem in raised.value.problems]


@cache
def encrypted(text):
    return VaultLib().encrypt(text, VaultSecret(b"open sesame")).decode()


def vaulted(name, text):
    return f"{name}: !vault |\n{textwrap.indent(encrypted(text), '  ')}"
