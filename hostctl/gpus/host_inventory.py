"""What a host is told of the inventory, for `status`, `free-gpu` and `restore-gpu` alike."""

from hostctl.agent.messages.status import HostInventory
from hostctl.inventory.model.fleet import Fleet, Host


def build_host_inventory(fleet: Fleet, host: Host) -> HostInventory:
    if not fleet.sources:
        return HostInventory()
    # It imports the engines, which `status` does not need where there is no inventory.
    from hostctl.deploy.plan.manifest import build_manifest

    return HostInventory(
        gpus=tuple(gpu.spec() for gpu in host.gpus.values()),
        services=tuple(build_manifest(fleet, service) for service in host.services.values()),
    )
