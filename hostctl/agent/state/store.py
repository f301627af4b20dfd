"""What a host remembers. A service's record is its manifest, plus the unit and the secrets that were committed."""

import json
from collections.abc import Iterable
from pathlib import Path

from hostctl.agent.errors import Unknown
from hostctl.agent.protocol import Json
from hostctl.agent.system.files import write_atomically

VERSION = 1
STATE = Path("/var/lib/hostctl")
RUN = Path("/run/hostctl")
# Replacing this one file is the commit.
COMMITTED = STATE / "committed.json"
# Exists from the start of a change to its end, and has all that is needed to finish or undo it.
JOURNAL = STATE / "change.json"
LAST_CHANGE = STATE / "last-change.json"
# The records that a change is trying. A boot forgets them.
TRIAL = RUN / "trial.json"
CHANGE_UNIT, RECOVERY_UNIT = "hostctl-change.service", "hostctl-recover.service"
ENABLED = "enabled"
SERVICE_USER = "hostctl"


def read_document(path: Path) -> Json | None:
    try:
        document: Json = json.loads(path.read_bytes())
        if document["version"] > VERSION:
            raise Unknown(f"{path} was written by a newer hostctl. Upgrade hostctl.")
    except FileNotFoundError:
        return None
    except (OSError, ValueError, KeyError, TypeError) as error:
        raise Unknown(f"{path} could not be read ({error}). Repair it, or move it away and deploy again.") from None
    return document


def write_document(path: Path, document: Json, mode: int = 0o644) -> None:
    write_atomically(path, json.dumps({**document, "version": VERSION}, indent=1) + "\n", mode)


def read_committed() -> Json:
    return read_document(COMMITTED) or {"generation": 0, "change": None, "services": {}, "retired": []}


def records_in_force() -> dict[str, Json]:
    """What a unit that starts now is held to."""
    records: dict[str, Json] = (read_document(TRIAL) or read_committed())["services"]
    return records


def with_formers(records: Iterable[Json]) -> list[Json]:
    """A unit that hostctl wrote, and that is now its owner's, goes on using the helper and secrets of its `former`."""
    return [each for record in records for each in (record, record.get("former")) if each]


def is_own(record: Json | None) -> bool:
    """Whether the unit that runs is one that hostctl wrote."""
    return record is not None and record["managed"] and not record.get("adopted")


def host_port(record: Json) -> int | None:
    """Its port, unless that is only its container's."""
    return record["port"] if (record.get("container") or {}).get("published", True) else None


def unit_name(service: str) -> str:
    return f"{service}.service"
