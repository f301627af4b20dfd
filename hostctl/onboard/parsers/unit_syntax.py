"""systemd's own rules for unit files, command lines and environment files (systemd.syntax, .service and .exec)."""

import re
from collections.abc import Iterator, Mapping, Sequence

from hostctl.errors import InvalidInput
from hostctl.onboard.parsers.imported import Directive
from hostctl.onboard.parsers.unknown import unknown, unset

_MAX_DIRECTIVES = 2000
_ESCAPES = dict(zip("abfnrtvs\\\"'", "\a\b\f\n\r\t\v \\\"'", strict=True))
_ESCAPE = re.compile(r"(?:\\x[0-9a-fA-F]{2}|\\[0-3][0-7]{2})+|\\u[0-9a-fA-F]{4}|\\U000[0-9a-fA-F]{5}|\\.", re.DOTALL)
_WORD = re.compile(r"""(?:[^ \t\n\r"'\\]|\\.?|"(?:[^"\\]|\\.)*"|'(?:[^'\\]|\\.)*')+|["']""", re.DOTALL)
_QUOTED = re.compile(r"""(\\.)|"((?:[^"\\]|\\.)*)"|'((?:[^'\\]|\\.)*)'""", re.DOTALL)
_ASSIGNMENT = re.compile(
    r"^[ \t]*+(?:[#;].*|([^=\s]*+)[ \t]*=[ \t]*"
    r"""((?:'[^']*'[ \t]*|"(?:[^"\\]|\\[\s\S])*"[ \t]*)*)((?:[^\\\n]|\\[\s\S])*))""",
    re.MULTILINE,
)


def parse_directives(text: str) -> tuple[list[Directive], list[str]]:
    """Return each assignment in order, and a warning for each line that systemd would ignore."""
    directives = []
    warnings = []
    section = ""
    for number, line in _logical_lines(text):
        key, equals, value = line.partition("=")
        if line.startswith("[") and line.endswith("]"):
            section = line[1:-1]
        elif equals and section and re.fullmatch(r"[A-Za-z][\w-]*", key.strip()):
            directives.append((section, key.strip(), value.strip(" \t")))
        else:
            warnings.append(f"line {number} is no directive, so systemd ignores it; is a backslash missing above it?")
    if len(directives) > _MAX_DIRECTIVES:
        raise InvalidInput(f"the unit has more than {_MAX_DIRECTIVES:,} directives; paste just its ExecStart=")
    return directives, warnings


def _logical_lines(text: str) -> Iterator[tuple[int, str]]:
    """Yield each line with its continuations joined, and the number at which it starts."""
    pending: list[str] = []
    for number, line in enumerate([*text.split("\n"), ""], start=1):
        if line.lstrip().startswith(("#", ";")):
            continue
        trailing_backslashes = len(line) - len(line.rstrip("\\"))
        if trailing_backslashes % 2 == 1:
            pending.append(line[:-1])
            continue
        if whole := " ".join([*pending, line]).strip(" \t"):
            yield number - len(pending), whole
        pending = []


def directive_values(directives: Sequence[Directive], section: str, key: str) -> list[str]:
    """Return the values of a key that count. An empty one resets those before it."""
    values: list[str] = []
    for its_section, its_key, value in directives:
        if (its_section, its_key) == (section, key):
            values = [*values, value] if value else []
    return values


def last_value(directives: Sequence[Directive], section: str, key: str) -> str:
    """Return the value of a key that takes only one. It is empty if the key is not set."""
    values = directive_values(directives, section, key)
    return values[-1] if values else ""


def raw_words(value: str) -> list[str]:
    """Return the words of a value, with their quotes and escapes still in them."""
    words = _WORD.findall(value)
    if '"' in words or "'" in words:
        raise InvalidInput("a quote in the unit is never closed, so systemd would refuse it too")
    return words


def unquote(word: str) -> str:
    if word == "\\;":
        return ";"
    return _ESCAPE.sub(_unescape, _QUOTED.sub(_inside_quotes, word))


def split_words(value: str) -> list[str]:
    return [unquote(word) for word in raw_words(value)]


def _inside_quotes(match: re.Match[str]) -> str:
    return match[1] or match[2] or match[3] or ""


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
    """Return a command with its variables filled in.

    A word that is `$NAME` splits. `${NAME}` does not, wherever it stands, and `$NAME` inside a word is left alone.
    """

    def fill_in(match: re.Match[str]) -> str:
        if match[0] == "$$":
            return "$"
        return env.get(match[1], unset(match[1]))

    words = []
    for word in argv:
        if re.fullmatch(r"\$\w+", word):
            value = env.get(word[1:], unset(word[1:]))
            words += [_QUOTED.sub(_drop_quotes_and_backslashes, each) for each in _WORD.findall(value)]
        else:
            words.append(re.sub(r"\$\$|\$\{(\w+)\}", fill_in, word))
    return words


def _drop_quotes_and_backslashes(match: re.Match[str]) -> str:
    return re.sub(r"\\(.)", r"\1", _inside_quotes(match))


def parse_environment_file(text: str) -> dict[str, str]:
    """Return the variables of an EnvironmentFile=.

    Quotes count only at the start of a value, a later # is no comment, and nothing is expanded.
    """
    env = {}
    for name, quoted, bare in _ASSIGNMENT.findall(text):
        if re.fullmatch(r"[A-Za-z_]\w*", name):
            parts = re.findall(r"""'([^']*)'|"((?:[^"\\]|\\[\s\S])*)\"""", quoted)
            start = "".join(single or re.sub(r'\\\n|\\([$`"\\])', r"\1", double) for single, double in parts)
            env[name] = start + re.sub(r"\\\n|\\(.)", r"\1", bare.rstrip(" \t"))
    return env
