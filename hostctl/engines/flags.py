"""How an engine spells its flags: `args` become words, and words are read back as flags."""

import json
import re
from collections.abc import Mapping, Sequence
from dataclasses import field, replace
from itertools import zip_longest
from typing import Any

from hostctl.agent.frozen import frozen
from hostctl.inventory.model.extends import bare_flag
from hostctl.inventory.model.values import secret_reference

FLAG = re.compile(r"(--?[A-Za-z][\w.-]*)(?:=(.*))?", re.DOTALL)


@frozen
class Flag:
    name: str
    """Its usual long name, without dashes."""
    spelling: str
    values: tuple[str, ...]


@frozen
class FlagRules:
    short: Mapping[str, str] = field(default_factory=dict)
    """Names that take one dash, and the long name of each."""
    aliases: Mapping[str, str] = field(default_factory=dict)
    """Other long names, and the usual one of each."""
    on_off: frozenset[str] = frozenset()
    """Flags that take the word on or off."""
    separators: Mapping[str, str] = field(default_factory=dict)
    """Flags whose list is one word, and what joins it."""
    lists_follow: bool = False
    """Whether a list follows its flag as several words. Otherwise the flag is repeated for each item."""
    list_exceptions: frozenset[str] = frozenset()
    """Flags whose list is written the other way."""
    negatable: frozenset[str] | None = None
    """The only flags that have a --no- form, if not all have. Any other is turned off by leaving it out."""
    abbreviates: bool = False
    """Whether the start of a flag is taken for the whole, as Python's argparse does."""
    size_suffixes: bool = False
    """Whether a count may be written like 32k or 8G."""

    def usual_name(self, spelling: str) -> str:
        name = bare_flag(spelling)
        return self.short.get(name) or self.aliases.get(name, name)

    def words(self, args: Mapping[str, Any] | Sequence[Any]) -> list[str]:
        """Return a service's `args` as the words of a command line."""
        if not isinstance(args, Mapping):
            return [_as_word(item) for item in args]
        return [word for key, value in args.items() for word in self._flag_words(key, value)]

    def parse(self, words: Sequence[str]) -> list[Flag]:
        """Return each flag with the words up to the next. Words before the first flag are left out."""
        flags: list[Flag] = []
        for word in words:
            if match := FLAG.fullmatch(word):
                spelling, attached = match.groups()
                values = () if attached is None else (attached,)
                flags.append(Flag(self.usual_name(spelling), spelling, values))
            elif flags:
                flags[-1] = replace(flags[-1], values=(*flags[-1].values, word))
        return flags

    def _flag_words(self, key: str, value: Any) -> list[str]:
        name = self.usual_name(key)
        flag = self._with_dashes(key)
        if isinstance(value, bool):
            return self._switch_words(name, flag, is_on=value)
        if isinstance(value, list):
            return self._list_words(name, flag, [_as_word(item) for item in value])
        return [flag, _as_word(value)]

    def _with_dashes(self, key: str) -> str:
        if key.startswith("-"):
            return key
        if key in self.short or len(key) == 1:
            return f"-{key}"
        return f"--{key}"

    def _switch_words(self, name: str, flag: str, *, is_on: bool) -> list[str]:
        if name in self.on_off:
            return [flag, "on" if is_on else "off"]
        if is_on:
            return [flag]
        if self.negatable is not None and name not in self.negatable:
            return []
        long_name = flag.removeprefix("--") if flag.startswith("--") else name
        if long_name.startswith(("no-", "no_")):
            return [f"--{long_name[3:]}"]
        return [f"--no-{long_name}"]

    def _list_words(self, name: str, flag: str, items: list[str]) -> list[str]:
        if not items:
            return []
        if name in self.separators:
            return [flag, self.separators[name].join(items)]
        follows = not self.lists_follow if name in self.list_exceptions else self.lists_follow
        if follows:
            return [flag, *items]
        return [word for item in items for word in (flag, item)]


def secret_word(name: str) -> str:
    """Return the word that stands for `{secret: NAME}` until systemd replaces it."""
    return "${" + name + "}"


def _as_word(value: Any) -> str:
    if name := secret_reference(value):
        return secret_word(name)
    if isinstance(value, dict):
        return json.dumps(value, separators=(",", ":"), ensure_ascii=False)
    return str(value)


def is_flag(word: str) -> bool:
    """Whether a word of someone's command line is a flag. This is looser than FLAG, since the program is unknown."""
    name = word.partition("=")[0]
    return bool(re.match(r"--?[A-Za-z]|--\d", word)) and not re.search(r"\s", name)


def flag_value(words: Sequence[str], *spellings: str) -> str | None:
    """Return the value of the last of these flags, whether it is written `--flag value` or `--flag=value`."""
    value = None
    for word, following in zip_longest(words, words[1:]):
        name, equals, attached = word.partition("=")
        if name.replace("_", "-") not in spellings:
            continue
        if equals:
            value = attached
        elif following is not None and not is_flag(following):
            value = following
    return value
