"""Drafts become the inventory's three tables, under names that the host does not use yet."""

import posixpath
from collections.abc import Collection, Mapping
from dataclasses import dataclass, field
from typing import Any

from hostctl.inventory.model.fleet import Host
from hostctl.onboard.entries.draft import Draft, slug
from hostctl.onboard.entries.service import model_name

_RUNTIME_IDENTITY = ("engine", "path", "pip", "image", "container_engine")
_MODEL_IDENTITY = ("path", "hf", "file", "revision")


@dataclass
class Tables:
    """New entries only. A runtime or a model that the host has already is used as it is."""

    host: Host | None = None
    runtimes: dict[str, dict[str, Any]] = field(default_factory=dict)
    models: dict[str, dict[str, Any]] = field(default_factory=dict)
    services: dict[str, dict[str, Any]] = field(default_factory=dict)

    def add(self, draft: Draft, **first_keys: Any) -> None:
        runtimes = self.host.runtimes if self.host else {}
        models = self.host.models if self.host else {}
        shared = draft.shared_runtime if self.host else None
        keys = {
            "runtime": shared or _named(draft.runtime, _runtime_name(draft), _RUNTIME_IDENTITY, runtimes, self.runtimes)
        }
        if model := draft.model:
            name = model_name(model.get("path") or model.get("file") or model["hf"]) or "model"
            keys["model"] = _named(model, name, _MODEL_IDENTITY, models, self.models)
        service = {**first_keys, **keys, **draft.service}
        usual_name = model["hf"] if "hf" in model and "file" not in model else keys.get("model")
        if service.get("served_name") == usual_name:
            service.pop("served_name", None)
        self.services[draft.name] = service

    def by_variable(self) -> dict[str, dict[str, dict[str, Any]]]:
        tables = {"hostctl_runtimes": self.runtimes, "hostctl_models": self.models, "hostctl_services": self.services}
        return {variable: entries for variable, entries in tables.items() if entries}


def unused(name: str, taken: Collection[str], joint: str = "-") -> str:
    candidates = [name, *(f"{name}{joint}{number}" for number in range(2, len(taken) + 3))]
    return next(candidate for candidate in candidates if candidate not in taken)


def _runtime_name(draft: Draft) -> str:
    runtime = draft.runtime
    if runtime["engine"] == "command":
        return slug(posixpath.basename(runtime.get("path") or runtime["image"]).partition(":")[0]) or "command"
    return "-".join(filter(None, [runtime["engine"], runtime.get("container_engine")]))


def _named(
    entry: dict[str, Any], name: str, identity: Collection[str], existing: Mapping[str, Any], new: dict[str, Any]
) -> str:
    for other_name, other in existing.items():
        is_plain = not getattr(other, "env", None) and getattr(other, "pass_args", True) == entry.get("pass_args", True)
        if is_plain and all(getattr(other, key) == entry.get(key) for key in identity):
            return other_name
    name = next((other for other in new if new[other] == entry), unused(name, [*existing, *new]))
    new[name] = entry
    return name
