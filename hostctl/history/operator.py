"""Who is running hostctl."""

import getpass
import os


def operator() -> str:
    """The name that the history gives as the author of a change."""
    return os.environ.get("SUDO_USER") or getpass.getuser()
