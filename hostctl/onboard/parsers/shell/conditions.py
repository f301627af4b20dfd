"""`test`, `[` and `[[`."""

import fnmatch
import operator
from collections.abc import Sequence

from hostctl.onboard.parsers.shell.syntax import Node
from hostctl.onboard.parsers.shell.words import Expander
from hostctl.onboard.parsers.unknown import is_known, unset_as_empty

Success = bool | None
"""Whether a command succeeds. It is None where that depends on the machine, or on an unknown."""

_NUMERIC = {
    "-eq": operator.eq,
    "-ne": operator.ne,
    "-lt": operator.lt,
    "-le": operator.le,
    "-gt": operator.gt,
    "-ge": operator.ge,
}


def negate(success: Success) -> Success:
    return None if success is None else not success


def evaluate_test(words: Sequence[str]) -> Success:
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
        case [left, "=" | "==", right]:
            return left == right
        case [left, "!=", right]:
            return left != right
        case [left, comparison, right] if comparison in _NUMERIC and left.isdecimal() and right.isdecimal():
            return bool(_NUMERIC[comparison](int(left), int(right)))
        case ["!", *rest]:
            return negate(evaluate_test(rest))
    return None


def evaluate_double_bracket(node: Node, expand: Expander) -> Success:
    kind = node["Type"]
    if kind == "Word":
        return evaluate_test([expand.text(node)])
    if kind == "ParenTest":
        return evaluate_double_bracket(node["X"], expand)
    operation = node["Op"]
    if operation == "!":
        return negate(evaluate_double_bracket(node["X"], expand))
    if kind == "UnaryTest":
        return evaluate_test([operation, expand.text(node["X"])])
    if operation in ("&&", "||"):
        sides = [evaluate_double_bracket(node["X"], expand), evaluate_double_bracket(node["Y"], expand)]
        return _both(sides) if operation == "&&" else _either(sides)
    left = expand.text(node["X"])
    pattern = expand.pattern(node["Y"])
    if operation in ("=", "==", "!=") and is_known(left, pattern):
        matches = fnmatch.fnmatchcase(left, pattern)
        return not matches if operation == "!=" else matches
    return evaluate_test([left, operation, expand.text(node["Y"])])


def _both(sides: Sequence[Success]) -> Success:
    if False in sides:
        return False
    return None if None in sides else True


def _either(sides: Sequence[Success]) -> Success:
    if True in sides:
        return True
    return None if None in sides else False
