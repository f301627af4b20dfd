"""Values that the source does not give, such as an unset variable.

An unknown travels inside the text that holds it, between two Unicode noncharacters. That way it survives every join
and split, and is reported only if it reaches a service.
"""

import re
from typing import Any

_OPEN = "\ufdd0"
_CLOSE = "\ufdd1"
_SPACE = "\ufdd2"
_MARKED = re.compile(f"{_OPEN}([^{_OPEN}{_CLOSE}]*){_CLOSE}")
_SPARE_FLAGS = re.compile(r"(^|_)(ARGS|OPTS|OPTIONS|FLAGS|PARAMS|EXTRA)(_|$)", re.IGNORECASE)


def unknown(source: str) -> str:
    """Return the value that stands for this piece of the source, such as `$(nproc)`."""
    return _OPEN + _SPACE.join(plain(source).split()) + _CLOSE


def unset(name: str) -> str:
    """Return the value that stands for a variable which is not set."""
    return unknown(f"${{{name}}}")


def is_known(*texts: str) -> bool:
    return not any(_OPEN in text for text in texts)


def unknowns(*texts: str) -> list[str]:
    """Return the source text of each unknown, once."""
    return list(dict.fromkeys(plain(source) for text in texts for source in _MARKED.findall(text)))


def plain(text: str) -> str:
    """Return the text with each unknown as the source wrote it."""
    return text.replace(_OPEN, "").replace(_CLOSE, "").replace(_SPACE, " ")


def plain_values(value: Any) -> Any:
    """Return an entry, or any part of one, with `plain` applied to each key and text in it."""
    if isinstance(value, dict):
        return {plain_values(key): plain_values(item) for key, item in value.items()}
    if isinstance(value, list):
        return [plain_values(item) for item in value]
    if isinstance(value, str):
        return plain(value)
    return value


def is_only_a_name(text: str) -> bool:
    """Whether the text is an unset variable or a <placeholder>, and so gives nothing away."""
    return bool(re.fullmatch(rf"{_OPEN}(\$\{{\w+\}}|<[^{_CLOSE}]*>){_CLOSE}", text))


def is_spare_slot(word: str) -> bool:
    """Whether the word is an unset variable like $EXTRA_ARGS, which its author expects to be empty."""
    match = re.fullmatch(rf"{_OPEN}\$\{{(\w+)\}}{_CLOSE}", word)
    return bool(match and _SPARE_FLAGS.search(match[1]))


def unset_as_empty(text: str) -> str:
    return re.sub(rf"{_OPEN}\$\{{[A-Za-z_]\w*\}}{_CLOSE}", "", text)
