"""Text as systemd must be given it, to pass it on unchanged. Shell quoting would be wrong here."""

import re
from collections.abc import Sequence

_BARE = re.compile(r"[A-Za-z0-9_@=:,./+-]+")
_ESCAPED = re.compile(r'[\\"\x00-\x1f\x7f]')
_NAMED = {"\\": "\\\\", '"': '\\"', "\n": "\\n", "\t": "\\t", "\r": "\\r"}


def word(text: str) -> str:
    """One word of a list in which specifiers are expanded, such as Environment= or RequiresMountsFor=."""
    if _BARE.fullmatch(text):
        return text
    escaped = _ESCAPED.sub(lambda match: _NAMED.get(match[0], f"\\x{ord(match[0]):02x}"), text)
    return f'"{escaped.replace("%", "%%")}"'


def command(argv: Sequence[str], variables: Sequence[str] = ()) -> str:
    """An Exec line, in which systemd expands only the words that are among `variables`, each to exactly one word."""
    program, *arguments = argv
    # A dollar means nothing in the program's path.
    return " ".join([word(program), *(argument(text, variables) for text in arguments)])


def argument(text: str, variables: Sequence[str] = ()) -> str:
    return text if text in variables else word(text.replace("$", "$$"))


def assignment(name: str, value: str) -> str:
    return word(f"{name}={value}")
