"""Results go to stdout and messages to stderr. Text from users and hosts is shown as text."""

import json
import os
import re
import sys
from collections.abc import Mapping
from typing import Any

import click

JSON_VERSION = 1
_PIPE_WIDTH = 80
CONTROL = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069\ud800-\udfff]")


def plain(text: object) -> str:
    """Return the text with every character that could steer a terminal spelt out."""
    return CONTROL.sub(lambda match: ascii(match[0])[1:-1], str(text))


def styled(text: object, colour: str | None = None, *, bold: bool = False) -> str:
    """Return safe text, in colour unless NO_COLOR is set. click drops the colour in a pipe."""
    if os.environ.get("NO_COLOR") or not (colour or bold):
        return plain(text)
    if bold:
        return click.style(plain(text), fg=colour, bold=True)
    return click.style(plain(text), fg=colour)


def describe_count(number: int, noun: str) -> str:
    return f"1 {noun}" if number == 1 else f"{number} {noun}s"


def describe_duration(seconds: float) -> str:
    """Return a time that the user has asked for, like `1 h 30 min`."""
    if seconds < 60:
        return f"{seconds:g} s"
    minutes, rest = divmod(round(seconds), 60)
    hours, minutes = divmod(minutes, 60)
    return " ".join(f"{count} {unit}" for count, unit in ((hours, "h"), (minutes, "min"), (rest, "s")) if count)


def width() -> int:
    """Return the terminal's width, or 80 in a pipe. COLUMNS overrides both."""
    # This is shutil.get_terminal_size, without the three compression libraries that shutil imports.
    columns = os.environ.get("COLUMNS", "")
    if columns.isdecimal() and int(columns) > 0:
        return int(columns)
    try:
        return os.get_terminal_size(1).columns or _PIPE_WIDTH
    except OSError:
        return _PIPE_WIDTH


def wrap(text: object, indent: int, columns: int, colour: str | None = None, *, hang: int = 2) -> list[str]:
    """Return the text as safe lines of one paragraph, of which all but the first are indented by `hang` more."""
    paragraph = re.sub(r"[\n\t]", " ", plain(text)).rstrip()
    if not paragraph:
        return []
    return [styled(line, colour) for line in _break_line(" " * indent + paragraph, columns, " " * (indent + hang))]


def echo(safe_text: str, *, hang: int = 4, err: bool = False) -> None:
    """Print text from `plain` or `styled`. A line that is too long goes on below, indented by `hang` more."""
    for line in safe_text.split("\n"):
        start = line.removesuffix(line.lstrip(" "))
        margin = start + " " * hang
        if line.startswith(f"{start}| "):
            margin = f"{start}|   "
        click.echo("\n".join(_break_line(line, width(), margin)), err=err)


def _break_line(line: str, columns: int, margin: str) -> list[str]:
    """Break a line between words. A `command` stays whole, so that it can be copied, and colours take no room."""
    lines = [""]
    for gap, word in re.findall(r"( *)((?:`[^`]*`|[^ ])+)", line.rstrip()):
        longer = lines[-1] + gap + word
        if lines[-1] and len(click.unstyle(longer)) > columns:
            lines.append(margin + word)
        else:
            lines[-1] = longer
    return lines


def say(text: object, colour: str | None = None) -> None:
    """Print a message. An indented line is something to copy, and stays whole."""
    for line in plain(text).split("\n"):
        if line.startswith(" "):
            click.echo(styled(line, colour), err=True)
        else:
            echo(styled(line, colour), err=True)


def echo_labelled(label: str, text: object, *, err: bool = False) -> None:
    """Print a label that is already styled, and text. A line that is indented by four is quoted, and stays whole."""
    for line in f"{label} {plain(text)}".split("\n"):
        if line.startswith(" " * 4):
            click.echo(line, err=err)
        else:
            echo(line, err=err)


def warn(text: object) -> None:
    echo_labelled(styled("warning:", "yellow"), text, err=True)


def error(text: object) -> None:
    echo_labelled(styled("error:", "red", bold=True), text, err=True)


def print_json(document: Mapping[str, Any]) -> None:
    click.echo(json.dumps({"version": JSON_VERSION, **document}, indent=2))


def confirm(question: str, *, yes: bool, consequence: str = "stop what is running") -> bool:
    """Ask before something stops or is lost. With no terminal to ask at, only --yes agrees."""
    if yes:
        return True
    if not sys.stdin.isatty():
        say(f"This would {consequence}, and there is no terminal to ask at. Run it again with --yes.")
        return False
    return click.confirm(question, err=True)
