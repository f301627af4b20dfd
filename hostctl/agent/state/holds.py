"""The holds on a host's GPUs. Each is one file, which the guard reads and drop-ins test for."""

import json
from pathlib import Path

from hostctl.agent.errors import Unknown
from hostctl.agent.messages.codec import decode, encode
from hostctl.agent.messages.failure import Failure
from hostctl.agent.messages.holds import Hold
from hostctl.agent.state.paths import Paths
from hostctl.agent.system.files import write_atomically

__all__ = ["Hold", "find_hold", "hold_path", "read_holds", "save_hold"]

VERSION = 1
# The key under which the file has a hold's workloads.
_WORKLOADS_KEY = "items"


def hold_path(paths: Paths, gpu: str) -> Path:
    return paths.holds / f"{gpu}.json"


def read_holds(paths: Paths) -> dict[str, Hold]:
    """Return every hold, by its GPU's name. One that cannot be read raises Unknown, so that it cannot pass for none."""
    try:
        files = sorted(path for path in paths.holds.iterdir() if path.suffix == ".json")
    except FileNotFoundError:
        return {}
    except OSError as error:
        raise Unknown(f"the holds in {paths.holds} could not be read: {error.strerror}") from None
    holds = {}
    for path in files:
        hold = _read_hold(path)
        if hold:
            holds[hold.gpu] = hold
    return holds


def save_hold(paths: Paths, hold: Hold) -> None:
    """Write the hold's file. Anyone may read it, since a user's own systemd tests for it."""
    document = {"version": VERSION, **encode(hold)}
    document[_WORKLOADS_KEY] = document.pop("workloads")
    if hold.loan is None:
        del document["loan"]
    write_atomically(hold_path(paths, hold.gpu), json.dumps(document, indent=1) + "\n")


def find_hold(holds: dict[str, Hold], name: str, pci: str | None) -> Hold | None:
    """Return a GPU's hold. Its address finds one that was placed without the inventory, or before it was renamed."""
    if name in holds:
        return holds[name]
    if pci is None:
        return None
    return next((hold for hold in holds.values() if hold.pci == pci), None)


def _read_hold(path: Path) -> Hold | None:
    """Return None if the hold has ended since its folder was listed."""
    try:
        document = json.loads(path.read_bytes())
        if document["version"] > VERSION:
            raise Unknown(Failure(f"{path} was written by a newer hostctl", hint="Upgrade hostctl"))
        return decode(Hold, {**document, "gpu": path.stem, "workloads": document[_WORKLOADS_KEY]})
    except FileNotFoundError:
        return None
    except (OSError, ValueError, KeyError, TypeError) as error:
        hint = "Repair it, or delete it to end the hold"
        raise Unknown(Failure(f"the hold {path} could not be read ({error})", hint=hint)) from None
