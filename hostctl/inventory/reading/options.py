"""What the command line says about finding the inventory, and unlocking it and its hosts."""

from hostctl.agent.frozen import frozen
from hostctl.inventory.model.values import Secret


@frozen
class InventoryOptions:
    sources: tuple[str, ...] = ()
    vault_ids: tuple[str, ...] = ()
    vault_password: Secret | None = None
    become_password: Secret | None = None
