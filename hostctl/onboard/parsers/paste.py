"""Undoes what web pages and terminals do to a command: prompts, typographic marks and placeholders."""

import re
from collections.abc import Callable

from hostctl.engines.recognition import engine_hint
from hostctl.onboard.parsers.unknown import unknown

_PROMPT = re.compile(r"^[ \t]*(?:\([\w.-]+\) )?(?:\[?[\w.-]+@[\w.-]+[: ][^\n$#]*[$#]|[$%\u276f]) +", re.MULTILINE)
_SECOND_PROMPT = re.compile(r"(?<=\\\n)> ")
_NOTEBOOK = re.compile(rf"^!(?=python|docker |{engine_hint()})", re.MULTILINE)
_INLINE_CODE = re.compile(r"\A\s*`([^`]+)`\s*\Z")
_PLACEHOLDER = re.compile(r"(?<![<\w])<[A-Za-z][\w./:-]*(?: [A-Za-z][\w./-]*){0,4}>")
_STRAIGHT = str.maketrans("\u201c\u201d\u201e\u2018\u2019\u201a\u00a0\u202f", "\"\"\"'''  ")
_DASH = re.compile("(?<!\\S)[\u2013\u2014\u2212]-?([A-Za-z][\\w-]*)")
_SHORT_FLAG = re.compile(r"[a-z]|ngld?|fa|ct[kv]|np|ub|sm|ts|ot|hf|md|mg|tp|pp|dev|it")
# Inside straight quotes a typographic mark is meant, as in "don\u2019t", unless it quotes a JSON key.
_KEPT = re.compile(r"""((?<!\S)#[^\n]*|\\.|"(?:[^"\\]|\\.)*"|'(?![{\[]\s*\u201c)[^']*')""", re.DOTALL)
_CURLY_JSON = re.compile("'([{\\[]\\s*\u201c[^']*)'")


def straightened(text: str) -> str:
    """Return the text with the quotes, dashes and spaces that were typed before a web page prettified them."""
    text = _CURLY_JSON.sub(lambda match: match[0].translate(_STRAIGHT), text.replace("\u200b", ""))
    return _change_unquoted(text, lambda part: _DASH.sub(_with_hyphens, part.translate(_STRAIGHT)))


def as_typed(text: str) -> str:
    """Return a pasted command without its prompts. Each <placeholder> becomes an unknown, and not a redirection."""
    text = _NOTEBOOK.sub("", _INLINE_CODE.sub(r"\1", text))
    if all(line.startswith(">") for line in text.strip().splitlines()):
        text = re.sub(r"(?m)^>+ ?", "", text.strip())
    text = _SECOND_PROMPT.sub("", _PROMPT.sub("", straightened(text)))
    return _change_unquoted(text, lambda part: _PLACEHOLDER.sub(lambda match: f"'{unknown(match[0])}'", part))


def _change_unquoted(text: str, change: Callable[[str], str]) -> str:
    """Apply a change to all but the quoted strings, the escapes and the comments, which are every second part."""
    parts = _KEPT.split(text)
    parts[::2] = [change(part) for part in parts[::2]]
    return "".join(parts)


def _with_hyphens(match: re.Match[str]) -> str:
    name = match[1]
    return f"-{name}" if _SHORT_FLAG.fullmatch(name) else f"--{name}"
