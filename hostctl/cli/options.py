"""Options that several commands share, and the shell's completion of their arguments."""

import getpass
from collections.abc import Callable
from contextlib import suppress
from functools import cache
from typing import Any

import click

from hostctl import output
from hostctl.errors import HostctlError
from hostctl.inventory.model.fleet import Fleet
from hostctl.inventory.model.values import Secret
from hostctl.inventory.reading.load import load_fleet
from hostctl.inventory.reading.options import InventoryOptions
from hostctl.inventory.reading.search import use_project_settings

as_json = click.option("--json", "as_json", is_flag=True, help="Print JSON.")
dry_run = click.option("--dry-run", is_flag=True, help="Show the plan, and change nothing.")
yes = click.option("-y", "--yes", is_flag=True, help="Do not ask before stopping anything.")
reason = click.option("--reason", metavar="TEXT", help="Why, for the history.")


def global_options(*, hidden: bool) -> list[click.Option]:
    """Return Ansible's own options, which are taken before the command's name or after it."""

    def keep(context: click.Context, option: click.Parameter, value: Any) -> None:
        if not value:
            return
        kept = context.meta.setdefault(f"hostctl.{option.name}", [])
        if option.multiple:
            kept.extend(value)
        else:
            kept.append(value)

    def option(*names: str, **settings: Any) -> click.Option:
        return click.Option(names, expose_value=False, callback=keep, hidden=hidden, **settings)

    return [
        option("-i", "--inventory", multiple=True, metavar="PATH", help="The inventory, as for Ansible."),
        option("-K", "--ask-become-pass", is_flag=True, help="Ask for the hosts' sudo password."),
        option("-J", "--ask-vault-pass", is_flag=True, help="Ask for the Vault password."),
        option("--vault-id", "--vault-password-file", multiple=True, metavar="FILE", help="A Vault password file."),
    ]


def inventory_options() -> InventoryOptions:
    """Return what those options said. A password is asked for once."""
    given = click.get_current_context().meta
    vault_ids = given.get("hostctl.vault_id", ())
    files = tuple(vault_id for vault_id in vault_ids if vault_id.rpartition("@")[2] != "prompt")
    ask_vault = "hostctl.ask_vault_pass" in given or len(files) < len(vault_ids)
    return InventoryOptions(
        sources=tuple(given.get("hostctl.inventory", ())),
        vault_ids=files,
        become_password=_ask_password("BECOME password: ") if "hostctl.ask_become_pass" in given else None,
        vault_password=_ask_password("Vault password: ") if ask_vault else None,
    )


def warn_if_no_inventory(fleet: Fleet) -> None:
    """For a command whose empty answer would otherwise pass for the fleet's."""
    if not fleet.sources:
        output.warn("no inventory was found here or in a folder above, so the fleet is this machine alone")


@cache
def _ask_password(prompt: str) -> Secret:
    return Secret(getpass.getpass(prompt))


def completion(names: Callable[[Fleet], list[str]]) -> Callable[[click.Context, click.Parameter, str], list[str]]:
    """Return a shell completer that offers those of the fleet's `names` that start with what was typed."""

    def complete(context: click.Context, parameter: click.Parameter, typed: str) -> list[str]:
        use_project_settings()
        with suppress(HostctlError):
            fleet = load_fleet(InventoryOptions(sources=tuple(context.meta.get("hostctl.inventory", ()))))
            return [name for name in names(fleet) if name.startswith(typed)]
        return []

    return complete


def service_names(fleet: Fleet) -> list[str]:
    """Return every way to name a service: its name if no other has it, and HOST/NAME."""
    names = [service.name for service in fleet.services()]
    unique = [name for name in names if names.count(name) == 1]
    return unique + [service.label for service in fleet.services()]


complete_hosts = completion(lambda fleet: list(fleet.hosts))
complete_services = completion(service_names)
complete_subjects = completion(lambda fleet: [*fleet.hosts, *service_names(fleet)])
complete_gpus = completion(
    lambda fleet: [*fleet.hosts, *(f"{host.name}:{gpu}" for host in fleet.hosts.values() for gpu in host.gpus)]
)
