"""Drafts become the inventory's three tables, under names that the host does not use yet."""

import posixpath
from collections.abc import Collection
from dataclasses import dataclass, field
from typing import Any

from hostctl.engines import engine_named
from hostctl.engines.models import hf_home
from hostctl.inventory.model.fleet import Host, Model, Runtime
from hostctl.onboard.entries.defaults import shield_entry
from hostctl.onboard.entries.draft import Draft, slug
from hostctl.onboard.entries.names import model_name, unused_name

_RUNTIME_IDENTITY = ("engine", "path", "pip", "image", "container_engine")
_MODEL_IDENTITY = ("path", "hf", "file", "quant", "projector", "revision", "hf_home")

NewEntries = dict[str, dict[str, Any]]
"""Entries by name, each as the keys that will be written as YAML."""


@dataclass
class Tables:
    """The entries to add to a host. A runtime or a model that the host has already is used as it is."""

    host: Host | None = None
    runtimes: NewEntries = field(default_factory=dict)
    models: NewEntries = field(default_factory=dict)
    services: NewEntries = field(default_factory=dict)
    host_variables: dict[str, Any] = field(default_factory=dict)
    """Whole variables, which the host does not have yet."""

    def add(self, draft: Draft, **first_keys: Any) -> None:
        """Add a service, with its runtime and model if they are new. `first_keys` go to the top of its entry."""
        service = {**first_keys, "runtime": self._add_runtime(draft)}
        if draft.model:
            service["model"] = self._add_model(draft.model)
        service |= draft.service
        is_whole_repository = "hf" in draft.model and not {"file", "quant"} & draft.model.keys()
        default_served_name = draft.model["hf"] if is_whole_repository else service.get("model")
        if service.get("served_name") == default_served_name:
            service.pop("served_name", None)
        self.services[draft.name] = shield_entry(service, self.host, draft.runtime["engine"])

    def by_variable(self) -> dict[str, NewEntries]:
        tables = {"hostctl_runtimes": self.runtimes, "hostctl_models": self.models, "hostctl_services": self.services}
        return {variable: entries for variable, entries in tables.items() if entries}

    def _add_runtime(self, draft: Draft) -> str:
        if self.host and draft.shared_runtime:
            return draft.shared_runtime
        existing = self.host.runtimes if self.host else {}
        for name, runtime in existing.items():
            if _is_same_runtime(runtime, draft.runtime):
                return name
        return _add_once(draft.runtime, _runtime_name(draft.runtime), self.runtimes, taken=existing)

    def _add_model(self, entry: dict[str, Any]) -> str:
        existing = self.host.models if self.host else {}
        if self.host and entry.get("hf_home") == hf_home(self.host):
            entry = {key: value for key, value in entry.items() if key != "hf_home"}
        for name, model in existing.items():
            if _agree_on(_MODEL_IDENTITY, model, entry):
                return name
        name = model_name(entry.get("path") or entry.get("file") or entry["hf"]) or "model"
        return _add_once(entry, name, self.models, taken=existing)


def _runtime_name(entry: dict[str, Any]) -> str:
    engine = engine_named(entry["engine"])
    if not engine.serves_a_model:
        program = posixpath.basename(entry.get("path") or entry["image"]).partition(":")[0]
        return slug(program) or engine.name
    if "container_engine" in entry:
        return f"{engine.name}-{entry['container_engine']}"
    return engine.name


def _is_same_runtime(runtime: Runtime, entry: dict[str, Any]) -> bool:
    if runtime.env or runtime.pass_args != entry.get("pass_args", True):
        return False
    return _agree_on(_RUNTIME_IDENTITY, runtime, entry)


def _agree_on(keys: Collection[str], existing: Runtime | Model, entry: dict[str, Any]) -> bool:
    return all(getattr(existing, key) == entry.get(key) for key in keys)


def _add_once(entry: dict[str, Any], name: str, new: NewEntries, *, taken: Collection[str]) -> str:
    """Add an entry to a table unless an equal one is there, and return the name that it has."""
    for other_name, other in new.items():
        if other == entry:
            return other_name
    name = unused_name(name, [*taken, *new])
    new[name] = entry
    return name
