"""The shell's word expansions: tildes, parameters, substitutions, splitting and quote removal."""

import codecs
import fnmatch
import glob
import operator
import re
from collections.abc import Callable, Iterator
from dataclasses import replace

from hostctl.agent.frozen import frozen
from hostctl.errors import InvalidInput
from hostctl.onboard.parsers.imported import MAX_BYTES
from hostctl.onboard.parsers.shell.scope import Scope
from hostctl.onboard.parsers.shell.syntax import Node, literal, source_text
from hostctl.onboard.parsers.unknown import is_known, unknown, unset

_ARITHMETIC = {"+": operator.add, "-": operator.sub, "*": operator.mul, "/": operator.floordiv, "%": operator.mod}
_CASE_CHANGES: dict[str, Callable[[str], str]] = {"^^": str.upper, ",,": str.lower}
_C_ESCAPE = re.compile(r"""\\([abfnrtv\\'"]|x[0-9a-fA-F]{2}|u[0-9a-cA-Ce-fE-F][0-9a-fA-F]{3}|[0-3]?[0-7]{1,2})""")
_EVERY_ELEMENT = ("@", "*")
_LONGEST_TRIMMED = 4096
_BYTES_PER_FIELD = 100  # What an argument counts for against the limit on size.


@frozen
class _Piece:
    """A stretch of a word, once it is expanded."""

    text: str
    quoted: bool = False
    splits: bool = False
    """Whether white space in it separates arguments."""
    starts_word: bool = False
    """It is an element of "$@" or of an array, other than the first."""


@frozen
class Expander:
    scope: Scope
    script: str
    substitute: Callable[[Node], str | None]
    """Returns the output of a `$(...)`, or None if it is unknown."""

    def fields(self, words: list[Node]) -> list[str]:
        """Return the arguments that these words become."""
        fields: list[str] = []
        for word in words:
            fields += _split_into_fields(self._pieces(word))
            _require_size(len(fields) * _BYTES_PER_FIELD)
        return fields

    def text(self, word: Node | None) -> str:
        """Return a word's value where nothing splits, as in an assignment."""
        return "".join(f" {piece.text}" if piece.starts_word else piece.text for piece in self._pieces(word))

    def pattern(self, word: Node | None) -> str:
        """Return a word as a glob, in which what was quoted matches only itself."""
        return "".join(glob.escape(piece.text) if piece.quoted else piece.text for piece in self._pieces(word))

    def _number(self, node: Node) -> int | None:
        if node["Type"] == "ParenArithm":
            return self._number(node["X"])
        if node["Type"] == "BinaryArithm" and node["Op"] in _ARITHMETIC:
            left, right = self._number(node["X"]), self._number(node["Y"])
            if left is None or right is None:
                return None
            # Python rounds a negative quotient another way than the shell does.
            if node["Op"] in ("/", "%") and (left < 0 or right <= 0):
                return None
            return int(_ARITHMETIC[node["Op"]](left, right))
        if node["Type"] != "Word":
            return None
        text = self.text(node)
        if text.isidentifier():
            text = self.scope.get_text(text)
        return int(text) if re.fullmatch(r"0|-?[1-9]\d{0,17}", text) else None

    def _pieces(self, word: Node | None, quoted: bool = False) -> list[_Piece]:
        parts = word.get("Parts", []) if word else []
        pieces: list[_Piece] = []
        for position, part in enumerate(parts):
            pieces += self._expand_part(part, quoted, is_first=position == 0)
        _require_size(sum(len(piece.text) + 1 for piece in pieces))
        return pieces

    def _expand_part(self, part: Node, quoted: bool, is_first: bool) -> Iterator[_Piece]:
        match part["Type"]:
            case "Lit" if quoted:
                yield _Piece(re.sub(r'\\([$`"\\])', r"\1", literal(part)), quoted=True)
            case "Lit":
                yield from self._expand_unquoted(literal(part), is_first)
            case "SglQuoted":
                yield _Piece(_decode_c_escapes(literal(part)) if part.get("Dollar") else literal(part), quoted=True)
            case "DblQuoted" if part.get("Parts"):
                yield from self._pieces(part, quoted=True)
            case "DblQuoted":
                yield _Piece("", quoted=True)
            case "ParamExp":
                yield from self._expand_parameter(part, quoted)
            case _:
                yield _Piece(self._compute(part), quoted, splits=not quoted)

    def _compute(self, part: Node) -> str:
        """Return the value of a `$(...)` or a `$((...))`. Any other part is unknown."""
        value: str | int | None = None
        if part["Type"] == "CmdSubst":
            value = self.substitute(part)
        elif part["Type"] == "ArithmExp":
            value = self._number(part["X"])
        return self._unknown(part) if value is None else str(value)

    def _expand_unquoted(self, text: str, is_first: bool) -> Iterator[_Piece]:
        if is_first and re.match(r"~(/|$)", text):
            yield _Piece(self.scope.get_text("HOME", unset("HOME")), quoted=True)
            text = text[1:]
        # Every second chunk is a character that a backslash quotes.
        for position, chunk in enumerate(re.split(r"\\(.)", text, flags=re.DOTALL)):
            yield _Piece(chunk, quoted=position % 2 == 1)

    def _expand_parameter(self, part: Node, quoted: bool) -> Iterator[_Piece]:
        name = literal(part.get("Param"))
        index = self._index(part, name)
        values = self._elements(name, index)
        operation = part.get("Exp", {}).get("Op", "")
        if operation.lstrip(":") in ("-", "=", "+"):
            values = self._own_values(part, operation, values)
            if values is None:
                yield from self._expand_alternative(name, part["Exp"], quoted)
                return
        elif _is_transformed(part, operation):
            values = self._transform(part, operation, values, index)
        elif values is None:
            values = (unset(name),)
        if index == "*":
            values = (" ".join(values),)
        for position, value in enumerate(values):
            yield _Piece(value, quoted, splits=not quoted, starts_word=position > 0)

    def _index(self, part: Node, name: str) -> str:
        if "Index" in part:
            return self.text(part["Index"])
        return name if name in _EVERY_ELEMENT else "0"

    def _elements(self, name: str, index: str) -> tuple[str, ...] | None:
        values = self.scope.get(name)
        if index in _EVERY_ELEMENT:
            is_empty_array = values is None and name in self.scope.values
            return () if is_empty_array else values
        if values and index.isdecimal() and int(index) < len(values):
            return (values[int(index)],)
        return None

    def _own_values(self, part: Node, operation: str, values: tuple[str, ...] | None) -> tuple[str, ...] | None:
        """Return the values of ${x:-y}, ${x:=y} or ${x:+y}, or None if it stands for its `y`."""
        values = values or ()
        is_set = any(values) if operation.startswith(":") else bool(values)
        if not operation.endswith("+"):
            return values if is_set else None
        if not is_known(*values):
            return (self._unknown(part),)
        return None if is_set else ("",)

    def _expand_alternative(self, name: str, expansion: Node, quoted: bool) -> Iterator[_Piece]:
        if expansion["Op"].endswith("="):
            self.scope.set(name, self.text(expansion.get("Word")))
        yield _Piece("", quoted)
        for piece in self._pieces(expansion.get("Word"), quoted):
            yield replace(piece, splits=not piece.quoted)

    def _transform(self, part: Node, operation: str, values: tuple[str, ...] | None, index: str) -> tuple[str, ...]:
        """Return the values of ${#x}, ${x%y}, ${x/y/z} and their like."""
        if values is None or not is_known(*values) or part.keys() & {"Excl", "Slice"}:
            return (self._unknown(part),)
        if "Length" in part:
            length = len(values) if index in _EVERY_ELEMENT else len(values[0])
            return (str(length),)
        if operation in _CASE_CHANGES:
            return tuple(_CASE_CHANGES[operation](value) for value in values)
        if operation in ("#", "##", "%", "%%") and all(len(value) < _LONGEST_TRIMMED for value in values):
            return tuple(_trim(value, operation, self.pattern(part["Exp"].get("Word"))) for value in values)
        if "Repl" in part:
            return self._replace(part, values)
        return (self._unknown(part),)

    def _replace(self, part: Node, values: tuple[str, ...]) -> tuple[str, ...]:
        """Only a plain text is replaced. A pattern gives an unknown."""
        old = self.text(part["Repl"].get("Orig"))
        if not re.fullmatch(r"[^*?\[#%]+", old):
            return (self._unknown(part),)
        new = self.text(part["Repl"].get("With"))
        _require_size(sum(value.count(old) for value in values) * len(new))
        count = -1 if part["Repl"].get("All") else 1
        return tuple(value.replace(old, new, count) for value in values)

    def _unknown(self, part: Node) -> str:
        return unknown(source_text(part, self.script))


def _split_into_fields(pieces: list[_Piece]) -> list[str]:
    fields: list[str] = []
    continues_field = False
    for piece in pieces:
        chunks = re.split(r"[ \t\n]+", piece.text) if piece.splits else [piece.text]
        for position, chunk in enumerate(chunks):
            if position > 0 or piece.starts_word:
                continues_field = False
            if continues_field:
                fields[-1] += chunk
            elif chunk or piece.quoted:
                fields.append(chunk)
                continues_field = True
    return fields


def _is_transformed(parameter: Node, operation: str) -> bool:
    """${x:?message} is not, since it gives the value as it is."""
    if operation.endswith("?"):
        return False
    return bool(operation or parameter.keys() & {"Length", "Excl", "Repl", "Slice"})


def _trim(value: str, operation: str, pattern: str) -> str:
    """`#` removes a prefix and `%` a suffix: the shortest that matches, or if the sign is doubled the longest."""
    lengths = list(range(len(value) + 1))
    if operation in ("##", "%%"):
        lengths.reverse()
    for length in lengths:
        if operation.startswith("#") and fnmatch.fnmatchcase(value[:length], pattern):
            return value[length:]
        if operation.startswith("%") and fnmatch.fnmatchcase(value[len(value) - length :], pattern):
            return value[: len(value) - length]
    return value


def _decode_c_escapes(text: str) -> str:
    return _C_ESCAPE.sub(lambda match: codecs.decode(match[0], "unicode_escape"), text)


def _require_size(size: int) -> None:
    if size > MAX_BYTES:
        raise InvalidInput("the script's variables expand past 1 MB; paste just the engine's command")
