"""An inventory entry while it is being written."""

import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any

from hostctl.inventory.editing.yaml_text import VaultReference
from hostctl.onboard.parsers.unknown import is_known, plain, unknowns


@dataclass
class Draft:
    """A service with its runtime and model, each as the keys that will be written as YAML."""

    name: str
    runtime: dict[str, Any] = field(default_factory=dict)
    model: dict[str, Any] = field(default_factory=dict)
    service: dict[str, Any] = field(default_factory=dict)
    warnings: list[str] = field(default_factory=list)
    guesses: list[str] = field(default_factory=list)
    """The graver warnings: each is about something that would make the service run otherwise than its source does."""
    obstacles: list[str] = field(default_factory=list)
    """Those of the remarks for which `import --write` refuses."""
    host_variables: dict[str, Any] = field(default_factory=dict)
    """What it needs the host's variables to be, such as hostctl_hf_endpoint."""
    gpu_doubts: list[str] = field(default_factory=list)
    """Those of the warnings and guesses that ask the user to check `gpus`."""
    port_doubt: str | None = None
    """The warning that `port` is only the engine's usual one, if it is."""
    inner_port: int | None = None
    """The port inside its container, if that has to stay other than `port`."""
    unplaced: str | None = None
    """Why the runtime is a mere guess, if the source does not say where its program is."""
    shared_runtime: str | None = None
    """A runtime of the host's that stands in for that guess."""
    references: list[VaultReference] = field(default_factory=list)

    def refuse(self, reason: str) -> None:
        self.guesses.append(reason)
        self.obstacles.append(reason)

    def secret(self, purpose: str, value: str) -> VaultReference:
        """Return the reference that stands for a secret. A value gets one variable, however many keys use it."""
        if not is_known(value):
            self.warnings.append(f"the source gives no value for {purpose}, only {value}")
        for reference in self.references:
            if reference.value == value:
                return reference
        variable = re.sub(r"\W", "_", f"vault_{self.name}_{purpose}".lower(), flags=re.ASCII)
        reference = VaultReference(variable, value if is_known(value) else None)
        self.references.append(reference)
        return reference

    @property
    def unknowns(self) -> list[str]:
        """Each value that the source leaves open, as the source writes it."""
        return unknowns(*_strings_in([self.runtime, self.model, self.service, self.host_variables]))


def _strings_in(value: object) -> Iterator[str]:
    if isinstance(value, str):
        yield value
    elif isinstance(value, dict):
        yield from _strings_in([*value.keys(), *value.values()])
    elif isinstance(value, list):
        for item in value:
            yield from _strings_in(item)


def slug(text: str) -> str:
    """Return the text as a name of at most 60 lower-case letters, digits, dots and dashes."""
    return re.sub(r"[^a-z0-9.]+", "-", plain(text).lower()).strip("-.")[:60].strip("-.")
