"""The two ways to get the fleet: without its secrets, to look at it, and with them, to change it."""

from collections.abc import Callable
from importlib import import_module

from hostctl.errors import InvalidInput
from hostctl.inventory.model.fleet import Fleet, Host
from hostctl.inventory.reading import cache
from hostctl.inventory.reading.options import InventoryOptions


def load_fleet(options: InventoryOptions, before_ansible: Callable[[], object] = lambda: None) -> Fleet:
    """Return the fleet without its secrets, from the cache while no file has changed.

    `before_ansible` is called if the cache cannot serve, so that a caller can start other work during the slow read.
    """
    if not options.become_password and (fleet := cache.recall(options)):
        return fleet
    before_ansible()
    _load_ansible_settings()
    from hostctl.inventory.reading import ansible_loader

    sources = ansible_loader.find_sources(options)
    # It is taken before reading, so that an edit made meanwhile spoils the entry.
    stamp = cache.fingerprint(sources)
    fleet = ansible_loader.read(options, sources, with_secrets=False)
    has_password = any(host.connection.password or host.connection.become_password for host in fleet.hosts.values())
    if stamp and not has_password and ansible_loader.read_only_plain_files():
        cache.remember(options, stamp, fleet)
    return fleet


def load_fleet_with_secrets(options: InventoryOptions) -> Fleet:
    """Return the fleet to change hosts by. The cache serves only an inventory that has no secret and no template."""
    if not options.become_password and (fleet := cache.recall(options, complete=True)):
        return fleet
    _load_ansible_settings()
    from hostctl.inventory.reading import ansible_loader

    sources = ansible_loader.find_sources(options)
    stamp = cache.fingerprint(sources)
    fleet = ansible_loader.read(options, sources, with_secrets=True)
    has_secrets = any(map(_has_a_secret, fleet.hosts.values()))
    if stamp and not has_secrets and ansible_loader.read_only_plain_files() and cache.is_literal(sources):
        cache.remember(options, stamp, fleet, complete=True)
    return fleet


def _has_a_secret(host: Host) -> bool:
    if host.connection.password or host.connection.become_password or host.settings.hf_token:
        return True
    if host.gateway and host.gateway.api_keys:
        return True
    if host.settings.notify:
        return True
    return any(service.api_key or service.secret_env for service in host.services.values())


def _load_ansible_settings() -> None:
    """Import Ansible, which reads ansible.cfg as it is imported, and explain a failure."""
    from ansible.errors import AnsibleError

    try:
        import_module("ansible.constants")
    except AnsibleError as error:
        raise InvalidInput(f"Ansible cannot read its settings; correct them. {error}") from None
