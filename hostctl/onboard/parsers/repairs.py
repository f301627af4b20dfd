"""Common mistakes in a source, and what its author evidently meant."""

import re
from dataclasses import replace

from hostctl.onboard.parsers.argv import engine_of, is_flag
from hostctl.onboard.parsers.found import Found

_NEED_A_VALUE = {
    "-m", "--model", "--model-path", "--port", "--host", "-c", "--ctx-size", "-ngl", "--n-gpu-layers",
    "--max-model-len", "--context-length", "--gpu-memory-utilization", "--tensor-parallel-size", "--api-key",
}  # fmt: skip
_REMARK_AFTER_BACKSLASH = re.compile(r"\\[ \t]+(#.*)?$", re.MULTILINE)
_LINES_INSIDE_CONTINUATION = re.compile(r"^([^#\n]*\\\n)(?:[ \t]*(?:#.*)?\n)+(?=[ \t]*-)", re.MULTILINE)
_MISSING_BACKSLASH = re.compile(r"^([^#\n]*[^\\\s#(])[ \t]*\n(?=[ \t]+--?[A-Za-z][\w-]*(?:[ =]|$))", re.MULTILINE)


def with_repairs(found: Found) -> Found:
    """Keeps the arguments as the source gives them, and adds the repaired service beside them."""
    if found.args is None:
        return found
    args, warnings = list(found.args), []
    if any(word != word.lstrip() and (not word.strip() or is_flag(word.strip())) for word in args):
        args = [word.lstrip() if is_flag(word.strip()) else word for word in args if word.strip() or not word]
        warnings.append("a backslash escapes a space, as when a web page loses its line breaks; repaired by joining")
    if (split := _split(args)) != args:
        args = split
        warnings.append("a flag and its value are one word, as in a list with both on one line; repaired by splitting")
    again = engine_of(args)
    if again and again.engine == found.engine and (again.args or ()) != tuple(args):
        args = list(again.args or ())
        warnings.append(f"`{' '.join(again.program)}` is given twice, as the image starts it too; repaired to once")
    if "#" in args:
        args, remark = args[: args.index("#")], args[args.index("#") :]
        warnings.append("a # in the middle of this line starts no comment, so the remark reaches the engine; removed")
        if flags := [word.partition("=")[0] for word in remark if is_flag(word)]:
            warnings.append(f"not carried over: {', '.join(flags)}, after the #; add back any that is no remark")
    for flag, following in zip(args, [*args[1:], "--end"], strict=False):
        if flag in _NEED_A_VALUE and is_flag(following):
            warnings.append(f"{flag} has no value: give it one, or remove it")
    repaired = replace(found, args=tuple(args)) if tuple(args) != found.args else None
    return replace(found, repaired=repaired).warn(*warnings)


def _split(args: list[str]) -> list[str]:
    words: list[str] = []
    for word in args:
        may_be_a_value = words and is_flag(words[-1]) and "=" not in words[-1]
        words += word.split(" ", 1) if re.match(r"--[\w-]+ \S", word) and not may_be_a_value else [word]
    return words


def mend_continuations(script: str) -> str:
    """The script with each command that ends too early joined to its remaining lines."""
    script = _REMARK_AFTER_BACKSLASH.sub(r"\\", script)
    script = _LINES_INSIDE_CONTINUATION.sub(r"\1", script)
    return _MISSING_BACKSLASH.sub("\\1 \\\\\n", script)
