"""What a whole model's files say about it: a GGUF with its other parts, or a folder with a `config.json`."""

import errno
import json
import os
import re
from collections import Counter
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import IO, Any, Protocol, TypeVar

from hostctl.agent.frozen import frozen
from hostctl.agent.headers import DamagedModel, gguf, safetensors
from hostctl.agent.messages.headers import ModelHeader

MAX_CONFIG_BYTES = 4 << 20
MAX_INDEX_BYTES = 64 << 20
INDEX = "model.safetensors.index.json"
NUMBERED = re.compile(r"(.*)-(\d{5})-of-(\d{5})(\.\w+)")

T = TypeVar("T")


class Folder(Protocol):
    """A folder on a disk, or a repository on the hub. Its `str` names it in messages."""

    def names(self) -> list[str]: ...

    def open(self, name: str) -> IO[bytes]:
        """Return the file, seekable, or raise FileNotFoundError."""


@frozen
class DiskFolder:
    path: Path

    def names(self) -> list[str]:
        return [entry.name for entry in self.path.iterdir()]

    def open(self, name: str) -> IO[bytes]:
        file = self.path / name
        # Opening a pipe or a device could wait for ever.
        if file.exists() and not file.is_file():
            raise DamagedModel("it is not a regular file")
        return file.open("rb")

    def __str__(self) -> str:
        return str(self.path)


def describe_path(path: Path) -> ModelHeader:
    """Describe the model at a path. Raises DamagedModel, or OSError if there is nothing to read."""
    if not path.exists():
        raise FileNotFoundError(errno.ENOENT, os.strerror(errno.ENOENT), str(path))
    if path.is_dir():
        return describe_checkpoint(DiskFolder(path))
    if path.name == "config.json" or path.suffix == ".safetensors":
        return describe_checkpoint(DiskFolder(path.parent))
    path = by_part_name(path)
    return describe_gguf(DiskFolder(path.parent), path.name)


def weight_files(path: Path) -> list[Path]:
    """Return the files that an engine reads its weights from, given a model's path. It may raise OSError."""
    if path.is_dir():
        files = sorted(path.glob("*.safetensors")) or sorted(path.glob("*.bin"))
        # Mistral's repositories hold the same weights twice.
        files = [file for file in files if not file.name.startswith("consolidated")] or files
    else:
        path = by_part_name(path)
        files = [path.with_name(name) for name in all_parts(path.name)]
    return [file for file in files if file.is_file()]


def by_part_name(path: Path) -> Path:
    """Return the target of a link to a part of a split file, whose name leads to the other parts. Or else the path."""
    if path.is_symlink() and not NUMBERED.fullmatch(path.name) and NUMBERED.fullmatch(path.readlink().name):
        return path.parent / path.readlink()
    return path


def describe_gguf(folder: Folder, name: str) -> ModelHeader:
    """Describe a GGUF, given the name of any of its parts. Raises DamagedModel."""
    part_names = all_parts(name)
    first = _read(folder, part_names[0], gguf.read_header)
    if first.keys.get("split.count", 0) not in (0, len(part_names)):
        raise DamagedModel(
            f"{folder}/{name}: it is one of {first.keys['split.count']!r} parts. "
            "Keep them in one folder, with names that end like -00001-of-00002.gguf"
        )
    tensors = dict(first.tensor_bytes)
    foreign_types = set(first.foreign_types)
    vocabulary = first.vocabulary
    for part_name in part_names[1:]:
        part = _read(folder, part_name, gguf.read_header)
        tensors.update(part.tensor_bytes)
        foreign_types.update(part.foreign_types)
        vocabulary = vocabulary or part.vocabulary
        if len(tensors) > gguf.MAX_TENSORS:
            raise DamagedModel(
                f"{folder}/{name}: its parts claim over {gguf.MAX_TENSORS:,} tensors, which no model has"
            )
    # Many headers do not state the size of the vocabulary. One that does has the last word.
    keys = {f"{first.keys.get('general.architecture')}.vocab_size": vocabulary, **first.keys}
    return ModelHeader(kind="gguf", keys=keys, tensors=tensors, foreign_types=tuple(sorted(foreign_types)))


def describe_checkpoint(folder: Folder, map_shards: Callable[..., Iterable[Counter[str]]] = map) -> ModelHeader:
    """Describe a folder with a `config.json`. Raises DamagedModel. Pass a pool's `map` to read shards in parallel."""
    names = folder.names()
    if "config.json" not in names:
        hint = "name the GGUF file itself" if any(name.endswith(".gguf") for name in names) else "it is not a model"
        raise DamagedModel(f"{folder}: it has no config.json: {hint}")
    config = _read(folder, "config.json", _parse_config)
    if "hf_quant_config.json" in names and "quantization_config" not in config:
        config["quantization_config"] = _read(folder, "hf_quant_config.json", _parse_config).get("quantization")
    shards = map_shards(lambda shard: _read(folder, shard, safetensors.read_parts), _shard_names(folder, names))
    bytes_by_part: Counter[str] = sum(shards, Counter())
    return ModelHeader(kind="safetensors", keys=config, tensors=dict(bytes_by_part))


def _shard_names(folder: Folder, names: list[str]) -> list[str]:
    present = [name for name in names if name.endswith(".safetensors")]
    if INDEX in names and present:
        return _read(folder, INDEX, _parse_index)
    # Mistral's repositories hold the same weights twice.
    chosen = [name for name in present if not name.startswith("consolidated")] or present
    return sorted({part for name in chosen for part in all_parts(name)})


def all_parts(name: str) -> list[str]:
    """Return the names of all the parts of a split file, or just `name` for a file that is whole."""
    numbered = NUMBERED.fullmatch(name)
    if not numbered or not 1 <= int(numbered[2]) <= int(numbered[3]):
        return [name]
    stem, _, count, suffix = numbered.groups()
    return [f"{stem}-{number:05}-of-{count}{suffix}" for number in range(1, int(count) + 1)]


def _read(folder: Folder, name: str, reader: Callable[[IO[bytes]], T]) -> T:
    """Run a reader on one file. Its complaints get the file's name."""
    try:
        with folder.open(name) as source:
            return reader(source)
    except FileNotFoundError:
        raise DamagedModel(f"{folder}/{name}: this part of the model is missing") from None
    except DamagedModel as damage:
        raise DamagedModel(f"{folder}/{name}: {damage}") from None


def _read_whole(source: IO[bytes], limit: int) -> bytes:
    if source.seek(0, os.SEEK_END) > limit:
        raise DamagedModel(f"it is over the limit of {limit >> 20} MiB")
    source.seek(0)
    return source.read()


def _parse_index(source: IO[bytes]) -> list[str]:
    """Return the shards that an index names. It is searched, since it can be tens of megabytes of JSON."""
    mentions = re.finditer(rb'"([\w.-]{1,200}\.safetensors)"', _read_whole(source, MAX_INDEX_BYTES))
    return sorted({mention[1].decode() for mention in mentions})


def _parse_config(source: IO[bytes]) -> dict[str, Any]:
    try:
        config = json.loads(_read_whole(source, MAX_CONFIG_BYTES))
        if isinstance(config, dict):
            return dict(_shorten(config, depth=8))
    except RecursionError:
        raise DamagedModel("it is nested too deeply") from None
    except ValueError as error:
        raise DamagedModel(f"it is not JSON ({error})") from None
    raise DamagedModel("it is not a JSON object")


def _shorten(value: Any, depth: int) -> Any:
    """Return a JSON value without the long lists of layer names that quantisers leave behind."""
    if not isinstance(value, dict | list):
        return value
    if depth == 0 or len(value) > gguf.KEPT_LENGTH:
        return {}
    if isinstance(value, list):
        return [_shorten(item, depth - 1) for item in value]
    return {key: _shorten(item, depth - 1) for key, item in value.items()}
