"""A hold keeps a freed GPU free. It is one file, which the guard reads and drop-ins test for."""

import json
from dataclasses import asdict, dataclass
from pathlib import Path

from hostctl.agent.errors import Unknown
from hostctl.agent.protocol import Json
from hostctl.agent.state.store import STATE
from hostctl.agent.system.files import write_atomically

HOLDS = STATE / "holds"
VERSION = 1


@dataclass(frozen=True)
class Hold:
    gpu: str  # Its name in the inventory, or its PCI address if it has none.
    pci: str | None
    by: str
    time: str
    reason: str | None
    items: tuple[Json, ...] = ()  # What it keeps off the GPU: see freeing/items.py.

    def describe(self) -> str:
        return f"held by {self.by} since {self.time}" + (f": {self.reason}" if self.reason else "")

    def summary(self) -> Json:
        stopped = [item["label"] for item in self.items if item["running"] and not item["run_by"]]
        return {"by": self.by, "time": self.time, "reason": self.reason, "stopped": stopped}


def hold_path(gpu: str) -> Path:
    return HOLDS / f"{gpu}.json"


def read_holds() -> dict[str, Hold]:
    """Every hold, by its GPU's name. One that cannot be read raises Unknown: it must not pass for none."""
    try:
        paths = sorted(path for path in HOLDS.iterdir() if path.suffix == ".json")
    except FileNotFoundError:
        return {}
    except OSError as error:
        raise Unknown(f"the holds in {HOLDS} could not be read: {error.strerror}") from None
    return {hold.gpu: hold for hold in map(_read_hold, paths) if hold}


def save_hold(hold: Hold) -> None:
    """Anyone may read it: a user's own systemd tests for it."""
    write_atomically(hold_path(hold.gpu), json.dumps({"version": VERSION, **asdict(hold)}, indent=1) + "\n")


def find_hold(holds: dict[str, Hold], name: str, pci: str | None) -> Hold | None:
    """The address finds a hold that was placed without the inventory, or before the GPU was renamed."""
    return holds.get(name) or next((hold for hold in holds.values() if pci and hold.pci == pci), None)


def _read_hold(path: Path) -> Hold | None:
    try:
        data = json.loads(path.read_bytes())
        if data["version"] > VERSION:
            raise Unknown(f"{path} was written by a newer hostctl. Upgrade hostctl.")
        return Hold(path.stem, data["pci"], data["by"], data["time"], data["reason"], tuple(data["items"]))
    except FileNotFoundError:
        return None  # It ended just now.
    except (OSError, ValueError, KeyError, TypeError) as error:
        raise Unknown(
            f"the hold {path} could not be read ({error}). Repair it, or delete it to end the hold."
        ) from None
