"""An entry while it is being written."""

import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any

from hostctl.onboard.parsers.unknown import is_known, plain, unknowns


@dataclass(frozen=True)
class VaultReference:
    """Stands where a secret was. The value is kept only to be encrypted, and is None if the source lacks it."""

    variable: str
    value: str | None = field(default=None, repr=False, compare=False)


@dataclass
class Draft:
    name: str
    runtime: dict[str, Any] = field(default_factory=dict)
    model: dict[str, Any] = field(default_factory=dict)
    service: dict[str, Any] = field(default_factory=dict)
    warnings: list[str] = field(default_factory=list)
    guesses: list[str] = field(default_factory=list)
    """Warnings too, of each thing that would make the service run otherwise than its source does."""
    unplaced: str | None = None
    """Why the runtime is a mere guess, where the source does not say where its program is."""
    shared_runtime: str | None = None
    """A runtime of the host's that stands in for that guess."""
    references: list[VaultReference] = field(default_factory=list)

    def secret(self, purpose: str, value: str) -> VaultReference:
        """One variable for each value, however many keys use it."""
        variable = re.sub(r"\W", "_", f"vault_{self.name}_{purpose}".lower(), flags=re.ASCII)
        if not is_known(value):
            self.warnings.append(f"the source gives no value for {purpose}, only {value}")
        same = [each for each in self.references if each.value == value]
        self.references += [] if same else [VaultReference(variable, value if is_known(value) else None)]
        return (same or self.references)[-1]

    @property
    def unknowns(self) -> list[str]:
        """Each value that the source leaves open, as the source writes it."""
        return unknowns(*_texts([self.runtime, self.model, self.service]))


def _texts(value: Any) -> Iterator[str]:
    if isinstance(value, str):
        yield value
    elif isinstance(value, dict | list):
        for item in [*value, *value.values()] if isinstance(value, dict) else value:
            yield from _texts(item)


def slug(text: str) -> str:
    return re.sub(r"[^a-z0-9.]+", "-", plain(text).lower()).strip("-.")[:60].strip("-.")
