"""What a user means by HOST or HOST:GPU."""

import re
from collections.abc import Iterable

from hostctl.errors import InvalidInput
from hostctl.inventory.model.fleet import Fleet, Host
from hostctl.inventory.model.values import pci_address, suggestion

_LIKE_PCI = re.compile(r"[0-9A-Fa-f:]+:[0-9A-Fa-f]+\.\d")


def parse_target(fleet: Fleet, target: str) -> tuple[Host, str | None]:
    """Return the host, and the GPU's name or PCI address if the target has one."""
    if target in fleet.hosts:  # A host's own name may have a colon in it.
        return fleet.hosts[target], None
    name, colon, gpu = target.partition(":")
    host = _find_host(fleet, name)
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
    """Return the GPUs that are named, by host. An empty list means the whole host, and no target the whole fleet."""
    parsed = [parse_target(fleet, target) for target in targets]
    if not parsed:
        return {name: [] for name in fleet.hosts}
    whole_hosts = {host.name for host, gpu in parsed if gpu is None}
    gpus: dict[str, list[str]] = {host.name: [] for host, _ in parsed}
    for host, gpu in parsed:
        if gpu and host.name not in whole_hosts:
            gpus[host.name].append(gpu)
    return gpus


def _find_host(fleet: Fleet, name: str) -> Host:
    if name == "localhost" and not fleet.sources:  # With no inventory, the only host is this machine.
        return next(iter(fleet.hosts.values()))
    return fleet.host(name)
