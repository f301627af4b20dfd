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
"""A node of the tree, as `shfmt --to-json` prints it."""
_TIMEOUT_S = 20
_MAX_WORDS = 30_000


class BadSyntax(InvalidInput):
    """The text is not valid shell."""


@lru_cache(maxsize=32)
def parse(text: str) -> Node:
    """Return the tree of a script, or raise BadSyntax."""
    tree = _run_shfmt(text)
    # shfmt lets a comment that ends in a backslash continue its command. No shell does.
    starts = [comment["Hash"]["Offset"] for comment in _comments(tree) if comment.get("Text", "").endswith("\\\n")]
    if not starts:
        return tree
    source = bytearray(text.encode())
    for start in starts:
        end = source.index(b"\n", start)
        source[start:end] = source[start:end].replace(b"\\", b" ")
    return _run_shfmt(source.decode())


def literal(node: Node | None) -> str:
    return str(node.get("Value", "")) if node else ""


def source_text(node: Node, script: str) -> str:
    """Return the part of the script that a node was parsed from."""
    return script.encode()[node["Pos"]["Offset"] : node["End"]["Offset"]].decode(errors="replace")


def _run_shfmt(text: str) -> Node:
    code = re.sub(r"(?m)^[ \t]*+#.*", "", text)
    if len(re.findall(r"[^\s;|&$()]+", code)) > _MAX_WORDS:
        raise InvalidInput(f"the script has more than {_MAX_WORDS:,} words; paste just the engine's command")
    command = [_find_shfmt(), "--to-json", "--language-dialect=bash"]
    try:
        done = subprocess.run(command, input=text, capture_output=True, encoding="utf-8", timeout=_TIMEOUT_S)
    except subprocess.TimeoutExpired:
        raise InvalidInput("the script is too involved to read; paste just the engine's command") from None
    if done.returncode:
        line, _, reason = done.stderr.partition("\n")[0].partition(":")
        raise BadSyntax(f"line {line} is not valid shell: {reason.partition(': ')[2]}")
    tree: Node = json.loads(done.stdout)
    return tree


def _comments(node: object) -> Iterator[Node]:
    if isinstance(node, list):
        for child in node:
            yield from _comments(child)
    elif isinstance(node, dict) and "Hash" in node:
        yield node
    elif isinstance(node, dict):
        yield from _comments(list(node.values()))


@cache
def _find_shfmt() -> str:
    """Return the copy that was installed with hostctl, which pipx and uv do not put on PATH."""
    for file in files("shfmt-py") or ():
        if file.name == "shfmt":
            return str(file.locate())
    raise HostctlError("the shell parser is missing from this installation; install hostctl again")
