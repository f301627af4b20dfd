"""Reads one unit of a host as root, with sudo's password if the inventory has one."""

from dataclasses import replace

from hostctl.agent.messages.discover import Discovery
from hostctl.agent.messages.service import unit_name
from hostctl.inventory.model.fleet import Host
from hostctl.inventory.reading.load import load_fleet_with_secrets
from hostctl.onboard.discovery import discover
from hostctl.onboard.host_editor import HostEditor
from hostctl.transport.errors import NeedsRoot


def discover_as_root(editor: HostEditor, name: str) -> tuple[Host, Discovery]:
    """Return the host with a connection that gives root, and its account of the unit."""
    host = editor.host
    try:
        return host, discover(host, unit_name(name))
    except NeedsRoot:
        # The inventory may have sudo's password, which is read only now since it may be in Vault.
        host = replace(host, connection=load_fleet_with_secrets(editor.options).host(host.name).connection)
        return host, discover(host, unit_name(name))
