"""The header of one safetensors file: how many bytes each part of the model takes."""

import json
import os
import re
from collections import Counter
from typing import IO

from hostctl.agent.headers import DamagedModel, wrong_format

MAX_HEADER_BYTES = 64 << 20
# One entry at a time: parsed whole, the header of a large mixture of experts takes hundreds of megabytes.
ENTRY = re.compile(rb'"([^"]{1,512})"\s{0,64}:\s{0,64}(\{[^{}]{1,512}\})')
PARTS = {
    "vision": re.compile(rb"(?:^|\.)(?:visual|vision_\w+|audio_tower|multi_modal_projector)\."),
    "mtp": re.compile(rb"(?:^|\.)mtp\."),
}


def read_parts(source: IO[bytes]) -> Counter[str]:
    """Return the bytes of the `text` model, its `vision` encoder and its `mtp` draft head. Raises DamagedModel."""
    file_bytes = source.seek(0, os.SEEK_END)
    source.seek(0)
    start = source.read(9)
    length = int.from_bytes(start[:8], "little")
    if start[8:] != b"{":
        raise wrong_format(start, "safetensors")
    if not 2 <= length <= MAX_HEADER_BYTES:
        raise DamagedModel(f"its header claims to be {length:,} bytes long; the limit is {MAX_HEADER_BYTES >> 20} MiB")
    if 8 + length > file_bytes:
        raise DamagedModel(f"it is cut short: it ends inside its header, after {file_bytes:,} bytes")

    parts: Counter[str] = Counter()
    data_bytes = 0
    for entry in ENTRY.finditer(source.read(length - 1)):
        name, fields = entry.groups()
        if name != b"__metadata__":
            begin, end = _span(name, fields)
            parts[_model_part(name)] += end - begin
            data_bytes = max(data_bytes, end)
    described = 8 + length + data_bytes
    if described > file_bytes:
        raise DamagedModel(f"it is cut short: it has {file_bytes:,} bytes, and its header describes {described:,}")
    # The format allows no gap and no overlap, so this also catches an entry that could not be read.
    if 8 + length + parts.total() != file_bytes:
        raise DamagedModel("the tensors in its header do not add up to its size")
    return parts


def _model_part(tensor_name: bytes) -> str:
    for part, pattern in PARTS.items():
        if pattern.search(tensor_name):
            return part
    return "text"


def _span(name: bytes, fields: bytes) -> tuple[int, int]:
    """Return where a tensor begins and ends in the file's data."""
    try:
        begin, end = json.loads(fields)["data_offsets"]
    except (KeyError, TypeError, ValueError, RecursionError):
        begin = end = None
    if not (isinstance(begin, int) and isinstance(end, int) and 0 <= begin <= end):
        raise DamagedModel(f"its header gives no place for tensor {name.decode(errors='replace')!r}")
    return begin, end
