"""An entry of the typed fleet as plain data, under the inventory's keys."""

import math
from collections.abc import Callable, Mapping
from dataclasses import Field, fields, is_dataclass
from typing import Any

from hostctl.agent.frozen import frozen
from hostctl.agent.redact import MASK
from hostctl.inventory.model.fleet import Entry
from hostctl.inventory.model.values import Secret

SIZE_UNITS = dict.fromkeys(("memory", "size", "shm_size"), "MiB")


@frozen(kw_only=True)
class Spelling:
    """One way to write entries out. A secret is always masked."""

    leaves_out: Callable[[Any, Field[Any]], bool]
    """Takes an entry and one of its fields."""
    units: Mapping[str, str]
    """By key, what is written after a number."""
    by_name: type[Entry]
    """An entry of this kind that another refers to is given by its name, and any other in full."""

    def settings(self, entry: Any) -> dict[str, Any]:
        settings = {}
        for field in fields(entry):
            if self.leaves_out(entry, field):
                continue
            value = getattr(entry, field.name)
            if field.name in self.units and value != math.inf:
                settings[field.name] = f"{value:.10g} {self.units[field.name]}"
            else:
                settings[field.name] = self._plain(value)
        return settings

    def _plain(self, value: Any) -> Any:
        if isinstance(value, Secret):
            return MASK
        if isinstance(value, self.by_name):
            return value.name
        if is_dataclass(value):
            return self.settings(value)
        if isinstance(value, dict):
            return {key: self._plain(item) for key, item in value.items()}
        if isinstance(value, list | tuple):
            return [self._plain(item) for item in value]
        return "never" if value == math.inf else value
