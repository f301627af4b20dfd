"""Reading what a program prints when it is asked about its flags. Pure."""

import difflib
import re

from hostctl.agent.frozen import frozen
from hostctl.agent.messages.flags import FlagQuery, Objection

REMOVED = "flag-removed"
UNKNOWN = "flag-unknown"
CONFLICT = "flag-conflict"

# This finds where an option is defined, and not where a description mentions it. Two spaces start the description.
_DEFINITION = re.compile(r"^ {0,8}(-(?:, +| (?! )|[^ \n])*)(.*)", re.MULTILINE)
_NAME = re.compile(r"(?:^|, +| \| )(--?[A-Za-z][\w-]*)")
_COLOUR = re.compile(r"\x1b\[[0-9;]*m")
_COMPLAINT = re.compile(r".*(?:error|invalid|unknown|unrecognized).*", re.IGNORECASE)
_QUOTED_FLAG = re.compile(r"'-[\w-]+'")


@frozen
class Answer:
    status: int | None
    """It is None if the program did not end."""
    text: str

    @property
    def last_line(self) -> str:
        return self.text.strip().rpartition("\n")[2][:200]


def flags_in(help_text: str) -> dict[str, bool]:
    """Return each flag that a help defines, and whether it works. Some are listed only to say that they are gone."""
    return {
        name.replace("_", "-"): "has been removed" not in names + description
        for names, description in _DEFINITION.findall(_COLOUR.sub("", help_text))
        for name in _NAME.findall(names)
    }


def unlisted_flags(query: FlagQuery, listed: dict[str, bool], program: str) -> dict[str, Objection]:
    """Return an objection to each of the service's flags that the help does not list as working, by its spelling."""
    working = [name for name, works in listed.items() if works]
    objections = {}
    for spelling, instead in query.flags.items():
        name = spelling.replace("_", "-")
        if query.abbreviates:
            name = name.partition(".")[0]
            if _argparse_takes(name, working, was_dropped=bool(instead)):
                continue
        if name in working:
            continue
        nearest = difflib.get_close_matches(name, working, n=1)
        advice = f"did you mean {nearest[0]}?" if nearest else "see its --help"
        if instead or name in listed:
            objections[spelling] = Objection(REMOVED, f"{program} no longer takes {spelling}", instead or advice)
        else:
            objections[spelling] = Objection(UNKNOWN, f"{program} does not take {spelling}", advice)
    return objections


def objection_to_values(query: FlagQuery, words: list[str], answer: Answer, program: str) -> Objection | None:
    """Return what a dry run with these words shows to be wrong with their values."""
    if answer.status == 0:
        if words and _is_shown_with_a_value(words[-1], answer.text):
            return Objection(CONFLICT, f"{words[-1]} has no value", "give it one")
        return None
    for complaint in _COMPLAINT.findall(answer.text):
        for word in words:
            if re.search(rf"(?<![\w-]){re.escape(word)}(?![\w-])", complaint):
                return _objection_to_word(query, word, complaint, program)
    message = f"its flags' values were not checked: {program} failed with {answer.last_line or 'no message'}"
    return Objection(UNKNOWN, message, "a wrong value will show only at its start", is_certain=False)


def _argparse_takes(name: str, working: list[str], *, was_dropped: bool) -> bool:
    """argparse takes the start of one flag for the whole, and a value that is joined to a letter, as in -O3."""
    if not was_dropped and len([known for known in working if known.startswith(name)]) == 1:
        return True
    is_short = name[1] != "-"
    return is_short and name[:2] in (*working, "-O")


def _is_shown_with_a_value(flag: str, help_text: str) -> bool:
    """The last flag swallowed --version if the help came instead. A wrapper may always print it, hence this test."""
    return re.search(rf"^(?:-\S+, +)*{re.escape(flag)}(?:, +-\S+)* [^\s-]", help_text, re.MULTILINE) is not None


def _objection_to_word(query: FlagQuery, word: str, complaint: str, program: str) -> Objection:
    message = f"{program} says: {complaint.strip()[:300]}"
    if "invalid argument" in complaint:
        return Objection(UNKNOWN, message, "write each flag and each value as a word of its own")
    swallowed_a_flag = _QUOTED_FLAG.search(complaint) is not None
    is_certain = query.as_in_unit or swallowed_a_flag
    if instead := query.flags.get(word):
        return Objection(REMOVED, message, instead, is_certain)
    fix = f"give {word} a value" if swallowed_a_flag else f"correct {word}"
    return Objection(CONFLICT, message, fix, is_certain)
