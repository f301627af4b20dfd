"""Walks a script's syntax tree and lists the commands that it would start. Nothing is run.

Where only running a condition would decide it, both its sides are walked, and a variable on which they disagree
becomes unknown.
"""

import fnmatch
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field

from hostctl.agent.frozen import frozen
from hostctl.errors import InvalidInput
from hostctl.onboard.parsers.imported import ImportContext, SourceCommand
from hostctl.onboard.parsers.shell import assignments, builtins
from hostctl.onboard.parsers.shell.conditions import Success, evaluate_double_bracket, evaluate_test, negate
from hostctl.onboard.parsers.shell.scope import Scope, merge_branches
from hostctl.onboard.parsers.shell.syntax import BadSyntax, Node, literal, parse
from hostctl.onboard.parsers.shell.words import Expander
from hostctl.onboard.parsers.unknown import is_known, plain, unknown

_MAX_STEPS = 20_000
_JUMPS = ("exit", "return", "break", "continue")
_ALWAYS_SUCCEED = ("echo", "printf", "mkdir", "sleep")
_CONDITIONAL = "it starts only under a condition that cannot be decided from the text"


def list_commands(text: str, context: ImportContext, start: SourceCommand) -> list[SourceCommand]:
    """Return what a script would start. `start` gives it its $0 and arguments, its variables and its folder."""
    values: dict[str, tuple[str, ...]] = {name: (value,) for name, value in start.env.items()}
    scope = Scope(context.environ, list(start.argv), values, set(start.env), start.cwd, context.is_callers_environ)
    walker = _ScriptWalker(text, context, scope)
    _catch_jump(lambda: walker.walk_block(parse(text).get("Stmts")), *_JUMPS)
    return walker.started


class _Jump(Exception):
    """An `exit`, `return`, `break` or `continue`, on its way out to what it ends."""

    def __init__(self, keyword: str) -> None:
        super().__init__(keyword)
        self.keyword = keyword


def _catch_jump(walk: Callable[[], Success], *keywords: str) -> Success:
    try:
        return walk()
    except _Jump as jump:
        if jump.keyword not in keywords:
            raise
        return None


@frozen
class _ShellFunction:
    body: Node
    script: str
    """The text that defines it, which may be a sourced file."""


@dataclass
class _ScriptWalker:
    script: str
    """The text that the nodes being walked were parsed from."""
    context: ImportContext
    scope: Scope
    started: list[SourceCommand] = field(default_factory=list)
    functions: dict[str, _ShellFunction] = field(default_factory=dict)
    output: list[str | None] = field(default_factory=list)
    """What each command has printed, or None where that is unknown."""
    undecided_depth: int = 0
    """How many conditions that could not be decided the walk is inside."""
    steps: int = 0

    @property
    def expand(self) -> Expander:
        return Expander(self.scope, self.script, self._substitute)

    def walk_block(self, statements: Sequence[Node] | None) -> Success:
        success: Success = True
        for statement in statements or ():
            success = self._walk_statement(statement)
        return success

    def _walk_statement(self, statement: Node) -> Success:
        self.steps += 1
        if self.steps > _MAX_STEPS:
            raise InvalidInput(f"the script runs past {_MAX_STEPS} steps; paste just the engine's command")
        node = statement.get("Cmd", {})
        if node.get("Type") == "CallExpr":
            success = self._walk_call(node, statement.get("Redirs", []))
        else:
            success = self._walk_compound(node)
        return negate(success) if statement.get("Negated") else success

    def _walk_compound(self, node: Node) -> Success:
        walkers: dict[str, Callable[[Node], Success]] = {
            "ArithmCmd": self._walk_arithmetic,
            "BinaryCmd": self._walk_binary,
            "Block": lambda node: self.walk_block(node.get("Stmts")),
            "CaseClause": lambda node: self._walk_case(self.expand.text(node["Word"]), node.get("Items", [])),
            "DeclClause": self._declare,
            "ForClause": self._walk_for,
            "FuncDecl": self._define_function,
            "IfClause": self._walk_if,
            "LetClause": self._walk_arithmetic,
            "Subshell": lambda node: self._walk_subshell(node.get("Stmts")),
            "TestClause": lambda node: evaluate_double_bracket(node["X"], self.expand),
            "TimeClause": lambda node: self._walk_statement(node.get("Stmt", {})),
            "WhileClause": lambda node: _catch_jump(lambda: self._walk_while(node), "break"),
        }
        walk = walkers.get(node.get("Type", ""))
        return walk(node) if walk else None

    def _branch(self, condition: Success, then: Callable[[], Success], otherwise: Callable[[], Success]) -> Success:
        """Walk the side that the condition chooses, or both if it cannot be decided."""
        if condition is not None:
            return then() if condition else otherwise()
        before = self.scope
        scopes_that_go_on = []
        jumps = []
        self.undecided_depth += 1
        for side in (then, otherwise):
            self.scope = before.fork()
            try:
                side()
                scopes_that_go_on.append(self.scope)
            except _Jump as jump:
                jumps.append(jump)
        self.undecided_depth -= 1
        if not scopes_that_go_on:
            raise jumps[-1]
        self.scope = merge_branches(scopes_that_go_on[0], scopes_that_go_on[-1])
        return None

    def _walk_subshell(self, statements: Sequence[Node] | None) -> Success:
        outer_scope = self.scope
        self.scope = outer_scope.fork()
        success = _catch_jump(lambda: self.walk_block(statements), *_JUMPS)
        self.scope = outer_scope
        return success

    def _substitute(self, node: Node) -> str | None:
        """Return the output of a `$(...)`, or None if it is unknown."""
        outer_output = self.output
        outer_started = self.started
        self.output = []
        self.started = []
        self._walk_subshell(node.get("Stmts"))
        printed = self.output
        self.output = outer_output
        # Of what runs in there, only `ID=$(docker run -d ...)` starts a service.
        self.started = outer_started + [command for command in self.started if "run" in command.argv[1:3]]
        if None in printed:
            return None
        return "".join(text for text in printed if text).rstrip("\n")

    def _walk_binary(self, node: Node) -> Success:
        if node["Op"] == "&&":
            return self._branch(self._walk_statement(node["X"]), lambda: self._walk_statement(node["Y"]), lambda: False)
        if node["Op"] == "||":
            return self._branch(self._walk_statement(node["X"]), lambda: True, lambda: self._walk_statement(node["Y"]))
        # It is a pipe.
        self._walk_subshell([node["X"]])
        self._walk_subshell([node["Y"]])
        self.output.append(None)
        return None

    def _walk_if(self, node: Node | None) -> Success:
        if node is None:
            return True
        condition = self.walk_block(node.get("Cond"))
        return self._branch(
            condition, lambda: self.walk_block(node.get("Then")), lambda: self._walk_if(node.get("Else"))
        )

    def _walk_case(self, word: str, items: Sequence[Node]) -> Success:
        if not items:
            return True
        first, *rest = items
        patterns = [self.expand.pattern(pattern) for pattern in first["Patterns"]]
        matches: Success = None
        if is_known(word) or "*" in patterns:
            matches = any(fnmatch.fnmatchcase(word, pattern) for pattern in patterns)
        return self._branch(matches, lambda: self.walk_block(first.get("Stmts")), lambda: self._walk_case(word, rest))

    def _walk_for(self, node: Node) -> Success:
        loop = node["Loop"]
        name = literal(loop.get("Name")) or "_"
        items = self.expand.fields(loop.get("Items", [])) if "InPos" in loop else self.scope.arguments[1:]
        has_wildcards = any(set(item) & set("*?{") for item in items)
        if loop["Type"] != "WordIter" or not is_known(*items) or has_wildcards:
            self.scope.set(name, unknown(f"${{{name}}} (set by a loop)"))
            return self._walk_possible_round(node)

        def walk_rounds() -> Success:
            for item in items:
                self.scope.set(name, item)
                self._walk_round(node)
            return True

        return _catch_jump(walk_rounds, "break")

    def _walk_while(self, node: Node) -> Success:
        while True:
            goes_on = self.walk_block(node.get("Cond"))
            if node.get("Until"):
                goes_on = negate(goes_on)
            if goes_on is None:
                return self._walk_possible_round(node)
            if not goes_on:
                return True
            arguments_before = list(self.scope.arguments)
            self._walk_round(node)
            # Only a loop over the script's arguments moves on. Any other waits, or restarts its server.
            if self.scope.arguments == arguments_before:
                return True

    def _walk_round(self, loop: Node) -> Success:
        return _catch_jump(lambda: self.walk_block(loop.get("Do")), "continue")

    def _walk_possible_round(self, loop: Node) -> Success:
        """Walk a loop whose rounds cannot be counted, as if it ran once or never."""
        return self._branch(None, lambda: _catch_jump(lambda: self._walk_round(loop), "break"), lambda: True)

    def _define_function(self, node: Node) -> Success:
        self.functions[literal(node.get("Name"))] = _ShellFunction(node["Body"], self.script)
        return True

    def _walk_arithmetic(self, node: Node) -> Success:
        assignments.forget_arithmetic_targets(node, self.expand)
        return None

    def _declare(self, node: Node) -> Success:
        assignments.declare(node, self.expand)
        return True

    def _walk_call(self, node: Node, redirections: Sequence[Node]) -> Success:
        argv = self.expand.fields(node.get("Args", []))
        if not argv:
            for assignment in node.get("Assigns", []):
                assignments.assign(assignment, self.expand)
            return True
        if argv[0] in self.functions:
            return self._call_function(argv)
        if builtins.change_scope(argv, self.scope):
            return True
        if argv[0] in _JUMPS and not (argv[0] == "exit" and self.context.past_exits):
            raise _Jump(argv[0])
        match argv:
            case ["true" | ":" | "false" as name, *_]:
                return name != "false"
            case ["[", *words, "]"] | ["test", *words]:
                return self._test(words)
            case ["source" | ".", path, *_]:
                file = SourceCommand(tuple(argv), cwd=self.scope.cwd).locate(path, self.context)
                return self._include(self.context.read(file), argv)
            case ["eval", *words]:
                return self._include(" ".join(words), argv)
        return self._start_program(argv, node.get("Assigns", []), redirections)

    def _test(self, words: Sequence[str]) -> Success:
        success = evaluate_test(words)
        if success is None:
            # What a `$(...)` prints around a test that cannot be decided is unknown too.
            self.output.append(None)
        return success

    def _call_function(self, argv: list[str]) -> Success:
        function = self.functions[argv[0]]
        outer_script = self.script
        outer_arguments = self.scope.arguments
        outer_shadowed = self.scope.shadowed
        self.script = function.script
        self.scope.arguments = [outer_arguments[0], *argv[1:]]
        self.scope.shadowed = {}
        try:
            return _catch_jump(lambda: self._walk_statement(function.body), "return")
        finally:
            self.scope.drop_locals()
            self.script = outer_script
            self.scope.arguments = outer_arguments
            self.scope.shadowed = outer_shadowed

    def _include(self, text: str | None, argv: list[str]) -> Success:
        """Walk the text of a `source` or an `eval`."""
        if text is None or not _is_valid(text):
            self.scope.warnings.append(f"skipped `{plain(' '.join(argv[:2]))}`, which could not be read")
            return True
        outer_script = self.script
        self.script = text
        try:
            return _catch_jump(lambda: self.walk_block(parse(text).get("Stmts")), "return")
        finally:
            self.script = outer_script

    def _start_program(self, argv: list[str], prefixes: Sequence[Node], redirections: Sequence[Node]) -> Success:
        env = self._environment_with(prefixes)
        warnings = list(self.scope.warnings)
        if self.undecided_depth:
            warnings.append(_CONDITIONAL)
        stdin = None
        for redirection in redirections:
            target = self.expand.text(redirection["Word"])
            if "Hdoc" in redirection:
                stdin = self._here_document(redirection)
            elif redirection["Op"] in (">", ">>", "&>", "&>>") and target != "/dev/null":
                warnings.append(f"not carried over: output to {plain(target)}; it goes to the journal")
        self.started.append(SourceCommand(tuple(argv), env, self.scope.cwd, stdin, tuple(dict.fromkeys(warnings))))
        self.output.append(None if redirections else builtins.predict_output(argv, self.scope))
        if argv[0] == "exec" and len(argv) > 1:
            raise _Jump("exit")
        return True if argv[0] in _ALWAYS_SUCCEED else None

    def _environment_with(self, prefixes: Sequence[Node]) -> dict[str, str]:
        """Return the environment of `A=1 B=2 program`, whose assignments do not last."""
        outer_scope = self.scope
        self.scope = outer_scope.fork()
        for assignment in prefixes:
            self.scope.exported.add(assignments.assign(assignment, self.expand))
        env = self.scope.environment()
        self.scope = outer_scope
        return env

    def _here_document(self, redirection: Node) -> str:
        parts = redirection["Hdoc"].get("Parts", [])
        is_marker_quoted = any(part["Type"] != "Lit" for part in redirection["Word"]["Parts"])
        if is_marker_quoted:
            return "".join(literal(part) for part in parts)
        return self.expand.text({"Parts": [{"Type": "DblQuoted", "Parts": parts}]})


def _is_valid(text: str) -> bool:
    try:
        parse(text)
    except BadSyntax:
        return False
    return True
