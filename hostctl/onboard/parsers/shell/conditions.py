"""`test`, `[` and `[[`. The answer is None where it depends on the machine, or on an unknown."""

import fnmatch
import operator
from collections.abc import Sequence

from hostctl.onboard.parsers.shell.syntax import Node
from hostctl.onboard.parsers.shell.words import Words
from hostctl.onboard.parsers.unknown import is_known, unset_as_empty

_NUMERIC = {name: getattr(operator, name[1:]) for name in ("-eq", "-ne", "-lt", "-le", "-gt", "-ge")}


def negate(answer: bool | None) -> bool | None:
    return None if answer is None else not answer


def test(words: Sequence[str]) -> bool | None:
    # A variable that is simply unset is what `[ -n "$X" ]` and `[ "$X" = 1 ]` ask about, and is empty there.
    words = [unset_as_empty(word) for word in words]
    if not is_known(*words):
        return None
    match words:
        case []:
            return False
        case [word] | ["-n", word]:
            return bool(word)
        case ["-z", word]:
            return not word
        case [left, "=" | "==" | "!=" as comparison, right]:
            return (left == right) != (comparison == "!=")
        case [left, comparison, right] if comparison in _NUMERIC and left.isdecimal() and right.isdecimal():
            return bool(_NUMERIC[comparison](int(left), int(right)))
        case ["!", *rest]:
            return negate(test(rest))
    return None


def double_bracket(node: Node, words: Words) -> bool | None:
    kind, action = node["Type"], str(node.get("Op"))
    if kind == "Word":
        return test([words.text(node)])
    if kind == "ParenTest":
        return double_bracket(node["X"], words)
    if action == "!":
        return negate(double_bracket(node["X"], words))
    if kind == "UnaryTest":
        return test([node["Op"], words.text(node["X"])])
    if action in ("&&", "||"):
        answers = {double_bracket(node["X"], words), double_bracket(node["Y"], words)}
        decisive = action == "||"
        return decisive if decisive in answers else None if None in answers else not decisive
    left, pattern = words.text(node["X"]), words.pattern(node["Y"])
    if action in ("=", "==", "!=") and is_known(left, pattern):
        return fnmatch.fnmatchcase(left, pattern) != (action == "!=")
    return test([left, node["Op"], words.text(node["Y"])])
