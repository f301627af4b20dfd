"""Values that the source does not give, such as an unset variable.

An unknown travels inside the text that holds it, between two Unicode noncharacters. It so survives every join and
split, and is reported only if it reaches a service.
"""

import re

_OPEN, _CLOSE, _SPACE = "\ufdd0", "\ufdd1", "\ufdd2"
_MARKED = re.compile(f"{_OPEN}([^{_OPEN}{_CLOSE}]*){_CLOSE}")
_SPARE_FLAGS = re.compile(r"(^|_)(ARGS|OPTS|OPTIONS|FLAGS|PARAMS|EXTRA)(_|$)", re.IGNORECASE)


def unknown(source: str) -> str:
    return _OPEN + _SPACE.join(plain(source).split()) + _CLOSE


def unset(name: str) -> str:
    return unknown(f"${{{name}}}")


def is_known(*texts: str) -> bool:
    return not any(_OPEN in text for text in texts)


def unknowns(*texts: str) -> list[str]:
    """The source text of each unknown, once."""
    return list(dict.fromkeys(plain(source) for text in texts for source in _MARKED.findall(text)))


def plain(text: str) -> str:
    """The text with each unknown as the source wrote it."""
    return text.replace(_OPEN, "").replace(_CLOSE, "").replace(_SPACE, " ")


def is_only_a_name(text: str) -> bool:
    """Whether the text is an unset variable or a <placeholder>, and so gives nothing away."""
    return bool(re.fullmatch(rf"{_OPEN}(\$\{{\w+\}}|<[^{_CLOSE}]*>){_CLOSE}", text))


def is_spare_slot(word: str) -> bool:
    """Whether the word is an unset variable like $EXTRA_ARGS, which its author expects to be empty."""
    match = re.fullmatch(rf"{_OPEN}\$\{{(\w+)\}}{_CLOSE}", word)
    return bool(match and _SPARE_FLAGS.search(match[1]))


def unset_as_empty(text: str) -> str:
    return re.sub(rf"{_OPEN}\$\{{[A-Za-z_]\w*\}}{_CLOSE}", "", text)
