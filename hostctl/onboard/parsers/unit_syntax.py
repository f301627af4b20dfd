"""systemd's own rules for unit files, command lines and environment files (systemd.syntax, .service and .exec)."""

import re
from collections.abc import Iterator, Mapping, Sequence

from hostctl.errors import InvalidInput
from hostctl.onboard.parsers.imported import Directive
from hostctl.onboard.parsers.unknown import unknown, unset

_MOST_DIRECTIVES = 2000
_ESCAPES = dict(zip("abfnrtvs\\\"'", "\a\b\f\n\r\t\v \\\"'", strict=True))
_ESCAPE = re.compile(r"(?:\\x[0-9a-fA-F]{2}|\\[0-3][0-7]{2})+|\\u[0-9a-fA-F]{4}|\\U000[0-9a-fA-F]{5}|\\.", re.DOTALL)
_WORD = re.compile(r"""(?:[^ \t\n\r"'\\]|\\.?|"(?:[^"\\]|\\.)*"|'(?:[^'\\]|\\.)*')+|["']""", re.DOTALL)
_QUOTED = re.compile(r"""(\\.)|"((?:[^"\\]|\\.)*)"|'((?:[^'\\]|\\.)*)'""", re.DOTALL)
_ASSIGNMENT = re.compile(
    r"^[ \t]*+(?:[#;].*|([^=\s]*+)[ \t]*=[ \t]*"
    r"""((?:'[^']*'[ \t]*|"(?:[^"\\]|\\[\s\S])*"[ \t]*)*)((?:[^\\\n]|\\[\s\S])*))""",
    re.MULTILINE,
)


def directives_of(text: str) -> tuple[list[Directive], list[str]]:
    """Each assignment in order, and a warning for each line that systemd would ignore."""
    directives, warnings, section = [], [], ""
    for number, line in _logical_lines(text):
        key, equals, value = line.partition("=")
        if line.startswith("[") and line.endswith("]"):
            section = line[1:-1]
        elif equals and section and re.fullmatch(r"[A-Za-z][\w-]*", key.strip()):
            directives.append((section, key.strip(), value.strip(" \t")))
        else:
            warnings.append(f"line {number} is no directive, so systemd ignores it; is a backslash missing above it?")
    if len(directives) > _MOST_DIRECTIVES:
        raise InvalidInput(f"the unit has more than {_MOST_DIRECTIVES:,} directives; paste just its ExecStart=")
    return directives, warnings


def _logical_lines(text: str) -> Iterator[tuple[int, str]]:
    pending: list[str] = []
    for number, line in enumerate([*text.split("\n"), ""], start=1):
        if line.lstrip().startswith(("#", ";")):
            continue
        if (len(line) - len(line.rstrip("\\"))) % 2:
            pending.append(line[:-1])
            continue
        if whole := " ".join([*pending, line]).strip(" \t"):
            yield number - len(pending), whole
        pending = []


def values_of(directives: Sequence[Directive], section: str, key: str) -> list[str]:
    """The values that count: an empty one resets those before it."""
    values: list[str] = []
    for directive in directives:
        if directive[:2] == (section, key):
            values = [*values, directive[2]] if directive[2] else []
    return values


def raw_words(value: str) -> list[str]:
    words = _WORD.findall(value)
    if '"' in words or "'" in words:
        raise InvalidInput("a quote in the unit is never closed, so systemd would refuse it too")
    return words


def unquote(word: str) -> str:
    without_quotes = _QUOTED.sub(lambda match: match[1] or match[2] or match[3] or "", word)
    return ";" if word == "\\;" else _ESCAPE.sub(_unescape, without_quotes)


def words_of(value: str) -> list[str]:
    return [unquote(word) for word in raw_words(value)]


def _unescape(match: re.Match[str]) -> str:
    escape = match[0]
    if len(escape) == 2:
        return _ESCAPES.get(escape[1], escape)
    if escape[1] in "uU":
        return chr(int(escape[2:], 16)).encode(errors="replace").decode()
    codes = [int(code[1:], 16) if code[0] == "x" else int(code, 8) for code in escape.split("\\")[1:]]
    return bytes(codes).decode(errors="replace")


def with_specifiers(text: str, specifiers: Mapping[str, str]) -> str:
    return re.sub(r"%([%A-Za-z])", lambda match: specifiers.get(match[1], unknown(match[0])), text)


def with_variables(argv: Sequence[str], env: Mapping[str, str]) -> list[str]:
    """A word that is `$NAME` splits; `${NAME}` anywhere does not; `$NAME` inside a word is left alone."""
    words = []
    for word in argv:
        if re.fullmatch(r"\$\w+", word):
            value = env.get(word[1:], unset(word[1:]))
            words += [_QUOTED.sub(_relaxed, each) for each in _WORD.findall(value)]
        else:
            words.append(re.sub(r"\$\$|\$\{(\w+)\}", lambda m: env.get(m[1], unset(m[1])) if m[1] else "$", word))
    return words


def _relaxed(match: re.Match[str]) -> str:
    return re.sub(r"\\(.)", r"\1", match[1] or match[2] or match[3] or "")


def environment_file(text: str) -> dict[str, str]:
    """Quotes count only at the start of a value, a later # is no comment, and nothing is expanded."""
    env = {}
    for name, quoted, bare in _ASSIGNMENT.findall(text):
        if re.fullmatch(r"[A-Za-z_]\w*", name):
            parts = re.findall(r"""'([^']*)'|"((?:[^"\\]|\\[\s\S])*)\"""", quoted)
            start = "".join(single or re.sub(r'\\\n|\\([$`"\\])', r"\1", double) for single, double in parts)
            env[name] = start + re.sub(r"\\\n|\\(.)", r"\1", bare.rstrip(" \t"))
    return env
