"""Checking values against the model's classes with pydantic, and saying in a user's words what it found."""

from collections.abc import Callable
from dataclasses import fields
from functools import cache
from typing import Any

from pydantic import TypeAdapter, ValidationError
from pydantic_core import ErrorDetails

from hostctl.inventory.model.fleet import DERIVED_KEYS, Container, Pipeline
from hostctl.inventory.model.host_settings import Notify
from hostctl.inventory.model.problems import KeyPath
from hostctl.inventory.model.values import AlreadyReported, describe, suggestion

UNKNOWN_KEY = "unknown key"
_NESTED_CLASSES = {"pipeline": Pipeline, "container": Container, "notify": Notify}
_EXPECTED_BY_ERROR_TYPE = {
    "dict_type": "a mapping",
    "dataclass_type": "a mapping",
    "tuple_type": "a list, like [a, b]",
    "bool_type": "true or false",
    "bool_parsing": "true or false",
}

validator: Callable[[type], TypeAdapter[Any]] = cache(TypeAdapter)


def explain_errors(error: ValidationError, kind: type) -> list[tuple[KeyPath, str]]:
    """Return the path and the message of each mistake in a `kind`, less those that follow from another mistake."""
    details = error.errors()
    messages = [_explain(detail, kind) for detail in details]
    mistakes: list[tuple[KeyPath, str]] = []
    for detail, message in zip(details, messages, strict=True):
        if isinstance(detail.get("ctx", {}).get("error"), AlreadyReported):
            continue
        if detail["type"] == "missing" and f"{UNKNOWN_KEY}; did you mean {detail['loc'][-1]}?" in messages:
            continue  # A key is not also missing where it is misspelt.
        mistakes.append((tuple(part for part in detail["loc"] if part != "[key]"), message))
    return mistakes


def _explain(detail: ErrorDetails, kind: type) -> str:
    path = detail["loc"]
    match detail["type"]:
        case "unexpected_keyword_argument" | "invalid_key":
            owner = _NESTED_CLASSES[str(path[0])] if len(path) > 1 else kind
            return f"{UNKNOWN_KEY}; {suggestion(str(path[-1]), _inventory_keys(owner))}"
        case "missing" if path == ("state",):
            return "is missing; add it as enabled, disabled or retired"
        case "missing":
            return "is missing; add it"
        case "value_error":
            return str(detail["ctx"]["error"])
        case error_type if error_type in _EXPECTED_BY_ERROR_TYPE:
            return f"expected {_EXPECTED_BY_ERROR_TYPE[error_type]}, found {describe(detail['input'])}"
        case _:
            return detail["msg"]


def _inventory_keys(kind: type) -> list[str]:
    keys = [field.name for field in fields(kind)]
    if kind is Pipeline:  # Its `name` is the user's to write.
        return keys
    return [key for key in keys if key not in DERIVED_KEYS]
