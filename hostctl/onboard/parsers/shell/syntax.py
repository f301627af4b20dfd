"""Shell text to a syntax tree, by the parser of shfmt (mvdan.cc/sh)."""

import json
import re
import subprocess
from collections.abc import Iterator
from functools import cache, lru_cache
from importlib.metadata import files
from typing import Any

from hostctl.errors import HostctlError, InvalidInput

Node = dict[str, Any]
_PATIENCE_S = 20
_MOST_WORDS = 30_000


class BadSyntax(InvalidInput):
    pass


@lru_cache(maxsize=32)
def parse(text: str) -> Node:
    tree = _parse(text)
    # shfmt lets a comment that ends in a backslash continue its command. No shell does.
    ends = [comment["Hash"]["Offset"] for comment in _comments(tree) if comment.get("Text", "").endswith("\\\n")]
    if not ends:
        return tree
    source = bytearray(text.encode())
    for start in ends:
        end = source.index(b"\n", start)
        source[start:end] = source[start:end].replace(b"\\", b" ")
    return _parse(source.decode())


def literal(node: Node | None) -> str:
    return str(node.get("Value", "")) if node else ""


def source_of(node: Node, text: str) -> str:
    return text.encode()[node["Pos"]["Offset"] : node["End"]["Offset"]].decode(errors="replace")


def _parse(text: str) -> Node:
    code = re.sub(r"(?m)^[ \t]*+#.*", "", text)
    if len(re.findall(r"[^\s;|&$()]+", code)) > _MOST_WORDS:
        raise InvalidInput(f"the script has more than {_MOST_WORDS:,} words; paste just the engine's command")
    command = [_shfmt(), "--to-json", "--language-dialect=bash"]
    try:
        done = subprocess.run(command, input=text, capture_output=True, encoding="utf-8", timeout=_PATIENCE_S)
    except subprocess.TimeoutExpired:
        raise InvalidInput("the script is too involved to read; paste just the engine's command") from None
    if done.returncode:
        line, _, reason = done.stderr.partition("\n")[0].partition(":")
        raise BadSyntax(f"line {line} is not valid shell: {reason.partition(': ')[2]}")
    tree: Node = json.loads(done.stdout)
    return tree


def _comments(node: object) -> Iterator[Node]:
    if isinstance(node, dict) and "Hash" in node:
        yield node
    elif isinstance(node, dict | list):
        for child in node.values() if isinstance(node, dict) else node:
            yield from _comments(child)


@cache
def _shfmt() -> str:
    """The copy installed with hostctl, which pipx and uv do not put on PATH."""
    for file in files("shfmt-py") or ():
        if file.name == "shfmt":
            return str(file.locate())
    raise HostctlError("the shell parser is missing from this installation; install hostctl again")
