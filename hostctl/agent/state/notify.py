"""Where the host sends its messages, and those that it has yet to send."""

from pathlib import Path

from hostctl.agent.errors import Unknown
from hostctl.agent.messages.service import Receiver
from hostctl.agent.state.documents import read_document, write_document
from hostctl.agent.state.paths import Paths
from hostctl.agent.system.files import remove


def read_receiver(paths: Paths) -> Receiver | None:
    """Return None if there is none, or if its file cannot be read. The next deploy then writes it again."""
    try:
        return read_document(paths.receiver, Receiver)
    except Unknown:
        return None


def store_receiver(paths: Paths, receiver: Receiver | None) -> None:
    if receiver is None:
        for file in (paths.receiver, *waiting_messages(paths)):
            remove(file)
    elif receiver != read_receiver(paths):
        write_document(paths.receiver, receiver, 0o600)
    else:
        return
    remove(paths.delivery_error)


def waiting_messages(paths: Paths) -> list[Path]:
    """Return the files of the messages that are yet to be sent, the oldest first."""
    files = [file for folder in paths.outboxes for file in folder.glob("*.json") if file.stem.isdigit()]
    return sorted(files, key=lambda file: int(file.stem))
