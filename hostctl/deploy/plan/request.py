"""What a command, or one run of the playbook, is asked to do. By default it deploys everything."""

import uuid
from collections.abc import Mapping
from dataclasses import field, fields
from typing import Any

from hostctl.agent.frozen import frozen
from hostctl.errors import InvalidInput
from hostctl.history.operator import operator
from hostctl.inventory.model.values import suggestion

DEPLOY = "deploy"
SWITCH = "switch"
_DOCUMENTED_KEYS = ("services", "overwrite", "reason")


@frozen(kw_only=True)
class Request:
    action: str = DEPLOY
    services: tuple[str, ...] = ()
    """The services to plan for. With none, it is every service."""
    restart: tuple[str, ...] = ()
    """The services to restart even if nothing about them has changed."""
    overwrite: bool = False
    reason: str | None = None
    date: str | None = None
    id: str = field(default_factory=lambda: uuid.uuid4().hex)
    by: str = field(default_factory=operator)

    @classmethod
    def parse(cls, given: Mapping[str, Any]) -> "Request":
        """Return the request that the playbook's variable `hostctl_run` stands for, or raise InvalidInput."""
        known = [each.name for each in fields(cls)]
        for key in given:
            if key not in known:
                raise InvalidInput(f"hostctl_run has no key {key}; {suggestion(key, _DOCUMENTED_KEYS)}")
        if not isinstance(given.get("overwrite", False), bool) or isinstance(given.get("services"), str):
            raise InvalidInput("in hostctl_run, overwrite is true or false, and services is a list")
        values = dict(given)
        for key in ("services", "restart"):
            values[key] = tuple(given.get(key) or ())
        return cls(**values)
