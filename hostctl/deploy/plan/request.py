"""What one run of the playbook is asked to do. A bare run deploys everything."""

import uuid
from collections.abc import Mapping
from dataclasses import dataclass, field, fields
from typing import Any

from hostctl.errors import InvalidInput
from hostctl.history.operator import operator
from hostctl.inventory.model.values import suggestion

DEPLOY = "deploy"


@dataclass(frozen=True, kw_only=True)
class Request:
    action: str = DEPLOY
    services: tuple[str, ...] = ()
    """With none, every service."""
    restart: tuple[str, ...] = ()
    overwrite: bool = False
    reason: str | None = None
    date: str | None = None
    id: str = field(default_factory=lambda: uuid.uuid4().hex)
    by: str = field(default_factory=operator)
    expect: Mapping[str, str] = field(default_factory=dict)
    """By host, the fingerprint of the plan that was agreed to."""

    @classmethod
    def parse(cls, given: Mapping[str, Any]) -> "Request":
        known = [each.name for each in fields(cls)]
        for key in given.keys() - known:
            raise InvalidInput(f"hostctl_run has no key {key}; {suggestion(key, ('services', 'overwrite', 'reason'))}")
        if not isinstance(given.get("overwrite", False), bool) or isinstance(given.get("services"), str):
            raise InvalidInput("in hostctl_run, overwrite is true or false, and services is a list")
        return cls(**{**given, **{key: tuple(given.get(key) or ()) for key in ("services", "restart")}})
