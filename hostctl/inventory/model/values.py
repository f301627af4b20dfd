"""The kinds of value that an inventory holds: how each is read, and how an editor's schema describes it.

pydantic is imported only when it asks, so that a cached fleet loads without it.
"""

import ipaddress
import math
import re
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field
from typing import Annotated, Any, ClassVar

from hostctl.agent.frozen import frozen
from hostctl.agent.redact import SURE_NAME

PREFIX = "hostctl_"
MIB = 2**20
BYTES_IN = {"kib": 2**10, "mib": MIB, "gib": 2**30, "tib": 2**40, "kb": 10**3, "mb": 10**6, "gb": 10**9, "tb": 10**12}
# A lone letter is binary, as it is for systemd, Docker and Podman.
BYTES_IN |= {"k": 2**10, "m": MIB, "g": 2**30, "t": 2**40}
SECONDS_IN = {
    **dict.fromkeys(("", "s", "sec", "secs", "second", "seconds"), 1),
    **dict.fromkeys(("m", "min", "mins", "minute", "minutes"), 60),
    **dict.fromkeys(("h", "hr", "hour", "hours"), 3600),
}
QUANTITY = re.compile(r"\s*(\d{1,15}(?:\.\d+)?)\s*([a-z]*)\s*")
CONTROL = re.compile(r"[\x00-\x1f\x7f]")


class Strict:
    """A class whose unknown keys are errors."""

    __pydantic_config__: ClassVar[dict[str, Any]] = {"extra": "forbid"}


@frozen
class Secret:
    """A value that is never printed. It is None where the inventory was read without its secrets."""

    value: str | None = field(default=None, repr=False)

    def reveal(self) -> str:
        assert self.value is not None, "the inventory was read without its secrets"
        return self.value


@frozen
class SeveralSecrets(Secret):
    """Secrets of which any will do. Its own value is that of the first."""

    each: tuple[Secret, ...] = ()


@frozen
class Location:
    file: str
    line: int | None = None

    def __str__(self) -> str:
        return f"{self.file}:{self.line}" if self.line else self.file


class AlreadyReported(ValueError):
    """The value refers to an entry that has errors of its own."""


def suggestion(word: str, known: Iterable[str]) -> str:
    """Return what to add to a message about a name that does not exist."""
    import difflib

    names = {name.lower(): name for name in known}
    if nearest := difflib.get_close_matches(word.lower(), names, n=1):
        return f"did you mean {names[nearest[0]]}?"
    if names:
        return f"choose from {', '.join(sorted(names.values()))}"
    return "none is defined"


@dataclass(frozen=True, eq=False)
class Parsed:
    """Marks a field as read by `parse`, which raises ValueError with what to write instead."""

    parse: Callable[[Any], Any]
    schema: Mapping[str, Any]

    def __get_pydantic_core_schema__(self, source: Any, handler: Any) -> Any:
        from pydantic_core import core_schema

        return core_schema.with_info_plain_validator_function(lambda value, info: self.read(value, info.context))

    def __get_pydantic_json_schema__(self, schema: Any, handler: Any) -> dict[str, Any]:
        return dict(self.schema)

    def read(self, value: Any, defined: Mapping[str, Mapping[str, Any]]) -> Any:
        return self.parse(value)


class Reference(Parsed):
    """Marks a field as the name of a runtime, model, GPU or engine, which it is replaced by."""

    def __init__(self, kind: str, parse: Callable[[Any], str] | None = None) -> None:
        super().__init__(parse or text, {"type": "string", "title": kind})

    def read(self, value: Any, defined: Mapping[str, Mapping[str, Any]]) -> Any:
        kind = self.schema["title"]
        name = self.parse(value)
        if name not in defined[kind]:
            raise ValueError(f"there is no {kind} named {name}; {suggestion(name, defined[kind])}")
        if defined[kind][name] is None:
            raise AlreadyReported
        return defined[kind][name]


def _not_a_key(value: Any) -> Any:
    raise ValueError("unknown key; remove it")


DERIVED = Parsed(_not_a_key, {"derived": True})


def describe(value: Any) -> str:
    """Say what kind of value this is in a user's words, or show it if it is a number."""
    kinds = {bool: "a yes/no value", dict: "a mapping", list: "a list", str: "text", type(None): "nothing"}
    return kinds.get(type(value), str(value))


def text(value: Any) -> str:
    if isinstance(value, dict | list) or value is None:
        raise ValueError(f"expected text, found {describe(value)}")
    if not isinstance(value, str):
        raise ValueError(f"YAML read this as {describe(value)}, not as text; put it in quotes")
    if "\0" in value:
        raise ValueError("holds a NUL character, which no program can receive; remove it")
    return value


def word(value: Any) -> str:
    """Accept text, or a number as it would be typed."""
    if isinstance(value, int | float) and not isinstance(value, bool):
        return str(value)
    return text(value)


def keyword(value: Any) -> str:
    return text(value).strip().lower()


def dimensions(value: Any) -> Any:
    """Turn each whole number that came as text, in quotes or from a template, into that number."""
    if isinstance(value, dict):
        return {key: dimensions(item) for key, item in value.items()}
    if isinstance(value, list):
        return [dimensions(item) for item in value]
    if isinstance(value, str) and value.strip().isdecimal():
        return int(value)
    return value


def line(value: Any) -> str:
    result = text(value)
    if CONTROL.search(result) or not result.strip():
        raise ValueError("expected one line of text")
    return result


def absolute_path(value: Any) -> str:
    path = line(value)
    if not path.startswith("/") or ".." in path.split("/"):
        raise ValueError(f"{path} is not a full path on the host; start it with / and leave out ~ and ..")
    return re.sub("/+", "/", path).rstrip("/") or "/"


def program_path(value: Any) -> str:
    path = absolute_path(value)
    if re.search(r"""["'\\$]""", path):
        raise ValueError("systemd runs no program with a quote, \\ or $ in its path; link to it from a plainer one")
    return path


def repository_path(value: Any) -> str:
    path = line(value).strip().removeprefix("./")
    if "*" in path or any(part in ("", "..") for part in path.split("/")):
        raise ValueError(f"{path} is not the name of one file; write it like model.gguf or Q4/model.gguf")
    return path


def size_mib(value: Any) -> int:
    match = QUANTITY.fullmatch(word(value).lower())
    if not match or match[2] not in BYTES_IN:
        raise ValueError(f"{value} is not a size; write it with its unit, like 32 GiB or 37.5 GB")
    return round(float(match[1]) * BYTES_IN[match[2]] / MIB)


def seconds(value: Any) -> float:
    match = QUANTITY.fullmatch(word(value).lower())
    if not match or match[2] not in SECONDS_IN:
        raise ValueError(f"{value} is not a duration; write seconds, or like 90s or 15 min")
    return float(match[1]) * SECONDS_IN[match[2]]


def positive_seconds(value: Any) -> float:
    result = seconds(value)
    if result < 1:
        raise ValueError("leaves no time at all; write a second or more, like 15 min")
    return result


def seconds_or_never(value: Any) -> float:
    """Read a duration, or `never` as infinity."""
    if isinstance(value, str) and keyword(value) == "never":
        return math.inf
    try:
        return positive_seconds(value)
    except ValueError:
        raise ValueError(f"expected a second or more, like 90s or 15 min, or never; found {value}") from None


def seconds_or_off(value: Any) -> float:
    """Read a duration, or `off` as infinity. YAML reads a bare off as false."""
    if value is False or (isinstance(value, str) and keyword(value) in ("off", "never")):
        return math.inf
    try:
        return positive_seconds(value)
    except ValueError:
        raise ValueError(f"expected a second or more, like 90s or 2 min, or off; found {value}") from None


def whole_number(low: int, high: int) -> Parsed:
    def parse(value: Any) -> int:
        if not re.fullmatch("[0-9]+", str(value)) or not low <= int(value) <= high:
            raise ValueError(f"expected a whole number from {low} to {high}, found {value!r}")
        return int(value)

    return Parsed(parse, {"type": ["integer", "string"], "minimum": low, "maximum": high})


def address(value: Any) -> str:
    given = line(value).strip("[]")
    if given.lower() == "localhost":
        return "127.0.0.1"
    try:
        return str(ipaddress.ip_address(given))
    except ValueError:
        raise ValueError(f"{given} is not an IP address; write one like 127.0.0.1 or 0.0.0.0, with no port") from None


def time_zone(value: Any) -> str:
    import zoneinfo  # Few inventories name a zone, and every command must start quickly.

    given = line(value)
    zones = {zone.lower(): zone for zone in ("UTC", *zoneinfo.available_timezones())}
    if given.lower() not in zones:
        raise ValueError(f"{given} is not a time zone; write one like Europe/Berlin")
    return zones[given.lower()]


def pci_address(value: Any) -> str:
    match = re.fullmatch(r"(?:([0-9a-f]{4,8}):)?([0-9a-f]{2}:[0-9a-f]{2}\.[0-7])", text(value).lower())
    if not match:
        raise ValueError(f'{value} is not a PCI address; write one like "0000:03:00.0"')
    domain = int(match[1] or "0", 16)
    return f"{domain:04x}:{match[2]}"


def one_of(*choices: str) -> Parsed:
    def parse(value: Any) -> str:
        if not isinstance(value, str):
            raise ValueError(f"expected one of {', '.join(choices)}, found {describe(value)}")
        if value.strip().lower() not in choices:
            raise ValueError(f"{value} is not a known value; {suggestion(value, choices)}")
        return value.strip().lower()

    return Parsed(parse, {"enum": list(choices)})


def matching(pattern: str, expected: str, *, lower: bool = False) -> Parsed:
    def parse(value: Any) -> str:
        result = text(value).lower() if lower else text(value)
        if not re.fullmatch(pattern, result):
            raise ValueError(f"expected {expected}, found {result!r}")
        return result

    return Parsed(parse, {"type": "string"})


def is_secret_text(value: Any) -> bool:
    is_text = isinstance(value, str | int) and not isinstance(value, bool)
    return is_text and bool(str(value).strip()) and "\0" not in str(value)


def secret(value: Any) -> Secret:
    if isinstance(value, Secret):
        return value
    if not is_secret_text(value):
        raise ValueError("a secret must be text, and not empty; put it in quotes")
    # `ansible-vault encrypt_string` keeps the line end of what was typed or piped into it.
    return Secret(str(value).rstrip("\r\n"))


def one_or_more_secrets(value: Any) -> Secret:
    if not isinstance(value, list):
        return secret(value)
    if not value:
        raise ValueError("lists no key; give it one, or write null to leave the service open")
    each = tuple(secret(item) for item in value)
    return each[0] if len(each) == 1 else SeveralSecrets(each[0].value, each)


def plain_variable(value: Any) -> str:
    name: str = VARIABLE.parse(value)
    if SURE_NAME.search(name):
        raise ValueError("looks like a secret, and any user can read a unit's env; move it to secret_env")
    return name


def directive_values(value: Any) -> tuple[str, ...]:
    """Return a directive's value, or one for each time it is repeated. Empty text resets it, as in systemd."""
    items = value if isinstance(value, list) else [value]
    values = tuple(_directive_value(item) for item in items)
    if any(CONTROL.search(item) or item.rstrip().endswith("\\") for item in values):
        raise ValueError("a directive is one line and does not end in \\; use a list to repeat it")
    return values


def _directive_value(item: Any) -> str:
    if isinstance(item, bool):
        return "yes" if item else "no"
    return word(item)


def secret_reference(value: Any) -> str | None:
    """Return NAME if this word of `args` is `{secret: NAME}`."""
    if isinstance(value, dict) and list(value) == ["secret"]:
        return str(value["secret"])
    return None


def secret_references(args: Any) -> list[str]:
    """Return the NAME of each `{secret: NAME}` in `args`."""
    if isinstance(args, dict):
        args = list(args.values())
    if not isinstance(args, list | tuple):
        return []
    names = []
    for item in args:
        if isinstance(item, list):
            names += secret_references(item)
        elif name := secret_reference(item):
            names.append(name)
    return names


def arguments(value: Any) -> dict[str, Any] | tuple[Any, ...]:
    if isinstance(value, list):
        return tuple(item if secret_reference(item) else word(item) for item in value)
    if not isinstance(value, dict):
        raise ValueError(f"expected a mapping of flags or a list of words, found {describe(value)}")
    for key, item in value.items():
        if not isinstance(key, str):
            raise ValueError(f"YAML read {key} as a flag; put quotes around a value that has a comma in it")
        if not re.fullmatch(r"-{0,2}[^\s=\0-][^\s=\0]*", key):
            raise ValueError(f"{key!r} is not a flag; write `flag: value`")
        if isinstance(item, list):
            for part in item:
                _check_flag_value(key, part)
        elif not isinstance(item, bool | None):
            _check_flag_value(key, item)
    return {key: item for key, item in value.items() if item is not None}


def _check_flag_value(key: str, value: Any) -> None:
    if isinstance(value, dict):  # It reaches the engine as JSON.
        return
    try:
        word(value)
    except ValueError as error:
        raise ValueError(f"{key}: {error}") from None


STRING = {"type": "string"}
SCALAR = {"type": ["string", "number"]}
SECRET_REFERENCE = {"type": "object", "properties": {"secret": STRING}, "required": ["secret"]}
VARIABLE = matching(r"[A-Za-z_][A-Za-z0-9_]*", "a variable name of letters, digits and _")

Text = Annotated[str, Parsed(text, STRING)]
Line = Annotated[str, Parsed(line, STRING)]
Word = Annotated[str, Parsed(word, SCALAR)]
HostPath = Annotated[str, Parsed(absolute_path, STRING)]
SizeMib = Annotated[int, Parsed(size_mib, {**STRING, "examples": ["32 GiB", "37.5 GB"]})]
Seconds = Annotated[float, Parsed(seconds, {**SCALAR, "examples": [60, "90s", "15 min"]})]
PositiveSeconds = Annotated[float, Parsed(positive_seconds, {**SCALAR, "examples": ["90s", "15 min"]})]
SecondsOrNever = Annotated[float, Parsed(seconds_or_never, {**SCALAR, "examples": ["15 min", "never"]})]
SecondsOrOff = Annotated[
    float, Parsed(seconds_or_off, {"type": ["string", "number", "boolean"], "examples": ["2 min", "off"]})
]
SecretText = Annotated[Secret, Parsed(secret, STRING)]
ApiKeys = Annotated[Secret, Parsed(one_or_more_secrets, {"type": ["string", "array"], "items": STRING})]
Environment = dict[Annotated[str, Parsed(plain_variable, STRING)], Word]
Arguments = Annotated[
    dict[str, Any] | tuple[Any, ...],
    Parsed(arguments, {"type": ["object", "array"], "items": {"anyOf": [SCALAR, SECRET_REFERENCE]}}),
]
