"""Results go to stdout and messages to stderr. Text from users and hosts is shown as text."""

import json
import os
import re
import shutil
import sys
import textwrap
from collections.abc import Mapping
from typing import Any, TextIO

import click

JSON_VERSION = 1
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


def say(text: object, colour: str | None = None) -> None:
    click.echo(styled(text, colour), err=True)


def wrap(text: object, indent: int, width: int, colour: str | None = None, *, hang: int = 2) -> list[str]:
    """Return the text as safe lines, of which all but the first are indented by `hang` more.

    They break between words. A `command` stays whole, so that it can be copied.
    """
    # plain() leaves no NUL, so one can stand for a space that must not break.
    unbroken = re.sub("`[^`\n]*`", lambda match: match[0].replace(" ", "\0"), plain(text))
    lines = textwrap.wrap(
        unbroken,
        width,
        initial_indent=" " * indent,
        subsequent_indent=" " * (indent + hang),
        break_long_words=False,
        break_on_hyphens=False,
    )
    return [styled(line.replace("\0", " "), colour) for line in lines]


def labelled(label: str, text: object, stream: TextIO) -> str:
    """Return a label that is already styled, and safe text. On a terminal, the first line breaks between words.

    A `command` stays whole so that it can be copied, and so do later lines, which quote commands and logs.
    """
    if not stream.isatty():
        return f"{label} {plain(text)}"
    first, newline, rest = plain(text).partition("\n")
    # plain() leaves no NUL, so one can stand for a space that must not break.
    first = re.sub("`[^`]*`", lambda match: match[0].replace(" ", "\0"), first)
    margin = " " * len(click.unstyle(label) + " ")
    width = shutil.get_terminal_size().columns
    wrapper = textwrap.TextWrapper(
        width, initial_indent=margin, subsequent_indent=" " * 4, break_long_words=False, break_on_hyphens=False
    )
    lines = wrapper.fill(first).removeprefix(margin).replace("\0", " ")
    return f"{label} {lines}{newline}{rest}"


def warn(text: object) -> None:
    click.echo(labelled(styled("warning:", "yellow"), text, sys.stderr), err=True)


def error(text: object) -> None:
    click.echo(labelled(styled("error:", "red", bold=True), text, sys.stderr), err=True)


def print_json(document: Mapping[str, Any]) -> None:
    click.echo(json.dumps({"version": JSON_VERSION, **document}, indent=2))


def confirm(question: str, *, yes: bool) -> bool:
    """Ask before something stops. With no terminal to ask at, only --yes agrees."""
    if yes:
        return True
    if not sys.stdin.isatty():
        say("This would stop what is running, and there is no terminal to ask at. Run it again with --yes.")
        return False
    return click.confirm(question, err=True)
