"""Reading the next models into the page cache while the old ones still answer, so that they load from memory."""

import os
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import suppress
from pathlib import Path

from hostctl.agent.context import Context
from hostctl.agent.headers.model import weight_files
from hostctl.agent.messages.service import ServiceRecord
from hostctl.agent.state.store import read_committed
from hostctl.agent.system import processes
from hostctl.agent.system.systemd import is_running

_CHUNK_BYTES = 32 << 20
# The host keeps this much beside the models, or this part of its memory if that is more.
_LEAST_RESERVE_BYTES = 2 << 30
_RESERVE = 0.1
# A change must end within its unit's time limit, and other hosts wait for it only as long as a start may take.
_LONGEST_S = 600
_PART_OF_START_TIMEOUT = 0.5


def read_ahead(
    context: Context, arriving: Sequence[ServiceRecord], say: Callable[[str], None], interrupt: Callable[[], None]
) -> None:
    """Read as much of these services' models as there is memory to spare for. Only `interrupt` may raise."""
    records = list(read_committed(context.paths).services.values())
    # There the page cache is the GPU's memory, and filling it can make a load fail.
    if not arriving or any(gpu.unified for record in (*records, *arriving) for gpu in record.gpus):
        return
    sizes = _model_sizes(arriving)
    if not sizes:
        return
    in_use = _model_sizes(_running(context, records))
    spare = spare_bytes(_read_meminfo(), sum(in_use.values()))
    longest_s = min(_LONGEST_S, max(record.start_timeout for record in arriving) * _PART_OF_START_TIMEOUT)
    deadline = context.clock.monotonic() + longest_s

    has_said = False
    for path, size in sizes.items():
        # A running service's model was counted as in memory already.
        length = size if path in in_use else min(size, spare)
        if path not in in_use:
            spare -= length
        # A file that cannot be read is for the start to report.
        with suppress(OSError):
            for _ in _read_missing_chunks(path, length):
                if not has_said:
                    say("reading the next model into memory, before anything stops")
                    has_said = True
                interrupt()
                if context.clock.monotonic() > deadline:
                    return


def spare_bytes(meminfo: dict[str, int], running_models_bytes: int) -> int:
    """Return how much can be read without pushing out a running model, which a rollback would also want cached.

    The kernel counts cached files as available even while a process has them mapped.
    """
    reserve = max(_LEAST_RESERVE_BYTES, int(meminfo.get("MemTotal", 0) * _RESERVE))
    kept = max(running_models_bytes, meminfo.get("Mapped", 0))
    return max(0, meminfo.get("MemAvailable", 0) - kept - reserve)


def _read_meminfo() -> dict[str, int]:
    rows = (line.split() for line in (processes.PROC / "meminfo").read_text().splitlines())
    return {row[0].rstrip(":"): int(row[1]) * 1024 for row in rows}


def _running(context: Context, records: Sequence[ServiceRecord]) -> list[ServiceRecord]:
    with_files = [record for record in records if record.files]
    if not with_files:
        return []
    units = context.systemd.show([record.unit for record in with_files], ["ActiveState", "Job"])
    return [record for record in with_files if is_running(units[record.unit])]


def _model_sizes(records: Iterable[ServiceRecord]) -> dict[Path, int]:
    """Return the size of each file of weights, by its real path."""
    sizes = {}
    for record in records:
        for model in record.files:
            with suppress(OSError):
                for file in weight_files(Path(model)):
                    sizes[file.resolve()] = file.stat().st_size
    return sizes


def _read_missing_chunks(path: Path, length: int) -> Iterator[None]:
    """Bring the start of a file into the page cache, and yield before each chunk that is not there yet."""
    with path.open("rb", buffering=0) as file:
        os.posix_fadvise(file.fileno(), 0, 0, os.POSIX_FADV_SEQUENTIAL)
        buffer = memoryview(bytearray(_CHUNK_BYTES))
        for start in range(0, length, _CHUNK_BYTES):
            end = min(start + _CHUNK_BYTES, length)
            if not _is_cached(file.fileno(), end - 1):
                yield
                os.preadv(file.fileno(), [buffer[: end - start]], start)


def _is_cached(descriptor: int, offset: int) -> bool:
    if not hasattr(os, "RWF_NOWAIT"):
        return False  # The Pythons of uv and conda may be built without it.
    try:
        return os.preadv(descriptor, [bytearray(1)], offset, os.RWF_NOWAIT) == 1
    except OSError:
        return False  # It would have to wait for the disk, or this file system cannot say.
