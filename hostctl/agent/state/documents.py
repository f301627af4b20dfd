"""Typed records as JSON files. Each file carries the version of its format."""

import json
from collections.abc import Callable
from pathlib import Path

from hostctl.agent.errors import Unknown
from hostctl.agent.messages.codec import Json, Message, decode, encode
from hostctl.agent.system.files import write_atomically


def read_document(
    path: Path, kind: type[Message], *, version: int = 1, migrate: Callable[[Json], Json] | None = None
) -> Message | None:
    """Return the record in a file, or None if there is no such file.

    `version` is the newest format that this code knows, and `migrate` brings an older one up to it. A file that cannot
    be read raises Unknown, so that it never passes for one that is absent.
    """
    try:
        document = json.loads(path.read_bytes())
        if document["version"] > version:
            raise Unknown(f"{path} was written by a newer hostctl. Upgrade hostctl.")
        if migrate and document["version"] < version:
            document = migrate(document)
        return decode(kind, document)
    except FileNotFoundError:
        return None
    except (OSError, ValueError, KeyError, TypeError, AttributeError) as error:
        raise Unknown(f"{path} could not be read ({error}). Repair it, or move it away and deploy again.") from None


def write_document(path: Path, record: object, mode: int = 0o644, *, version: int = 1) -> None:
    write_atomically(path, json.dumps({"version": version, **encode(record)}, indent=1) + "\n", mode)
