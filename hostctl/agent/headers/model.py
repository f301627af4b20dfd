"""What a whole model's files say about it: a GGUF with its other parts, or a folder with a `config.json`.

The answer is plain JSON: `kind` (gguf or safetensors), `keys` (the GGUF's keys, or `config.json`), `tensors` (bytes by
tensor for a GGUF, by part for a folder) and `foreign_types` (tensor types that stock llama.cpp lacks).
"""

import errno
import json
import os
import re
from collections import Counter
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from pathlib import Path
from typing import IO, Any, Protocol, TypeVar

from hostctl.agent.headers import DamagedModel, gguf, safetensors

MAX_CONFIG_BYTES = 4 << 20
MAX_INDEX_BYTES = 64 << 20
INDEX = "model.safetensors.index.json"
NUMBERED = re.compile(r"(.*)-(\d{5})-of-(\d{5})(\.\w+)")

T = TypeVar("T")


class Folder(Protocol):
    """A folder on a disk, or a repository on the hub. Its `str` names it in messages."""

    def names(self) -> list[str]: ...

    def open(self, name: str) -> IO[bytes]:
        """Raises FileNotFoundError."""


@dataclass(frozen=True)
class DiskFolder:
    path: Path

    def names(self) -> list[str]:
        return [entry.name for entry in self.path.iterdir()]

    def open(self, name: str) -> IO[bytes]:
        # Opening a pipe or a device could wait for ever.
        if (self.path / name).exists() and not (self.path / name).is_file():
            raise DamagedModel("it is not a regular file")
        return (self.path / name).open("rb")

    def __str__(self) -> str:
        return str(self.path)


def describe_path(path: Path) -> dict[str, Any]:
    """Raises DamagedModel, or OSError if there is nothing to read."""
    if not path.exists():
        raise FileNotFoundError(errno.ENOENT, os.strerror(errno.ENOENT), str(path))
    if path.is_dir():
        return describe_checkpoint(DiskFolder(path))
    if path.name == "config.json" or path.suffix == ".safetensors":
        return describe_checkpoint(DiskFolder(path.parent))
    return describe_gguf(DiskFolder(path.parent), path.name)


def describe_gguf(folder: Folder, name: str) -> dict[str, Any]:
    first, *rest = parts = all_parts(name)
    header = _read(folder, first, gguf.read_header)
    keys, tensors, types, vocabulary = header.keys, header.tensor_bytes, header.foreign_types, header.vocabulary
    if keys.get("split.count", 0) not in (0, len(parts)):
        raise DamagedModel(
            f"{folder}/{name}: it is one of {keys['split.count']!r} parts. "
            "Keep them in one folder, with names that end like -00001-of-00002.gguf"
        )
    for part in rest:
        header = _read(folder, part, gguf.read_header)
        tensors, types = tensors | header.tensor_bytes, types | header.foreign_types
        vocabulary = vocabulary or header.vocabulary
        if len(tensors) > gguf.MAX_TENSORS:
            raise DamagedModel(
                f"{folder}/{name}: its parts claim over {gguf.MAX_TENSORS:,} tensors, which no model has"
            )
    return {
        "kind": "gguf",
        "keys": {f"{keys.get('general.architecture')}.vocab_size": vocabulary} | keys,
        "tensors": tensors,
        "foreign_types": sorted(types),
    }


def describe_checkpoint(folder: Folder, each: Callable[..., Iterable[Counter[str]]] = map) -> dict[str, Any]:
    """`each` maps over the shards, and may do so in parallel."""
    names = folder.names()
    if "config.json" not in names:
        hint = "name the GGUF file itself" if any(name.endswith(".gguf") for name in names) else "it is not a model"
        raise DamagedModel(f"{folder}: it has no config.json: {hint}")
    config = _read(folder, "config.json", _config)
    if "hf_quant_config.json" in names and "quantization_config" not in config:
        config["quantization_config"] = _read(folder, "hf_quant_config.json", _config).get("quantization")
    shards = each(lambda shard: _read(folder, shard, safetensors.read_parts), _shards(folder, names))
    parts: Counter[str] = sum(shards, Counter())
    return {"kind": "safetensors", "keys": config, "tensors": dict(parts), "foreign_types": []}


def _shards(folder: Folder, names: list[str]) -> list[str]:
    present = [name for name in names if name.endswith(".safetensors")]
    if INDEX in names and present:
        return _read(folder, INDEX, _indexed)
    # Mistral's repositories hold the same weights twice.
    chosen = [name for name in present if not name.startswith("consolidated")] or present
    return sorted({part for name in chosen for part in all_parts(name)})


def all_parts(name: str) -> list[str]:
    numbered = NUMBERED.fullmatch(name)
    if not numbered or not 1 <= int(numbered[2]) <= int(numbered[3]):
        return [name]
    stem, _, count, suffix = numbered.groups()
    return [f"{stem}-{number:05}-of-{count}{suffix}" for number in range(1, int(count) + 1)]


def _read(folder: Folder, name: str, reader: Callable[[IO[bytes]], T]) -> T:
    try:
        with folder.open(name) as source:
            return reader(source)
    except FileNotFoundError:
        raise DamagedModel(f"{folder}/{name}: this part of the model is missing") from None
    except DamagedModel as damage:
        raise DamagedModel(f"{folder}/{name}: {damage}") from None


def _whole(source: IO[bytes], limit: int) -> bytes:
    if source.seek(0, os.SEEK_END) > limit:
        raise DamagedModel(f"it is over the limit of {limit >> 20} MiB")
    source.seek(0)
    return source.read()


def _indexed(source: IO[bytes]) -> list[str]:
    mentions = re.finditer(rb'"([\w.-]{1,200}\.safetensors)"', _whole(source, MAX_INDEX_BYTES))
    return sorted({mention[1].decode() for mention in mentions})


def _config(source: IO[bytes]) -> dict[str, Any]:
    try:
        config = json.loads(_whole(source, MAX_CONFIG_BYTES))
        if isinstance(config, dict):
            return dict(_shortened(config, depth=8))
    except RecursionError:
        raise DamagedModel("it is nested too deeply") from None
    except ValueError as error:
        raise DamagedModel(f"it is not JSON ({error})") from None
    raise DamagedModel("it is not a JSON object")


def _shortened(value: Any, depth: int) -> Any:
    """Without the long lists of layer names that quantisers leave behind."""
    if not isinstance(value, dict | list):
        return value
    if depth == 0 or len(value) > gguf.KEPT_LENGTH:
        return {}
    if isinstance(value, list):
        return [_shortened(item, depth - 1) for item in value]
    return {key: _shortened(item, depth - 1) for key, item in value.items()}
