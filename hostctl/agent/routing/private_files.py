"""Files with keys in them, which root writes and only the gateway's group may read."""

import os
from pathlib import Path

from hostctl.agent.state.documents import write_document
from hostctl.agent.system.files import flush


def write_for_gateway(path: Path, record: object, group: int) -> None:
    """The file takes its place only once the gateway can read it."""
    draft = path.with_name(f".{path.name}.draft")
    write_document(draft, record, 0o600)
    os.chown(draft, -1, group)
    draft.chmod(0o640)
    draft.replace(path)
    flush(path.parent)
