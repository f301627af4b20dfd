"""Which services are assigned to which of the host's GPUs."""

from dataclasses import dataclass

from hostctl.agent.gpus.drivers import find_card
from hostctl.agent.gpus.occupancy import Gpu
from hostctl.agent.protocol import Json
from hostctl.agent.state.store import is_own, unit_name


@dataclass(frozen=True)
class Assignment:
    manifest: Json  # As it was deployed if its unit is hostctl's, and otherwise as the inventory has it.
    gpus: tuple[str, ...]
    wanted: str
    guarded: bool  # Its unit is hostctl's own, and so obeys a hold.

    @property
    def name(self) -> str:
        return str(self.manifest["name"])


def assignments(wanted: list[Json], deployed: dict[str, Json], gpus: tuple[Gpu, ...]) -> dict[str, Assignment]:
    """By unit. A service is on the GPUs that it was deployed to, whatever the inventory has said since."""
    inventory = {manifest["name"]: manifest for manifest in wanted}
    known = {name: {**deployed.get(name, {}), **manifest} for name, manifest in inventory.items()}
    known |= {
        name: record for name, record in deployed.items() if is_own(record) or (record["managed"] and name not in known)
    }
    return {
        unit_name(name): Assignment(
            manifest,
            tuple(_name_here(spec, gpus) for spec in manifest["gpus"]),
            wanted=inventory.get(name, manifest)["state"],
            guarded=is_own(deployed.get(name)),
        )
        for name, manifest in known.items()
    }


def _name_here(spec: Json, gpus: tuple[Gpu, ...]) -> str:
    """The card may have been renamed since, or be known only by its address."""
    card = find_card(spec, [gpu.card for gpu in gpus if gpu.card])
    return next((gpu.name for gpu in gpus if card and gpu.pci == card.pci), str(spec["name"]))
