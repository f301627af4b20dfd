"""How an engine spells its flags: `args` become words, and words are read back as flags."""

import json
import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from hostctl.inventory.model.extends import bare_flag

FLAG = re.compile(r"(--?[A-Za-z][\w.-]*)(?:=(.*))?", re.DOTALL)


@dataclass(frozen=True)
class Flag:
    name: str
    """Its usual long name, without dashes."""
    spelling: str
    values: tuple[str, ...]


@dataclass(frozen=True)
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
    """Whether a list follows its flag as several words, or repeats the flag."""
    list_exceptions: frozenset[str] = frozenset()
    """Flags whose list is written the other way."""
    negatable: frozenset[str] | None = None
    """Where only these flags have a negation, any other is off unless it is given."""

    def usual_name(self, spelling: str) -> str:
        name = bare_flag(spelling)
        return self.short.get(name) or self.aliases.get(name, name)

    def words(self, args: Mapping[str, Any] | Sequence[str]) -> list[str]:
        if not isinstance(args, Mapping):
            return list(args)
        return [word for key, value in args.items() for word in self._flag_words(key, value)]

    def parse(self, words: Sequence[str]) -> list[Flag]:
        """Each flag with the words up to the next. Words before the first flag are left out."""
        flags: list[Flag] = []
        for word in words:
            if match := FLAG.fullmatch(word):
                flags.append(Flag(self.usual_name(match[1]), match[1], () if match[2] is None else (match[2],)))
            elif flags:
                flags[-1] = Flag(flags[-1].name, flags[-1].spelling, (*flags[-1].values, word))
        return flags

    def _flag_words(self, key: str, value: Any) -> Iterator[str]:
        name = self.usual_name(key)
        flag = key if key.startswith("-") else f"-{key}" if key in self.short or len(key) == 1 else f"--{key}"
        if isinstance(value, bool) and name in self.on_off:
            yield from (flag, "on" if value else "off")
        elif value is False and self.negatable is not None and name not in self.negatable:
            return
        elif isinstance(value, bool):
            yield flag if value else _negation(flag.removeprefix("--") if flag.startswith("--") else name)
        elif not isinstance(value, list):
            yield from (flag, _word(value))
        elif value and name in self.separators:
            yield from (flag, self.separators[name].join(map(_word, value)))
        elif value and self.lists_follow != (name in self.list_exceptions):
            yield from (flag, *map(_word, value))
        else:
            yield from (word for item in value for word in (flag, _word(item)))


def _negation(name: str) -> str:
    return f"--{name[3:]}" if name.startswith(("no-", "no_")) else f"--no-{name}"


def _word(value: Any) -> str:
    return json.dumps(value, separators=(",", ":"), ensure_ascii=False) if isinstance(value, dict) else str(value)
