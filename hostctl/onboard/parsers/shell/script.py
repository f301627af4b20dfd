"""Walks a script's syntax tree and lists the commands that it would start.

A statement's status is True, False, or None where only running it would tell. Both sides of such a condition are
walked, and a variable on which they disagree becomes unknown.
"""

import fnmatch
import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace

from hostctl.errors import InvalidInput
from hostctl.onboard.parsers.imported import ImportContext, SourceCommand
from hostctl.onboard.parsers.shell import builtins, conditions
from hostctl.onboard.parsers.shell.scope import Scope, either
from hostctl.onboard.parsers.shell.syntax import BadSyntax, Node, literal, parse, source_of
from hostctl.onboard.parsers.shell.words import Words
from hostctl.onboard.parsers.unknown import is_known, plain, unknown

Status = bool | None
_MAX_STEPS = 20_000
_ARITHMETIC_TARGET = re.compile(r"\b([A-Za-z_]\w*+)\s*(?:[-+*/%]?=(?!=)|\+\+|--)|(?:\+\+|--)([A-Za-z_]\w*)")
_CONDITIONAL = "it starts only under a condition that cannot be decided from the text"


class _Leave(Exception):
    """`exit`, `exec`, `return`, `break` or `continue`."""


def commands_of(text: str, around: ImportContext, start: SourceCommand) -> list[SourceCommand]:
    """`start` gives the script its $0 and arguments, its variables and its folder."""
    values: dict[str, tuple[str, ...]] = {name: (value,) for name, value in start.env.items()}
    walk = _Walk(text, around, Scope(around.environ, list(start.argv), values, set(start.env), start.cwd))
    walk.until_left(lambda: walk.block(parse(text).get("Stmts")), "exit", "return", "break", "continue")
    return walk.started


@dataclass
class _Walk:
    script: str
    around: ImportContext
    scope: Scope
    started: list[SourceCommand] = field(default_factory=list)
    functions: dict[str, tuple[Node, str]] = field(default_factory=dict)
    output: list[str | None] = field(default_factory=list)
    doubts: int = 0
    steps: int = 0

    @property
    def words(self) -> Words:
        return Words(self.scope, self.script, self.substitution)

    def block(self, statements: Sequence[Node] | None) -> Status:
        status: Status = True
        for statement in statements or ():
            status = self.statement(statement)
        return status

    def statement(self, statement: Node) -> Status:
        self.steps += 1
        if self.steps > _MAX_STEPS:
            raise InvalidInput(f"the script runs past {_MAX_STEPS} steps; paste just the engine's command")
        node = statement.get("Cmd", {})
        is_call = node.get("Type") == "CallExpr"
        status = self.call(node, statement.get("Redirs", [])) if is_call else self.compound(node)
        return conditions.negate(status) if statement.get("Negated") else status

    def compound(self, node: Node) -> Status:
        handlers: dict[str, Callable[[Node], Status]] = {
            "ArithmCmd": self.arithmetic,
            "BinaryCmd": self.binary,
            "Block": lambda node: self.block(node.get("Stmts")),
            "CaseClause": lambda node: self.case(self.words.text(node["Word"]), node.get("Items", [])),
            "DeclClause": self.declare,
            "ForClause": self.for_loop,
            "FuncDecl": self.define,
            "IfClause": self.if_clause,
            "LetClause": self.arithmetic,
            "Subshell": lambda node: self.subshell(node.get("Stmts")),
            "TestClause": lambda node: conditions.double_bracket(node["X"], self.words),
            "TimeClause": lambda node: self.statement(node.get("Stmt", {})),
            "WhileClause": self.while_loop,
        }
        return handlers[node["Type"]](node) if node.get("Type") in handlers else None

    def branch(self, status: Status, then: Callable[[], Status], otherwise: Callable[[], Status]) -> Status:
        if status is not None:
            return then() if status else otherwise()
        before, survivors, left = self.scope, [], _Leave()
        self.doubts += 1
        for side in (then, otherwise):
            self.scope = before.fork()
            try:
                side()
                survivors.append(self.scope)
            except _Leave as leave:
                left = leave
        self.doubts -= 1
        if not survivors:
            raise left
        self.scope = either(survivors[0], survivors[-1])
        return None

    def until_left(self, walk: Callable[[], Status], *ways: str) -> Status:
        try:
            return walk()
        except _Leave as leave:
            if str(leave) not in ways:
                raise
            return None

    def subshell(self, statements: Sequence[Node] | None) -> Status:
        outer, self.scope = self.scope, self.scope.fork()
        status = self.until_left(lambda: self.block(statements), "exit", "return", "break", "continue")
        self.scope = outer
        return status

    def substitution(self, node: Node) -> str | None:
        outer, self.output = (self.output, self.started), []
        self.started = []
        self.subshell(node.get("Stmts"))
        output = self.output
        # Of what runs in there, only `ID=$(docker run -d ...)` starts a service.
        self.output, self.started = outer[0], outer[1] + [each for each in self.started if "run" in each.argv[1:3]]
        return None if None in output else "".join(filter(None, output)).rstrip("\n")

    def binary(self, node: Node) -> Status:
        if node["Op"] not in ("&&", "||"):
            self.subshell([node["X"]])
            self.subshell([node["Y"]])
            self.output.append(None)
            return None
        first = self.statement(node["X"])
        if node["Op"] == "||":
            return self.branch(first, lambda: True, lambda: self.statement(node["Y"]))
        return self.branch(first, lambda: self.statement(node["Y"]), lambda: False)

    def if_clause(self, node: Node | None) -> Status:
        if node is None:
            return True
        status = self.block(node.get("Cond"))
        return self.branch(status, lambda: self.block(node.get("Then")), lambda: self.if_clause(node.get("Else")))

    def case(self, word: str, items: Sequence[Node]) -> Status:
        if not items:
            return True
        patterns = [self.words.pattern(pattern) for pattern in items[0]["Patterns"]]
        matches = any(fnmatch.fnmatchcase(word, pattern) for pattern in patterns)
        status = matches if is_known(word) or "*" in patterns else None
        return self.branch(status, lambda: self.block(items[0].get("Stmts")), lambda: self.case(word, items[1:]))

    def for_loop(self, node: Node) -> Status:
        loop = node["Loop"]
        items = self.words.fields(loop.get("Items", [])) if "InPos" in loop else self.scope.arguments[1:]
        if loop["Type"] != "WordIter" or not is_known(*items) or any(set(item) & set("*?{") for item in items):
            name = literal(loop.get("Name")) or "_"
            self.scope.set(name, unknown(f"${{{name}}} (set by a loop)"))
            return self.branch(None, lambda: self.round_of(node, "break"), lambda: True)

        def rounds() -> Status:
            for item in items:
                self.scope.set(literal(loop["Name"]), item)
                self.round_of(node)
            return True

        return self.until_left(rounds, "break")

    def while_loop(self, node: Node) -> Status:
        def rounds() -> Status:
            while True:
                status = self.block(node.get("Cond"))
                status = conditions.negate(status) if node.get("Until") else status
                if not status:
                    return self.branch(status, lambda: self.round_of(node, "break"), lambda: True)
                before = self.scope.arguments[:]
                self.round_of(node)
                # Only a loop over the script's arguments moves on. Any other waits, or restarts its server.
                if self.scope.arguments == before:
                    return True

        return self.until_left(rounds, "break")

    def round_of(self, loop: Node, *ways_out: str) -> Status:
        return self.until_left(lambda: self.block(loop.get("Do")), "continue", *ways_out)

    def define(self, node: Node) -> Status:
        self.functions[literal(node.get("Name"))] = node["Body"], self.script
        return True

    def arithmetic(self, node: Node) -> Status:
        for name in map("".join, _ARITHMETIC_TARGET.findall(source_of(node, self.script))):
            self.scope.set(name, unknown(f"${{{name}}} (set by arithmetic)"))
        return None

    def declare(self, node: Node) -> Status:
        exports = literal(node["Variant"]) == "export"
        is_local = literal(node["Variant"]) in ("local", "declare", "typeset") and self.scope.shadowed is not None
        for assignment in node.get("Args", []):
            if "Name" in assignment:
                if is_local:
                    self.scope.make_local(literal(assignment["Name"]))
                    self.scope.values |= {literal(assignment["Name"]): ()} if assignment.get("Naked") else {}
                names = [self.assign(assignment)]
            else:
                words = self.words.fields([assignment["Value"]])
                options = "".join(word for word in words if word.startswith("-"))
                exports, is_local = exports or "x" in options, is_local and "g" not in options
                names = [self.assign_word(word) for word in words if not word.startswith("-")]
            self.scope.exported.update(names if exports else ())
        return True

    def assign(self, node: Node) -> str:
        name = literal(node["Name"])
        before = (self.scope.get(name) or ()) if node.get("Append") else ()
        if "Index" in node:
            self.scope.set(name, unknown(f"${{{name}}} (set by index)"))
        elif "Array" in node:
            elements = [element.get("Value", {}) for element in node["Array"].get("Elems", [])]
            self.scope.set(name, *before, *self.words.fields(elements))
        elif not node.get("Naked"):
            self.scope.set(name, "".join(before[:1]) + self.words.text(node.get("Value")))
        return name

    def assign_word(self, word: str) -> str:
        name, equals, value = word.partition("=")
        if equals:
            self.scope.set(name, value)
        elif not is_known(word):
            self.scope.warnings.append(f"`export {plain(word)}` cannot be followed, so variables may be missing")
        return name

    def call(self, node: Node, redirections: Sequence[Node]) -> Status:
        argv = self.words.fields(node.get("Args", []))
        if not argv:
            for assignment in node.get("Assigns", []):
                self.assign(assignment)
            return True
        if argv[0] in self.functions:
            return self.function(argv)
        if builtins.change_scope(argv, self.scope):
            return True
        match argv:
            case ["exit" | "return" | "break" | "continue" as way, *_] if way != "exit" or not self.around.past_exits:
                raise _Leave(way)
            case ["true" | ":" | "false" as name, *_]:
                return name != "false"
            case ["[", *words, "]"] | ["test", *words]:
                answer = conditions.test(words)
                self.output += [None] * (answer is None)
                return answer
            case ["source" | ".", path, *_]:
                return self.included(
                    self.around.read(SourceCommand((), cwd=self.scope.cwd).locate(path, self.around)), argv
                )
            case ["eval", *words]:
                return self.included(" ".join(words), argv)
        return self.start(argv, node.get("Assigns", []), redirections)

    def function(self, argv: list[str]) -> Status:
        outer = self.script, self.scope.arguments, self.scope.shadowed
        body, self.script = self.functions[argv[0]]
        self.scope.arguments, self.scope.shadowed = [outer[1][0], *argv[1:]], {}
        try:
            return self.until_left(lambda: self.statement(body), "return")
        finally:
            self.scope.drop_locals()
            self.script, self.scope.arguments, self.scope.shadowed = outer

    def included(self, text: str | None, argv: list[str]) -> Status:
        try:
            tree = None if text is None else parse(text)
        except BadSyntax:
            tree = None
        if text is None or tree is None:
            self.scope.warnings.append(f"skipped `{plain(' '.join(argv[:2]))}`, which could not be read")
            return True
        outer, self.script = self.script, text
        try:
            return self.until_left(lambda: self.block(tree.get("Stmts")), "return")
        finally:
            self.script = outer

    def start(self, argv: list[str], assignments: Sequence[Node], redirections: Sequence[Node]) -> Status:
        outer, self.scope = self.scope, self.scope.fork()
        self.scope.exported.update([self.assign(assignment) for assignment in assignments])
        command = SourceCommand(tuple(argv), self.scope.environment(), self.scope.cwd)
        self.scope = outer
        warnings = list(self.scope.warnings) + [_CONDITIONAL] * bool(self.doubts)
        for redirection in redirections:
            target = self.words.text(redirection["Word"])
            if "Hdoc" in redirection:
                command = replace(command, stdin=self.here_document(redirection))
            elif redirection["Op"] in (">", ">>", "&>", "&>>") and target != "/dev/null":
                warnings.append(f"not carried over: output to {plain(target)}; it goes to the journal")
        self.started.append(replace(command, warnings=tuple(dict.fromkeys(warnings))))
        self.output.append(None if redirections else builtins.output_of(argv, self.scope))
        if argv[0] == "exec" and argv[1:]:
            raise _Leave("exit")
        return True if argv[0] in ("echo", "printf", "mkdir", "sleep") else None

    def here_document(self, redirection: Node) -> str:
        parts = redirection["Hdoc"].get("Parts", [])
        if any(part["Type"] != "Lit" for part in redirection["Word"]["Parts"]):
            return "".join(map(literal, parts))
        return self.words.text({"Parts": [{"Type": "DblQuoted", "Parts": parts}]})
