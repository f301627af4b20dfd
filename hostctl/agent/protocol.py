"""The lines that a host sends back. They are marked, since login scripts and drivers write to stdout too."""

import json
import sys
from typing import Any

MARK = "@@hostctl"
VERSION = 1

Json = dict[str, Any]


def send(message: Json) -> bool:
    """Write one marked line, and say whether the controller is still there to read it."""
    try:
        sys.stdout.write(f"\n{MARK} {VERSION} {json.dumps(message)}\n")
        sys.stdout.flush()
    except OSError:
        return False
    return True


def report_progress(progress: Json) -> bool:
    """Reaches the caller's `on_progress` while the command is still running."""
    return send({"progress": progress})
