"""The header of one GGUF file: its keys, and how many bytes each tensor takes."""

import math
import os
import struct
from typing import IO, Any

from hostctl.agent.frozen import frozen
from hostctl.agent.headers import DamagedModel, wrong_format

MAX_KEYS = 1024
MAX_TENSORS = 50_000
MAX_LISTED_STRINGS = 3_000_000
MAX_HEADER_BYTES = 256 << 20
# Longer values are vocabularies and templates, which say nothing about memory.
KEPT_LENGTH = 1024
CHUNK = 1 << 20

# The types of a key's value. Each type of number is given with its `struct` layout.
STRING = 8
ARRAY = 9
NUMBERS = {0: "B", 1: "b", 2: "H", 3: "h", 4: "I", 5: "i", 6: "f", 7: "?", 10: "Q", 11: "q", 12: "d"}
# Stock llama.cpp's tensor types: id -> (elements, bytes) of one block.
BLOCKS = {
    0: (1, 4), 1: (1, 2), 2: (32, 18), 3: (32, 20), 6: (32, 22), 7: (32, 24), 8: (32, 34), 9: (32, 36),
    10: (256, 84), 11: (256, 110), 12: (256, 144), 13: (256, 176), 14: (256, 210), 15: (256, 292),
    16: (256, 66), 17: (256, 74), 18: (256, 98), 19: (256, 50), 20: (32, 18), 21: (256, 110), 22: (256, 82),
    23: (256, 136), 24: (1, 1), 25: (1, 2), 26: (1, 4), 27: (1, 8), 28: (1, 8), 29: (256, 56), 30: (1, 2),
    34: (256, 54), 35: (256, 66), 39: (32, 17), 40: (64, 36), 41: (128, 18),
}  # fmt: skip


@frozen
class GgufHeader:
    keys: dict[str, Any]
    tensor_bytes: dict[str, int]
    foreign_types: set[int]
    vocabulary: int | None
    file_bytes: int


@frozen
class _Tensor:
    name: str
    dimensions: tuple[int, ...]
    type: int
    offset: int


class _Cursor:
    """Reads forward a chunk at a time, and checks every claimed length before it is used."""

    def __init__(self, source: IO[bytes]) -> None:
        self.source = source
        self.size = source.seek(0, os.SEEK_END)
        self.position = 0
        self.chunk = b""
        self.chunk_start = 0
        self.strings_left = MAX_LISTED_STRINGS

    def skip(self, count: int) -> None:
        self.position += count
        if self.position > MAX_HEADER_BYTES:
            raise DamagedModel(f"its header claims to be over {MAX_HEADER_BYTES >> 20} MiB long, which no model's is")
        if self.position > self.size:
            raise DamagedModel(f"it is cut short: it ends inside its header, after {self.size:,} bytes")

    def take(self, count: int) -> bytes:
        start = self.position
        self.skip(count)
        if self.position > self.chunk_start + len(self.chunk):
            self.source.seek(start)
            self.chunk = self.source.read(CHUNK)
            self.chunk_start = start
            if len(self.chunk) < count:
                raise DamagedModel("it became shorter while it was read")
        return self.chunk[start - self.chunk_start : self.position - self.chunk_start]

    def numbers(self, layout: str) -> tuple[Any, ...]:
        return struct.unpack("<" + layout, self.take(struct.calcsize("<" + layout)))

    def string(self) -> str | None:
        """Read a string, or skip it and return None if it is too long to keep."""
        (length,) = self.numbers("Q")
        if length > KEPT_LENGTH:
            self.skip(length)
            return None
        return self.take(length).decode(errors="replace")

    def skip_strings(self, count: int) -> None:
        self.strings_left -= count
        if self.strings_left < 0:
            raise DamagedModel(f"its header claims a list of {count:,} strings, which no model has")
        length_at = struct.Struct("<Q").unpack_from
        while count:
            self.skip(self.numbers("Q")[0])
            count -= 1
            # A vocabulary is half a million strings, so the rest of the chunk is walked without method calls.
            chunk = self.chunk
            at = self.position - self.chunk_start
            last = len(chunk) - 8
            while count and at <= last:
                at += 8 + length_at(chunk, at)[0]
                count -= 1
            self.skip(self.chunk_start + at - self.position)


def read_header(source: IO[bytes]) -> GgufHeader:
    """Read the header, and check that the file holds all that it describes. Raises DamagedModel."""
    cursor = _Cursor(source)
    tensor_count, key_count = _read_counts(cursor)
    keys, lengths = _read_keys(cursor, key_count)
    tensors = [_read_tensor(cursor) for _ in range(tensor_count)]
    alignment = keys.get("general.alignment", 32)
    if not isinstance(alignment, int) or alignment <= 0:
        raise DamagedModel(f"its header gives an alignment of {alignment!r}")
    padding = -cursor.position % alignment
    data_start = cursor.position + padding
    embedding_rows = next((tensor.dimensions[-1] for tensor in tensors if tensor.name == "token_embd.weight"), None)
    return GgufHeader(
        keys=keys,
        tensor_bytes=_tensor_sizes(tensors, data_start, cursor.size, alignment),
        foreign_types={tensor.type for tensor in tensors} - BLOCKS.keys(),
        vocabulary=lengths.get("tokenizer.ggml.tokens") or embedding_rows,
        file_bytes=cursor.size,
    )


def _read_counts(cursor: _Cursor) -> tuple[int, int]:
    """Return how many tensors and how many keys follow."""
    if cursor.take(min(cursor.size, 4)) != b"GGUF":
        raise wrong_format(cursor.chunk[:256], "GGUF")
    version, tensor_count, key_count = cursor.numbers("IQQ")
    if version not in (2, 3):
        raise DamagedModel(f"it claims GGUF version {version}, and only little-endian versions 2 and 3 can be read")
    if tensor_count > MAX_TENSORS or key_count > MAX_KEYS:
        raise DamagedModel(f"its header claims {tensor_count:,} tensors and {key_count:,} keys, which no model has")
    return tensor_count, key_count


def _read_keys(cursor: _Cursor, count: int) -> tuple[dict[str, Any], dict[str, int]]:
    """Return the keys that are whole numbers, short strings or short lists; and the length of every list."""
    keys: dict[str, Any] = {}
    lengths = {}
    for _ in range(count):
        name = _read_name(cursor)
        (kind,) = cursor.numbers("I")
        value: object
        if kind == STRING:
            value = cursor.string()
        elif kind == ARRAY:
            item_kind, length = cursor.numbers("IQ")
            lengths[name] = length
            value = _read_list(cursor, item_kind, length)
        else:
            (value,) = cursor.numbers(_layout(kind))
        if value is not None and not isinstance(value, float) and not name.startswith("tokenizer."):
            keys[name] = value
    return keys, lengths


def _read_list(cursor: _Cursor, kind: int, length: int) -> list[int] | None:
    """Read a short list of whole numbers. Any other list is skipped, and gives None."""
    if kind == STRING:
        cursor.skip_strings(length)
        return None
    layout = _layout(kind)
    if length > KEPT_LENGTH or layout in "fd":
        cursor.skip(length * struct.calcsize("<" + layout))
        return None
    return list(cursor.numbers(f"{length}{layout}"))


def _layout(kind: int) -> str:
    if kind not in NUMBERS:
        raise DamagedModel(f"its header holds a value of type {kind}, which llama.cpp cannot read")
    return NUMBERS[kind]


def _read_name(cursor: _Cursor) -> str:
    name = cursor.string()
    if not name or len(name) > 256:
        raise DamagedModel("its header holds a name that is empty or absurdly long")
    return name


def _read_tensor(cursor: _Cursor) -> _Tensor:
    name = _read_name(cursor)
    (rank,) = cursor.numbers("I")
    if not 1 <= rank <= 4:
        raise DamagedModel(f"tensor {name!r} claims {rank:,} dimensions")
    *dimensions, kind, offset = cursor.numbers(f"{rank}QIQ")
    return _Tensor(name, tuple(dimensions), kind, offset)


def _tensor_sizes(tensors: list[_Tensor], data_start: int, file_bytes: int, alignment: int) -> dict[str, int]:
    """Return the bytes of each tensor. One of a fork's own type takes whatever lies between it and the next."""
    ordered = sorted(tensors, key=lambda tensor: tensor.offset)
    ends = [tensor.offset for tensor in ordered[1:]] + [file_bytes - data_start]
    least_bytes_per_element: dict[int, float] = {}
    sizes = {}
    for tensor, end in zip(ordered, ends, strict=False):
        elements = math.prod(tensor.dimensions)
        room = end - tensor.offset
        if tensor.type in BLOCKS:
            block_elements, block_bytes = BLOCKS[tensor.type]
            size = least = elements * block_bytes // block_elements
        else:
            # Earlier tensors of this type show what the last one should take. No type is under one bit a weight.
            least = int(elements * least_bytes_per_element.get(tensor.type, 1 / 8))
            size = room
            least_bytes_per_element[tensor.type] = max(0, room - alignment) / max(1, elements) * 0.99
        needed = data_start + tensor.offset + least
        if needed > 1 << 50:
            raise DamagedModel(f"tensor {tensor.name!r} claims an absurd size or place")
        if tensor is ordered[-1] and needed > file_bytes:
            raise DamagedModel(f"it is cut short: it has {file_bytes:,} bytes, and its header describes {needed:,}")
        if tensor is not ordered[-1] and tensor.type in BLOCKS and least > room:
            raise DamagedModel(f"tensor {tensor.name!r} claims {least:,} bytes, and has room for {room:,}")
        sizes[tensor.name] = size
    return sizes
