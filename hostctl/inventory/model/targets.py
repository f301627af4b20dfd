"""What a user means by HOST or HOST:GPU."""

import re
from collections.abc import Iterable

from hostctl.errors import InvalidInput
from hostctl.inventory.model.fleet import Fleet, Host
from hostctl.inventory.model.values import pci_address, suggestion

_LIKE_PCI = re.compile(r"[0-9A-Fa-f:]+:[0-9A-Fa-f]+\.\d")


def parse_target(fleet: Fleet, target: str) -> tuple[Host, str | None]:
    """The host, and a GPU's name or PCI address if there is one."""
    name, colon, gpu = (target, "", "") if target in fleet.hosts else target.partition(":")
    host = next(iter(fleet.hosts.values())) if name == "localhost" and not fleet.sources else fleet.host(name)
    if not colon:
        return host, None
    if gpu in host.gpus:
        return host, gpu
    if _LIKE_PCI.fullmatch(gpu):
        try:
            return host, pci_address(gpu)
        except ValueError as error:
            raise InvalidInput(f"{gpu}: {error}") from None
    hint = suggestion(gpu, host.gpus) if host.gpus else "use its PCI address, which `hostctl status` shows"
    raise InvalidInput(f"{host.name} has no GPU named {gpu or 'by an empty word'}; {hint}")


def parse_targets(fleet: Fleet, targets: Iterable[str]) -> dict[str, list[str]]:
    """By host, the GPUs named. An empty list is the whole host, and no target the whole fleet."""
    named = [parse_target(fleet, target) for target in targets] or [(host, None) for host in fleet.hosts.values()]
    whole = {host.name for host, gpu in named if gpu is None}
    return {
        host.name: [gpu for other, gpu in named if gpu and other is host and host.name not in whole]
        for host, _ in named
    }
