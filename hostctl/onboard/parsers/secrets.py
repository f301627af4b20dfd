"""Tells secrets from settings, and keeps them out of whatever is printed."""

import re
from collections.abc import Iterator, Sequence

from hostctl.agent.redact import MASK, SECRET_FLAG, SHORTEST_DISTINCT, is_secret_name, is_switch, secrets_shown_by
from hostctl.onboard.parsers.argv import is_flag
from hostctl.onboard.parsers.imported import ImportedService
from hostctl.onboard.parsers.unknown import is_only_a_name, plain

_FLAG_WITH_VALUE = re.compile(rf"""(?<![\w-])(?:{SECRET_FLAG.pattern})[= ]+["']?([^\s"']+)""")


def is_secret_flag(word: str) -> bool:
    return bool(SECRET_FLAG.fullmatch(word.strip()))


def secrets_in(found: ImportedService) -> set[str]:
    values = set(_secrets(found)) | set(_secrets(found.intended))
    return {value for value in values if value.strip() and not is_only_a_name(value)}


def _secrets(found: ImportedService) -> Iterator[str]:
    outer = found.outer.env if found.outer else {}
    variables = [*outer.items(), *found.env.items()]
    yield from (value for name, value in variables if is_secret_name(name) and not is_switch(value))
    args = found.args or ()
    yield from (args[at] for at in _secret_places(args))
    options = [value or "" for _, value in found.container.options] if found.container else []
    directives = [value for _, _, value in found.directives]
    for text in (*args, *(value for _, value in variables), *options, *directives, *found.wrapper):
        yield from _FLAG_WITH_VALUE.findall(text)
        yield from secrets_shown_by(text)


def _secret_places(args: Sequence[str]) -> Iterator[int]:
    follows_flag = False
    for at, word in enumerate(args):
        if follows_flag and (is_secret_flag(args[at - 1]) or not is_flag(word.strip())) and not word.startswith("--"):
            yield at
        else:
            follows_flag = is_secret_flag(word)


def masked(text: str, secrets: set[str]) -> str:
    for secret in sorted(secrets, key=len, reverse=True):
        if len(secret) >= SHORTEST_DISTINCT:
            text = text.replace(secret, MASK)
    return _FLAG_WITH_VALUE.sub(lambda hit: hit[0].removesuffix(hit[1]) + MASK if hit[1] in secrets else hit[0], text)


def holds_secret(text: str, secrets: set[str]) -> bool:
    return masked(text, secrets) != text


def masked_words(words: Sequence[str], secrets: set[str]) -> list[str]:
    places = {at for at in _secret_places(words) if words[at] in secrets}
    return [MASK if at in places else plain(masked(word, secrets)) for at, word in enumerate(words)]


def masked_variable(name: str, value: str, secrets: set[str]) -> str:
    return MASK if is_secret_name(name) and value in secrets else plain(masked(value, secrets))
