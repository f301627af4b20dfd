"""Masking secrets: those whose values are known, and those that a name, a flag or their own shape gives away."""

import re
from collections.abc import Iterable, Sequence
from dataclasses import replace
from itertools import pairwise

from hostctl.agent.messages.failure import Failure

MASK = "********"
SURE_NAME = re.compile(r"(^|_)(TOKEN|SECRET|PASSWORD|API_?KEY)$", re.IGNORECASE)
SECRET_FLAG = re.compile(
    r"-hft|--[\w-]*(?:api[-_]?keys?|(?:hf|hub|api|auth|access|admin)[-_]token|password|secret)|--token", re.IGNORECASE
)
# A shorter secret, such as "none", is masked only where it stands alone: it may be part of any other word.
SHORTEST_DISTINCT = 6

# These are compiled when they are first used, since `status` imports this module and needs none of them.
_LIKELY_NAME = (
    r"(?i)(^|_)(KEYS?|SECRET(_\w+)?|PASS|PASSWD|PASSPHRASE|PAT|CREDENTIALS?|AUTH|(TOKEN|PASSWORD|API_?KEY)_?\d+)$"
)
_BY_SHAPE = (
    r"""\b(hf_[A-Za-z0-9]{20,}|sk-[\w-]{16,}|gh[pousr]_\w{30,}|nvapi-[\w-]{20,})|://[^/\s:@]*:([^/\s@]+)@"""
    r"""|Bearer ([\w.~+/=-]+)|"(?:api_?key|token|password|secret)": *"([^"]+)\""""
    r"""|(?i:api-key): *([\w.~+/=-]+)|\bcurl\b[^\n|;&]{0,300}? (?:-u|--user)[ =]["']?[^\s:"']+:([^\s"']+)"""
)
_ASSIGNMENT = r"""\b([A-Z_][A-Z0-9_]*)=["']?([^\s"']+)"""
_VALUE = r"""(?!\$)(?:"[^"\n]*"|'[^'\n]*'|[^\s"']+)"""
_GAP = r"[ \t]+(?:\\\n\s*)?"
_LABELLED = (
    rf"""(?i)(?P<label>(?<![\w-])(?:{SECRET_FLAG.pattern})["']?(?:{_GAP}|=)(?!-)"""
    rf"|(?<![a-z])(?:token|secret|password|api[-_]?key)=|Bearer ){_VALUE}|(?<=://)(?!git@)[^/@\s]+(?=@)"
)
# Some servers take several keys after one flag.
_MORE_KEYS = rf"""(--api[-_]keys?["']?{_GAP}{re.escape(MASK)})(?:{_GAP}["']?[\w.~+=][\w.~+=-]*["']?(?!\S))+"""

_OTHER_SECRET_FLAG = r"(?i)--[\w.-]*(passwd|passphrase|password|(secret|access)[-_]key|(\.|bot[-_]|bearer[-_])token)"
# This spares a path, a list of numbers, a word in capitals, and whatever is too short to be a key.
_OPAQUE_VALUE = r"""(\b\w+=["']?)(?![/%$]|[\d.,]+(?![^\s"'])|[A-Z_]+(?![^\s"']))[^\s"']{8,}"""
_LOGIN_FLAG = r"(?i)--([\w.-]*[-_.])?auth"
_IN_URL = r"(?i)://[^/\s:@]*:([^/\s@]+)@|://([^/\s:@]{32,})@|[?&](?:[\w-]+[-_])?(?:token|key|apikey|password|secret)=([^&#\s]+)"


def is_secret_name(name: str) -> bool:
    return bool(SURE_NAME.search(name) or re.search(_LIKELY_NAME, name))


def is_switch(value: str) -> bool:
    """Whether a value only turns something on or off, as in HF_HUB_DISABLE_IMPLICIT_TOKEN=1."""
    return value.lower() in ("0", "1", "true", "false")


def secrets_shown_by(text: str) -> set[str]:
    """Return the secrets that their own shape gives away, or the name that they are assigned to."""
    assigned = {value for name, value in re.findall(_ASSIGNMENT, text) if is_secret_name(name)}
    return assigned | {value for groups in re.findall(_BY_SHAPE, text) for value in groups if value}


def credentials_in(text: str) -> list[str]:
    """Return the same, longest first, and without what is more likely a setting, a path or a reference."""
    found = [each for each in secrets_shown_by(text) if len(each) >= SHORTEST_DISTINCT and each[0] not in "/$%*"]
    return sorted(found, key=len, reverse=True)


def secrets_in_urls(text: str) -> list[str]:
    """Return each password, and each token or key in a query."""
    urls = " ".join(re.findall(r"""://[^\s"']+""", text))
    found = [value for groups in re.findall(_IN_URL, urls) for value in groups]
    return [value for value in found if _may_be_literal(value)]


def secrets_in_command(argv: Sequence[str]) -> list[str]:
    """Return the secrets that are written out in a command line, longest first. A word may itself be a command."""
    text = " ".join(argv)
    found = {*credentials_in(text), *secrets_in_urls(text)}
    words = [word.strip("\"'") for word in text.split()]
    for previous, word in pairwise(["", *words]):
        if word.startswith("-"):
            flag, _, value = word.partition("=")
        else:
            flag = previous
            value = word
        takes_a_secret = SECRET_FLAG.fullmatch(flag) or re.fullmatch(_OTHER_SECRET_FLAG, flag)
        is_a_login = re.fullmatch(_LOGIN_FLAG, flag) and re.search(":[^/]", value)
        if (takes_a_secret or is_a_login) and _may_be_literal(value):
            found.add(value)
    return sorted(found, key=len, reverse=True)


def _may_be_literal(value: str) -> bool:
    """Whether it is more than a switch, a path, a reference to a variable, or a mask."""
    return bool(value) and not is_switch(value) and not re.match(r"/|\$\{\w+\}|\$[A-Z_]+$|\*+$", value)


def mask_likely_secrets(text: str, *, prose: bool = False) -> str:
    """Mask what is plainly a secret. With `prose`, ordinary words and small numbers are spared."""

    def mask(found: re.Match[str]) -> str:
        label = found["label"] or ""
        value = found[0].removeprefix(label)
        # In a sentence, what follows "--api-key" may just be its next word, and "token=5" is a count.
        is_next_word = label.endswith(" ") and re.fullmatch(r"[a-z]{1,10}\W?", value)
        is_count = re.fullmatch(r"token=[0-9]{1,5}\W?", found[0])
        if prose and (is_next_word or is_count):
            return found[0]
        return label + MASK

    text = re.sub(_LABELLED, mask, text)
    for credential in credentials_in(text):
        if not (prose and re.fullmatch("[a-z]{1,10}", credential)):
            text = text.replace(credential, MASK)
    if prose:
        return text
    return re.sub(_MORE_KEYS, r"\1", text)


def mask_unit(text: str) -> str:
    """Mask a unit that a person wrote. Any name may hide a secret there, so its variables' values go too."""

    def mask_variables(directive: re.Match[str]) -> str:
        return directive[1] + re.sub(_OPAQUE_VALUE, rf"\1{MASK}", directive[2])

    text = re.sub(r"(?m)^([ \t]*Environment[ \t]*=)((?:.*\\\n)*.*)", mask_variables, text)
    return mask_likely_secrets(mask_values(text, secrets_in_command([text])))


def mask_values(text: str, values: Iterable[str]) -> str:
    """Mask each of these known secrets. Give the longest first, since one may be part of another."""
    for value in values:
        if len(value) >= SHORTEST_DISTINCT:
            text = text.replace(value, MASK)
        elif not is_switch(value):
            text = re.sub(rf"(?<!\w){re.escape(value)}(?!\w)", MASK, text)
    # A server may print the end of its key after four stars.
    return re.sub(r"(?<=: )\*{4}[^*\s]\S*", MASK, text)


def mask_failure(failure: Failure, values: Sequence[str]) -> Failure:
    log_tail = tuple(mask_values(line, values) for line in failure.log_tail)
    return replace(failure, summary=mask_values(failure.summary, values), log_tail=log_tail)
