"""An engine's words, split into the flags that hostctl writes itself and the `args` that remain."""

import re
from collections.abc import Collection, Sequence
from typing import Any

from hostctl.engines.flags import FlagRules, is_flag

FlagGroup = list[str]
"""A flag, and the words up to the next."""


def group_by_flag(words: Sequence[str]) -> list[FlagGroup]:
    """Split the words before each flag. Any words before the first flag make a group too."""
    groups: list[FlagGroup] = []
    for word in words:
        if is_flag(word) or not groups:
            groups.append([])
        groups[-1].append(word)
    return groups


def flag_and_values(group: FlagGroup) -> tuple[str, list[str]]:
    flag, equals, attached = group[0].partition("=")
    if equals:
        return flag, [attached, *group[1:]]
    return flag, group[1:]


def take_written(
    words: Sequence[str], rules: FlagRules, written: Collection[str]
) -> tuple[dict[str, list[str]], list[str]]:
    """Take the flags named in `written` out of the words. Return their values by usual name, and the other words.

    The last of a flag counts, except that API keys add up.
    """
    taken: dict[str, list[str]] = {}
    rest = []
    for group in group_by_flag(words):
        flag, values = flag_and_values(group)
        name = rules.usual_name(flag)
        if not is_flag(flag) or name not in written:
            rest += group
        elif name == "api-key":
            taken.setdefault(name, []).extend(values)
        else:
            taken[name] = values
    return taken, rest


def as_args(words: Sequence[str], rules: FlagRules) -> dict[str, Any] | list[str]:
    """Return the words as a mapping, which reads best, if that gives back the very same words; else as a list."""
    values_by_key: dict[str, list[str]] = {}
    expected: list[str] = []
    for group in group_by_flag(words):
        flag, values = flag_and_values(group)
        # A value that starts with a dash would be read as a flag once it is a word of its own.
        if not is_flag(flag) or re.match(r"[^=]+=-", group[0]):
            return list(words)
        values_by_key.setdefault(_as_key(flag, rules), []).extend(values)
        expected += [flag, *values]
    mapping = {key: _as_value(values) for key, values in values_by_key.items()}
    is_unambiguous = len({rules.usual_name(key) for key in mapping}) == len(mapping)
    return mapping if is_unambiguous and rules.words(mapping) == expected else list(words)


def as_scalar(word: str) -> str | int | float:
    """Return a number if YAML would give back the same digits, so that it needs no quotes; else the word."""
    if re.fullmatch(r"0|-?[1-9][0-9]{0,17}", word):
        return int(word)
    if re.fullmatch(r"-?[0-9]+\.[0-9]+", word) and str(float(word)) == word:
        return float(word)
    return word


def _as_key(flag: str, rules: FlagRules) -> str:
    """Leave out the dashes, if hostctl would put the same ones back."""
    bare = flag.lstrip("-")
    return bare if rules.words({bare: True})[0] == flag else flag


def _as_value(values: list[str]) -> object:
    if not values:
        return True
    if len(values) == 1:
        return as_scalar(values[0])
    return [as_scalar(value) for value in values]
