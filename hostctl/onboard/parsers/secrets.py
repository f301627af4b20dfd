"""Tells secrets from settings, and keeps them out of whatever is printed."""

import re
from collections.abc import Iterator, Sequence

from hostctl.agent.redact import MASK, SECRET_FLAG, SHORTEST_DISTINCT, is_secret_name, is_switch, secrets_shown_by
from hostctl.engines.flags import is_flag
from hostctl.onboard.parsers.imported import ImportedService
from hostctl.onboard.parsers.unknown import is_only_a_name, plain

_FLAG_WITH_VALUE = re.compile(rf"""(?<![\w-])(?:{SECRET_FLAG.pattern})[= ]+["']?([^\s"']+)""")


def is_secret_flag(word: str) -> bool:
    return bool(SECRET_FLAG.fullmatch(word.strip()))


def secrets_in(service: ImportedService) -> set[str]:
    """Return every value in a service, or in its repair, that may be a secret."""
    values = set(_candidates(service)) | set(_candidates(service.intended))
    return {value for value in values if value.strip() and not is_only_a_name(value)}


def _candidates(service: ImportedService) -> Iterator[str]:
    outer_env = service.outer.env if service.outer else {}
    variables = [*outer_env.items(), *service.env.items()]
    yield from (value for name, value in variables if is_secret_name(name) and not is_switch(value))
    args = service.args or ()
    yield from (args[position] for position in _secret_positions(args))
    options = [value or "" for _, value in service.container.options] if service.container else []
    directives = [value for _, _, value in service.directives]
    for text in (*args, *(value for _, value in variables), *options, *directives, *service.wrapper):
        yield from _FLAG_WITH_VALUE.findall(text)
        yield from secrets_shown_by(text)


def _secret_positions(args: Sequence[str]) -> Iterator[int]:
    """Yield the position of each value of a secret flag, which may take several."""
    follows_secret_flag = False
    for position, word in enumerate(args):
        if follows_secret_flag and _is_value(word, is_first=is_secret_flag(args[position - 1])):
            yield position
        else:
            follows_secret_flag = is_secret_flag(word)


def _is_value(word: str, *, is_first: bool) -> bool:
    """A key may start with a hyphen, so the first value may look like a short flag."""
    if word.startswith("--"):
        return False
    return is_first or not is_flag(word.strip())


def masked(text: str, secrets: set[str]) -> str:
    """Return the text without these secrets. A short one is masked only after its flag, as it may be any word."""

    def mask_value(match: re.Match[str]) -> str:
        return match[0].removesuffix(match[1]) + MASK if match[1] in secrets else match[0]

    for secret in sorted(secrets, key=len, reverse=True):
        if len(secret) >= SHORTEST_DISTINCT:
            text = text.replace(secret, MASK)
    return _FLAG_WITH_VALUE.sub(mask_value, text)


def holds_secret(text: str, secrets: set[str]) -> bool:
    return masked(text, secrets) != text


def masked_words(words: Sequence[str], secrets: set[str]) -> list[str]:
    positions = {position for position in _secret_positions(words) if words[position] in secrets}
    return [MASK if position in positions else masked_text(word, secrets) for position, word in enumerate(words)]


def masked_text(text: str, secrets: set[str]) -> str:
    """Return a text as it may be printed: masked, and with each unknown as the source wrote it."""
    return plain(masked(text, secrets))


def masked_variable(name: str, value: str, secrets: set[str]) -> str:
    return MASK if is_secret_name(name) and value in secrets else masked_text(value, secrets)
