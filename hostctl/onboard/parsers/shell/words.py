"""The shell's word expansions: tildes, parameters, substitutions, splitting and quote removal."""

import codecs
import fnmatch
import glob
import operator
import re
from collections.abc import Callable, Iterator
from dataclasses import dataclass

from hostctl.errors import InvalidInput
from hostctl.onboard.parsers.imported import MAX_BYTES
from hostctl.onboard.parsers.shell.scope import Scope
from hostctl.onboard.parsers.shell.syntax import Node, literal, source_of
from hostctl.onboard.parsers.unknown import is_known, unknown, unset

_ARITHMETIC = {"+": operator.add, "-": operator.sub, "*": operator.mul, "/": operator.floordiv, "%": operator.mod}
_CASES: dict[str, Callable[[str], str]] = {"^^": str.upper, ",,": str.lower}
_LONGEST_TRIMMED = 4096


@dataclass(frozen=True)
class _Piece:
    text: str
    quoted: bool = False
    splits: bool = False
    starts_word: bool = False  # an element of "$@" after the first


@dataclass(frozen=True)
class Words:
    scope: Scope
    script: str
    substitute: Callable[[Node], str | None]

    def fields(self, words: list[Node]) -> list[str]:
        """The arguments that these words become."""
        fields: list[str] = []
        for word in words:
            is_open = False
            for piece in self._pieces(word):
                chunks = re.split(r"[ \t\n]+", piece.text) if piece.splits else [piece.text]
                for at, chunk in enumerate(chunks):
                    is_open = is_open and not at and not piece.starts_word
                    if is_open:
                        fields[-1] += chunk
                    elif chunk or piece.quoted:
                        fields.append(chunk)
                        is_open = True
            _bounded(len(fields) * 100)
        return fields

    def text(self, word: Node | None) -> str:
        """The word where nothing splits, as in an assignment."""
        return "".join(" " * piece.starts_word + piece.text for piece in self._pieces(word))

    def pattern(self, word: Node | None) -> str:
        return "".join(glob.escape(piece.text) if piece.quoted else piece.text for piece in self._pieces(word))

    def number(self, node: Node) -> int | None:
        if node["Type"] == "ParenArithm":
            return self.number(node["X"])
        if node["Type"] == "BinaryArithm" and node["Op"] in _ARITHMETIC:
            left, right = self.number(node["X"]), self.number(node["Y"])
            if left is None or right is None or (node["Op"] in "/%" and (left < 0 or right <= 0)):
                return None
            return int(_ARITHMETIC[node["Op"]](left, right))
        text = self.text(node) if node["Type"] == "Word" else ""
        text = (self.scope.get(text) or ("",))[0] if text.isidentifier() else text
        return int(text) if re.fullmatch(r"0|-?[1-9]\d{0,17}", text) else None

    def _pieces(self, word: Node | None, quoted: bool = False) -> list[_Piece]:
        parts = word.get("Parts", []) if word else []
        pieces = [piece for at, part in enumerate(parts) for piece in self._part(part, quoted, first=not at)]
        _bounded(sum(len(piece.text) + 1 for piece in pieces))
        return pieces

    def _part(self, part: Node, quoted: bool, first: bool) -> Iterator[_Piece]:
        kind, value = part["Type"], literal(part)
        if kind == "Lit" and quoted:
            yield _Piece(re.sub(r'\\([$`"\\])', r"\1", value), quoted=True)
        elif kind == "Lit":
            yield from self._bare(value, first)
        elif kind == "SglQuoted":
            yield _Piece(_c_escapes(value) if part.get("Dollar") else value, quoted=True)
        elif kind == "DblQuoted":
            yield from self._pieces(part, quoted=True) if part.get("Parts") else [_Piece("", quoted=True)]
        elif kind == "ParamExp":
            yield from self._parameter(part, quoted)
        else:
            result = self.substitute(part) if kind == "CmdSubst" else None
            if kind == "ArithmExp" and (number := self.number(part["X"])) is not None:
                result = str(number)
            yield _Piece(self._unknown(part) if result is None else result, quoted, splits=not quoted)

    def _bare(self, value: str, first: bool) -> Iterator[_Piece]:
        if first and re.match(r"~(/|$)", value):
            yield _Piece((self.scope.get("HOME") or (unset("HOME"),))[0], quoted=True)
            value = value[1:]
        for at, chunk in enumerate(re.split(r"\\(.)", value, flags=re.DOTALL)):
            yield _Piece(chunk, quoted=bool(at % 2))

    def _parameter(self, part: Node, quoted: bool) -> Iterator[_Piece]:
        name = literal(part.get("Param"))
        index = self.text(part.get("Index")) if "Index" in part else name if name in ("@", "*") else "0"
        values = self._elements(name, index)
        action = part.get("Exp", {}).get("Op", "")
        if action.lstrip(":") in ("-", "=", "+"):
            is_set = bool(values) and (not action.startswith(":") or any(values or ()))
            if values and not is_known(*values) and action.endswith("+"):
                values = (self._unknown(part),)
            elif is_set == action.endswith("+"):
                yield from self._alternative(name, part["Exp"], quoted)
                return
            elif not is_set:
                values = ("",)
        elif (changed := self._changed(part, values, whole=index in ("@", "*"))) is not None:
            values = changed
        elif values is None:
            values = (unset(name),)
        values = (" ".join(values or ()),) if index == "*" else values
        for at, value in enumerate(values or ()):
            yield _Piece(value, quoted, splits=not quoted, starts_word=bool(at))

    def _elements(self, name: str, index: str) -> tuple[str, ...] | None:
        values = self.scope.get(name)
        if index in ("@", "*"):
            return () if values is None and name in self.scope.values else values
        return (values[int(index) : int(index) + 1] or None) if values and index.isdecimal() else None

    def _alternative(self, name: str, expansion: Node, quoted: bool) -> Iterator[_Piece]:
        if expansion["Op"].endswith("="):
            self.scope.set(name, self.text(expansion.get("Word")))
        yield _Piece("", quoted)
        for piece in self._pieces(expansion.get("Word"), quoted):
            yield _Piece(piece.text, piece.quoted, not piece.quoted, piece.starts_word)

    def _changed(self, part: Node, values: tuple[str, ...] | None, whole: bool) -> tuple[str, ...] | None:
        """The values after ${#x}, ${x%y}, ${x/y/z} and their like. None if the expansion asks for no change."""
        action = part.get("Exp", {}).get("Op", "")
        if action.endswith("?") or not (action or part.keys() & {"Length", "Excl", "Repl", "Slice"}):
            return None
        if values is None or not is_known(*values) or part.keys() & {"Excl", "Slice"}:
            return (self._unknown(part),)
        if "Length" in part:
            return (str(len(values) if whole else len(values[0])),)
        if action in _CASES:
            return tuple(_CASES[action](value) for value in values)
        if action in ("#", "##", "%", "%%") and max(map(len, values), default=0) < _LONGEST_TRIMMED:
            return tuple(_trim(value, action, self.pattern(part["Exp"].get("Word"))) for value in values)
        if "Repl" in part and re.fullmatch(r"[^*?\[#%]+", old := self.text(part["Repl"].get("Orig"))):
            new = self.text(part["Repl"].get("With"))
            _bounded(sum(value.count(old) for value in values) * len(new))
            return tuple(value.replace(old, new, -1 if part["Repl"].get("All") else 1) for value in values)
        return (self._unknown(part),)

    def _unknown(self, part: Node) -> str:
        return unknown(source_of(part, self.script))


def _trim(value: str, action: str, pattern: str) -> str:
    lengths = range(len(value), -1, -1) if len(action) == 2 else range(len(value) + 1)
    for length in lengths:
        cut = length if "#" in action else len(value) - length
        removed, kept = (value[:cut], value[cut:]) if "#" in action else (value[cut:], value[:cut])
        if fnmatch.fnmatchcase(removed, pattern):
            return kept
    return value


def _c_escapes(value: str) -> str:
    escape = r"""\\([abfnrtv\\'"]|x[0-9a-fA-F]{2}|u[0-9a-cA-Ce-fE-F][0-9a-fA-F]{3}|[0-3]?[0-7]{1,2})"""
    return re.sub(escape, lambda match: codecs.decode(match[0], "unicode_escape"), value)


def _bounded(size: int) -> None:
    if size > MAX_BYTES:
        raise InvalidInput("the script's variables expand past 1 MB; paste just the engine's command")
