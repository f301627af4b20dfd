"""Undoes what web pages and terminals do to a command: prompts, typographic marks and placeholders."""

import re

from hostctl.onboard.parsers.unknown import unknown

_PROMPT = re.compile(r"^[ \t]*(?:\([\w.-]+\) )?(?:\[?[\w.-]+@[\w.-]+[: ][^\n$#]*[$#]|[$%\u276f]) +", re.MULTILINE)
_SECOND_PROMPT = re.compile(r"(?<=\\\n)> ")
_NOTEBOOK = re.compile(r"^!(?=vllm |python|docker |llama-)", re.MULTILINE)
_INLINE_CODE = re.compile(r"\A\s*`([^`]+)`\s*\Z")
_PLACEHOLDER = re.compile(r"(?<![<\w])<[A-Za-z][\w./:-]*(?: [A-Za-z][\w./-]*){0,4}>")
_STRAIGHT = str.maketrans("\u201c\u201d\u201e\u2018\u2019\u201a\u00a0\u202f", "\"\"\"'''  ")
_DASH = re.compile("(?<!\\S)[\u2013\u2014\u2212]-?([A-Za-z][\\w-]*)")
_SHORT_FLAG = re.compile(r"[a-z]|ngld?|fa|ct[kv]|np|ub|sm|ts|ot|hf|md|mg|tp|pp|dev|it")
# Inside straight quotes a typographic mark is meant, as in "don\u2019t", unless it quotes a JSON key.
_KEPT = re.compile(r"""((?<!\S)#[^\n]*|\\.|"(?:[^"\\]|\\.)*"|'(?![{\[]\s*\u201c)[^']*')""", re.DOTALL)
_CURLY_JSON = re.compile("'([{\\[]\\s*\u201c[^']*)'")


def straightened(text: str) -> str:
    """The text with the quotes, dashes and spaces that were typed before a web page prettified them."""
    text = _CURLY_JSON.sub(lambda match: match[0].translate(_STRAIGHT), text.replace("\u200b", ""))
    parts = _KEPT.split(text)
    parts[::2] = [_DASH.sub(_hyphens, part.translate(_STRAIGHT)) for part in parts[::2]]
    return "".join(parts)


def as_typed(text: str) -> str:
    """A pasted command without its prompts, and with each <placeholder> as an unknown instead of a redirection."""
    text = _NOTEBOOK.sub("", _INLINE_CODE.sub(r"\1", text))
    if all(line.startswith(">") for line in text.strip().splitlines()):
        text = re.sub(r"(?m)^>+ ?", "", text.strip())
    text = _SECOND_PROMPT.sub("", _PROMPT.sub("", straightened(text)))
    parts = _KEPT.split(text)
    parts[::2] = [_PLACEHOLDER.sub(lambda match: f"'{unknown(match[0])}'", part) for part in parts[::2]]
    return "".join(parts)


def _hyphens(match: re.Match[str]) -> str:
    return ("-" if _SHORT_FLAG.fullmatch(match[1]) else "--") + match[1]
