"""Common mistakes in a source, and what its author evidently meant."""

import re
from dataclasses import replace
from itertools import zip_longest

from hostctl.engines.flags import is_flag
from hostctl.engines.recognition import all_recognisers
from hostctl.onboard.parsers.argv import recognise
from hostctl.onboard.parsers.imported import ImportedService

_FLAGS_WITH_VALUE = ("--port", "--host", "--api-key")
_REMARK_AFTER_BACKSLASH = re.compile(r"\\[ \t]+(#.*)?$", re.MULTILINE)
_LINES_INSIDE_CONTINUATION = re.compile(r"^([^#\n]*\\\n)(?:[ \t]*(?:#.*)?\n)+(?=[ \t]*-)", re.MULTILINE)
_MISSING_BACKSLASH = re.compile(r"^([^#\n]*[^\\\s#(])[ \t]*\n(?=[ \t]+--?[A-Za-z][\w-]*(?:[ =]|$))", re.MULTILINE)


def with_repairs(service: ImportedService) -> ImportedService:
    """Return the service with its arguments as the source gives them, and the repaired service beside them."""
    if service.args is None:
        return service
    warnings: list[str] = []
    args = _drop_escaped_spaces(list(service.args), warnings)
    args = _split_joined_values(args, warnings)
    args = _drop_repeated_program(args, service.engine, warnings)
    args = _drop_remark(args, warnings)
    warnings += [f"{flag} has no value: give it one, or remove it" for flag in _flags_without_value(args)]
    repaired = replace(service, args=tuple(args)) if tuple(args) != service.args else None
    return replace(service, repaired=repaired).with_warnings(*warnings)


def mend_continuations(script: str) -> str:
    """Return the script with each command that ends too early joined to its remaining lines."""
    script = _REMARK_AFTER_BACKSLASH.sub(r"\\", script)
    script = _LINES_INSIDE_CONTINUATION.sub(r"\1", script)
    return _MISSING_BACKSLASH.sub("\\1 \\\\\n", script)


def _drop_escaped_spaces(args: list[str], warnings: list[str]) -> list[str]:
    words = [word.lstrip() if is_flag(word.strip()) else word for word in args if not word.isspace()]
    if words != args:
        warnings.append("a backslash escapes a space, as when a web page loses its line breaks; repaired by joining")
    return words


def _split_joined_values(args: list[str], warnings: list[str]) -> list[str]:
    words: list[str] = []
    for word in args:
        may_be_a_value = bool(words) and is_flag(words[-1]) and "=" not in words[-1]
        if re.match(r"--[\w-]+ \S", word) and not may_be_a_value:
            words += word.split(" ", 1)
        else:
            words.append(word)
    if words != args:
        warnings.append("a flag and its value are one word, as in a list with both on one line; repaired by splitting")
    return words


def _drop_repeated_program(args: list[str], engine: str, warnings: list[str]) -> list[str]:
    again = recognise(args)
    if again is None or again.engine != engine:
        return args
    warnings.append(f"`{' '.join(again.program)}` is given twice, as the image starts it too; repaired to once")
    return list(again.args or ())


def _drop_remark(args: list[str], warnings: list[str]) -> list[str]:
    if "#" not in args:
        return args
    start = args.index("#")
    warnings.append("a # in the middle of this line starts no comment, so the remark reaches the engine; removed")
    if flags := [word.partition("=")[0] for word in args[start:] if is_flag(word)]:
        warnings.append(f"not carried over: {', '.join(flags)}, after the #; add back any that is no remark")
    return args[:start]


def _flags_without_value(args: list[str]) -> list[str]:
    need_a_value = set(_FLAGS_WITH_VALUE)
    for recogniser in all_recognisers().values():
        need_a_value.update(recogniser.flags_with_value)
    return [
        flag
        for flag, following in zip_longest(args, args[1:])
        if flag in need_a_value and (following is None or is_flag(following))
    ]
