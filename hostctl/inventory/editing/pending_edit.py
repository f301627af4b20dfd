"""The one way in which hostctl changes the user's YAML files."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import yaml

from hostctl.errors import InvalidInput
from hostctl.inventory.editing import yaml_edit, yaml_values
from hostctl.inventory.editing.text_file import TextFile
from hostctl.inventory.reading.paths import short_path


@dataclass
class PendingEdit:
    """Changes to any number of files. They are made in memory, until `save` writes all of them or none."""

    files: dict[Path, TextFile] = field(default_factory=dict)

    @property
    def changed_paths(self) -> list[Path]:
        return [path for path, file in self.files.items() if file.is_changed]

    def text(self, path: Path) -> str:
        """Return a file's text, with the changes so far."""
        return self._file(path).text

    def parse(self, path: Path) -> yaml.MappingNode | None:
        """Return a file's variables, or None if it has none. Raises InvalidInput if it is encrypted, or not YAML."""
        try:
            return yaml_edit.parse_root(self.text(path))
        except (InvalidInput, yaml.YAMLError) as error:
            raise InvalidInput(f"{short_path(str(path))} cannot be edited: {error}") from None

    def set_text(self, path: Path, text: str) -> None:
        self._file(path).text = text

    def set_key(self, path: Path, keys: Sequence[str], value: Any, *, after: str | None = None) -> None:
        self._file(path).text = yaml_edit.with_key(self.text(path), keys, value, after=after)

    def set_word(self, path: Path, scalar: yaml.Node, word: str) -> None:
        """Replace a scalar that `parse` has returned since the last change to this file."""
        self._file(path).text = yaml_edit.with_word(self.text(path), scalar, word)

    def remove_key(self, path: Path, keys: Sequence[str]) -> None:
        self._file(path).text = yaml_edit.without_key(self.text(path), keys)

    def set_value(self, path: Path, keys: Sequence[str], value: Any, *, order: Sequence[str] = ()) -> None:
        self._file(path).text = yaml_values.with_value(self.text(path), keys, value, order=order)

    def remove_value(self, path: Path, keys: Sequence[str]) -> None:
        self._file(path).text = yaml_values.without_value(self.text(path), keys)

    def require_writable(self) -> None:
        """Raise if `save` would be refused for a read-only file, so that the user hears of it before a plan."""
        for file in self.files.values():
            file.require_writable()

    def save(self) -> None:
        try:
            for file in self.files.values():
                file.save()
        except BaseException:
            self.restore()
            raise

    def was_edited_since_save(self) -> bool:
        """Whether someone has changed a file that `save` wrote. `restore` would lose that change."""
        return any(file.was_edited_since_save() for file in self.files.values())

    def restore(self) -> None:
        for file in self.files.values():
            file.restore()

    def _file(self, path: Path) -> TextFile:
        if path in self.files:
            return self.files[path]
        # A file that is reached both through a link and by its real path must have one text.
        for file in self.files.values():
            if file.path == path.resolve():
                return file
        self.files[path] = TextFile.read(path)
        return self.files[path]
