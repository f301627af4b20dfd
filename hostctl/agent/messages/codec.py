"""Typed messages to JSON values and back.

A message is a dataclass or a NamedTuple. Its fields may hold other messages, enums, literals, strings, numbers,
booleans, tuples, lists, dicts with string keys, and unions of those. A host has no pydantic, which is why this exists.
"""

import dataclasses
import enum
import types
import typing
from collections.abc import Callable
from functools import cache
from typing import Any, Literal, TypeVar

Message = TypeVar("Message")
Json = dict[str, Any]
"""An object of JSON that is not ours to define, such as a server's reply, or that is printed for users."""
_Decoder = Callable[[Any], Any]


class StrEnum(str, enum.Enum):
    """An enum whose members print as their values, like the one that Python 3.11 has."""

    def __str__(self) -> str:
        return str(self.value)


class Malformed(ValueError):
    """A JSON value does not have the shape of the message that it should be."""


def encode(value: Any) -> Any:
    """Return the JSON value of a message."""
    if isinstance(value, enum.Enum):
        return value.value
    if value is None or isinstance(value, str | int | float):
        return value
    if isinstance(value, dict):
        return {key: encode(item) for key, item in value.items()}
    kind: Any = type(value)
    if _is_message(kind):
        return {name: encode(getattr(value, name)) for name in _field_types(kind)}
    if isinstance(value, list | tuple):
        return [encode(item) for item in value]
    raise TypeError(f"a message cannot hold a {kind.__name__}")


def decode(kind: type[Message], value: Any) -> Message:
    """Return the message that a JSON value stands for, or raise Malformed.

    A key that the class lacks is ignored, and a missing key takes the field's default. So adding a field with a default
    needs no new version of a stored format.
    """
    message: Message = _decoder(typing.cast(Any, kind))(value)
    return message


def _is_message(kind: Any) -> bool:
    return dataclasses.is_dataclass(kind) or hasattr(kind, "_fields")


@cache
def _field_types(kind: Any) -> dict[str, Any]:
    if dataclasses.is_dataclass(kind):
        return {field.name: field.type for field in dataclasses.fields(kind)}
    return dict(kind.__annotations__)


@cache
def _decoder(kind: Any) -> _Decoder:
    origin, arguments = typing.get_origin(kind), typing.get_args(kind)
    if kind is Any:
        return lambda value: value
    if origin in (types.UnionType, typing.Union):
        return _union_decoder(arguments)
    if origin is Literal:
        return lambda value: _choose(arguments, value)
    if origin is dict:
        decode_item = _decoder(arguments[1])
        return lambda value: {key: decode_item(item) for key, item in _expect(dict, value).items()}
    if origin is list or (origin is tuple and arguments[-1] is Ellipsis):
        decode_item = _decoder(arguments[0])
        return lambda value: origin(decode_item(item) for item in _expect(list, value))
    if origin is tuple:
        return _fixed_tuple_decoder(arguments)
    if _is_message(kind):
        return _message_decoder(kind)
    if issubclass(kind, enum.Enum):
        members = tuple(kind)
        return lambda value: _choose(members, value)
    return lambda value: _expect(kind, value)


def _message_decoder(kind: Any) -> _Decoder:
    field_types = _field_types(kind)
    # Each is made when its field is first met, since a message may hold others of its own kind.
    decoders: dict[str, _Decoder] = {}

    def decode_message(value: Any) -> Any:
        fields = {}
        for name, item in _expect(dict, value).items():
            if name not in field_types:
                continue
            if name not in decoders:
                decoders[name] = _decoder(field_types[name])
            try:
                fields[name] = decoders[name](item)
            except Malformed as error:
                raise Malformed(f"{name}: {error}") from None
        try:
            return kind(**fields)
        except TypeError as error:
            raise Malformed(str(error)) from None

    return decode_message


def _union_decoder(choices: tuple[Any, ...]) -> _Decoder:
    """The first choice that fits wins, so the messages of a union need a Literal field that tells them apart."""
    decoders = [_decoder(choice) for choice in choices if choice is not types.NoneType]
    is_optional = types.NoneType in choices

    def decode_union(value: Any) -> Any:
        if value is None and is_optional:
            return None
        complaints = []
        for decode_choice in decoders:
            try:
                return decode_choice(value)
            except Malformed as error:
                complaints.append(str(error))
        raise Malformed(", or ".join(complaints))

    return decode_union


def _fixed_tuple_decoder(item_types: tuple[Any, ...]) -> _Decoder:
    def decode_tuple(value: Any) -> tuple[Any, ...]:
        if len(_expect(list, value)) != len(item_types):
            raise Malformed(f"expected {len(item_types)} items, not {len(value)}")
        return tuple(_decoder(kind)(item) for kind, item in zip(item_types, value, strict=True))

    return decode_tuple


def _choose(choices: tuple[Any, ...], value: Any) -> Any:
    if value not in choices:
        raise Malformed(f"expected one of {', '.join(map(str, choices))}")
    return choices[choices.index(value)]


def _expect(kind: type, value: Any) -> Any:
    """The complaint names the value's type and never the value, which may be a secret."""
    if type(value) is not kind and not (kind is float and type(value) is int):
        raise Malformed(f"expected {kind.__name__}, not {type(value).__name__}")
    return value
