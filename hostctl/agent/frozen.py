"""`@frozen` makes what `@dataclass(frozen=True)` does, and is much quicker to import.

A dataclass compiles its own methods as it is defined, which takes about a millisecond. hostctl has hundreds, and starts
anew for each command, call, guard and proof. So here the standard library only collects the fields, and all classes
share one set of methods. `fields`, `replace` and `asdict` work as usual, but only pydantic runs `__post_init__`.
"""

from collections.abc import Callable
from dataclasses import MISSING, FrozenInstanceError, dataclass, field, fields
from functools import partial
from typing import TYPE_CHECKING, Any, TypeVar, overload

_Class = TypeVar("_Class", bound=type)

if TYPE_CHECKING:
    from typing import dataclass_transform
else:

    def dataclass_transform(**options):
        """Only type checkers need the real one, which Python 3.10 lacks."""
        return lambda function: function


@overload
def frozen(cls: _Class, /) -> _Class: ...


@overload
def frozen(*, kw_only: bool) -> Callable[[_Class], _Class]: ...


@dataclass_transform(frozen_default=True, field_specifiers=(field,))
def frozen(cls: Any = None, /, *, kw_only: bool = False) -> Any:
    if cls is None:
        return partial(frozen, kw_only=kw_only)
    # Without a docstring, dataclass would spend time on making one.
    cls.__doc__ = cls.__doc__ or cls.__name__
    dataclass(init=False, repr=False, eq=False, kw_only=kw_only)(cls)
    cls.__init__ = _initialise
    cls.__repr__ = _represent
    cls.__eq__ = _is_equal
    cls.__hash__ = _hash
    cls.__setattr__ = _refuse_change
    cls.__delattr__ = _refuse_change
    return cls


def _initialise(self: Any, /, *values: Any, **named: Any) -> None:
    name = type(self).__name__
    if len(values) > len(self.__match_args__):
        raise TypeError(f"{name} takes {len(self.__match_args__)} positional arguments, not {len(values)}")
    positional = dict(zip(self.__match_args__, values, strict=False))
    for each in self.__dataclass_fields__.values():
        if each.name in positional:
            value = positional[each.name]
        elif each.name in named:
            value = named.pop(each.name)
        elif each.default is not MISSING:
            value = each.default
        elif each.default_factory is not MISSING:
            value = each.default_factory()
        else:
            raise TypeError(f"{name} lacks its {each.name}")
        self.__dict__[each.name] = value
    if named:
        raise TypeError(f"{name} got an unknown or repeated argument: {', '.join(named)}")


def _represent(self: Any) -> str:
    shown = [f"{each.name}={getattr(self, each.name)!r}" for each in fields(self) if each.repr]
    return f"{type(self).__qualname__}({', '.join(shown)})"


def _compared(self: Any) -> tuple[Any, ...]:
    return tuple(getattr(self, each.name) for each in self.__dataclass_fields__.values() if each.compare)


def _is_equal(self: Any, other: Any) -> Any:
    if type(other) is not type(self):
        return NotImplemented
    return _compared(self) == _compared(other)


def _hash(self: Any) -> int:
    return hash(_compared(self))


def _refuse_change(self: Any, name: str, *value: Any) -> None:
    raise FrozenInstanceError(f"cannot change {name} of a {type(self).__name__}")
