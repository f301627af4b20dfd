"""The statements that set variables: `name=value`, `export` and its relatives, and arithmetic."""

import re

from hostctl.onboard.parsers.shell.scope import Scope
from hostctl.onboard.parsers.shell.syntax import Node, literal, source_text
from hostctl.onboard.parsers.shell.words import Expander
from hostctl.onboard.parsers.unknown import is_known, plain, unknown

_ARITHMETIC_TARGET = re.compile(r"\b([A-Za-z_]\w*+)\s*(?:[-+*/%]?=(?!=)|\+\+|--)|(?:\+\+|--)([A-Za-z_]\w*)")


def assign(node: Node, expand: Expander) -> str:
    """Apply one assignment to the expander's scope, and return the variable's name."""
    scope = expand.scope
    name = literal(node["Name"])
    before: tuple[str, ...] = ()
    if node.get("Append"):
        before = scope.get(name) or ()
    if "Index" in node:
        scope.set(name, unknown(f"${{{name}}} (set by index)"))
    elif "Array" in node:
        elements = [element.get("Value", {}) for element in node["Array"].get("Elems", [])]
        scope.set(name, *before, *expand.fields(elements))
    elif not node.get("Naked"):
        prefix = before[0] if before else ""
        scope.set(name, prefix + expand.text(node.get("Value")))
    return name


def declare(node: Node, expand: Expander) -> None:
    """Apply an `export`, `local`, `declare`, `typeset` or `readonly`."""
    scope = expand.scope
    keyword = literal(node["Variant"])
    exports = keyword == "export"
    is_local = keyword in ("local", "declare", "typeset") and scope.shadowed is not None
    for argument in node.get("Args", []):
        if "Name" in argument:
            if is_local:
                _make_local(argument, scope)
            names = [assign(argument, expand)]
        else:
            # It is an option, or words that only expansion makes into assignments.
            words = expand.fields([argument["Value"]])
            options = "".join(word for word in words if word.startswith("-"))
            if "x" in options:
                exports = True
            if "g" in options:
                is_local = False
            names = [_assign_word(word, scope) for word in words if not word.startswith("-")]
        if exports:
            scope.exported.update(names)


def forget_arithmetic_targets(node: Node, expand: Expander) -> None:
    """Make each variable unknown that a `((...))` or a `let` sets."""
    for match in _ARITHMETIC_TARGET.finditer(source_text(node, expand.script)):
        name = match[1] or match[2]
        expand.scope.set(name, unknown(f"${{{name}}} (set by arithmetic)"))


def _make_local(assignment: Node, scope: Scope) -> None:
    name = literal(assignment["Name"])
    scope.make_local(name)
    if assignment.get("Naked"):
        scope.unset(name)


def _assign_word(word: str, scope: Scope) -> str:
    name, equals, value = word.partition("=")
    if equals:
        scope.set(name, value)
    elif not is_known(word):
        scope.warnings.append(f"`export {plain(word)}` cannot be followed, so variables may be missing")
    return name
