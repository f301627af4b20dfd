"""An engine's words, split into the flags that hostctl writes itself and the `args` that remain."""

import re
from collections.abc import Mapping, Sequence
from typing import Any

from hostctl.engines.flags import FlagRules
from hostctl.onboard.parsers.argv import is_flag

Group = list[str]  # a flag and the words up to the next


def grouped(words: Sequence[str]) -> list[Group]:
    groups: list[Group] = []
    for word in words:
        if is_flag(word) or not groups:
            groups.append([])
        groups[-1].append(word)
    return groups


def flag_and_values(group: Group) -> tuple[str, list[str]]:
    flag, equals, attached = group[0].partition("=")
    return flag, [attached] * bool(equals) + group[1:]


def take_written(
    words: Sequence[str], rules: FlagRules, written: Mapping[str, str]
) -> tuple[dict[str, list[str]], list[str]]:
    """The values of each written flag by its usual name, where the last one counts, and the other words."""
    taken: dict[str, list[str]] = {}
    rest = []
    for group in grouped(words):
        flag, values = flag_and_values(group)
        if is_flag(flag) and rules.usual_name(flag) in written:
            name = rules.usual_name(flag)
            taken[name] = taken.get(name, []) + values if name == "api-key" else values
        else:
            rest += group
    return taken, rest


def as_args(words: Sequence[str], rules: FlagRules) -> dict[str, Any] | list[str]:
    """A mapping, which reads best, where it gives back the very same words. Else the words."""
    values: dict[str, list[Any]] = {}
    spelt: list[str] = []
    for flag, given in map(flag_and_values, grouped(words)):
        if not is_flag(flag):
            return list(words)
        key = flag.lstrip("-") if rules.words({flag.lstrip("-"): True})[0] == flag else flag
        values.setdefault(key, []).extend(map(typed, given))
        spelt += [flag, *given]
    mapping = {key: items[0] if len(items) == 1 else items or True for key, items in values.items()}
    is_unambiguous = len({rules.usual_name(key) for key in mapping}) == len(mapping)
    splits_safely = not any(re.match(r"[^=]+=-", group[0]) for group in grouped(words))
    return mapping if is_unambiguous and splits_safely and rules.words(mapping) == spelt else list(words)


def typed(word: str) -> str | int | float:
    """A number where YAML would give back the same digits, so that it needs no quotes."""
    if re.fullmatch(r"0|-?[1-9][0-9]{0,17}", word):
        return int(word)
    return float(word) if re.fullmatch(r"-?[0-9]+\.[0-9]+", word) and str(float(word)) == word else word
