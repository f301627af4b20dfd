"""An exclusive lock on a file, of the kind that Hugging Face's own client also takes."""

import fcntl
import os
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path

from hostctl.agent.system.shared_folders import open_plain_file


@contextmanager
def file_lock(path: Path, on_wait: Callable[[], None] | None = None, *, shared: bool = False) -> Iterator[None]:
    """Wait for as long as it takes. `on_wait` is called first if another process has the lock.

    Anyone who can open the file can hold the lock, so only its owner may, unless it is `shared`.
    """
    path.parent.mkdir(parents=True, exist_ok=True)
    with os.fdopen(open_plain_file(path, os.O_RDWR | os.O_CREAT)) as lock:
        if not shared:
            os.fchmod(lock.fileno(), 0o600)
        try:
            fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            if on_wait:
                on_wait()
            fcntl.flock(lock, fcntl.LOCK_EX)
        yield
