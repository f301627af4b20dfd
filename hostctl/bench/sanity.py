"""Questions that show a broken quant or chat template. A reply is read, and never run."""

import ast
import json
import re
import textwrap
import warnings
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from functools import partial
from typing import Any

from hostctl.history.benchmarks.results import Answer

KEPT_CHARACTERS = 400
READ_CHARACTERS = 20_000

# A server without a reasoning parser leaves the thinking in the reply, and its template may have opened it already.
_THINKING_ENDS = re.compile(r"</think>|\[/THINK\]|<\|channel\|>final<\|message\|>|<channel\|>")
_NUMBER = re.compile(r"(?P<number>\d*\.\d+|\d+)(?P<cents> ?(?:¢|cents?\b))?")
_THOUSANDS = re.compile(r"(?<=\d)(?:,|\{,\}|\\,|[\u2009\u202f])(?=\d{3}\b)")
_CODE = re.compile(r"```[^\n]*\n(.*?)```", re.DOTALL)
_FUNCTION = re.compile(r"^([ \t]*)def fib\b.*(?:\n(?:\1[ \t].*|[ \t\r]*$))*", re.MULTILINE)


def _number(expected: float, passed_over: tuple[float, ...], answer: str) -> str | None:
    """The last number counts, other than those of the question and those that the reply denies."""
    text = (re.findall(r"\\boxed\{(.*)\}", answer) or [answer])[-1]
    text = re.sub(r"\bnot \$?[\d.]+", "", _THOUSANDS.sub("", text).lower().replace("five cents", "5 cents"))
    numbers = [float(found["number"]) / (100 if found["cents"] else 1) for found in _NUMBER.finditer(text)]
    said = [number for number in numbers if number not in passed_over]
    if not said:
        return "gave no answer"
    return None if said[-1] == expected else f"said {said[-1]:g}, not {expected:g}"


def _json_object(answer: str) -> str | None:
    try:
        document = json.loads((_CODE.findall(answer) or [answer])[-1])
    except (ValueError, RecursionError):
        return "is not JSON"
    wanted = {"name": "calc", "language": "python", "functions": ["add", "sub"], "tests_pass": True}
    if not isinstance(document, dict):
        return "is not an object"
    wrong = [key for key, value in wanted.items() if json.dumps(document.get(key)).lower() != json.dumps(value)]
    return f"has {', '.join(wrong)} wrong" if wrong else None


def _iterative_fib(answer: str) -> str | None:
    """Its shape is checked. Whether it is off by one would take running it."""
    sources = [found[0] for found in _FUNCTION.finditer(answer)]
    if not sources:
        return "defines no fib"
    try:
        with warnings.catch_warnings(action="ignore"):
            function = ast.parse(textwrap.dedent(sources[-1])).body[0]
    except (SyntaxError, ValueError, RecursionError, MemoryError):
        return "is not valid Python"
    return next(_faults(list(ast.walk(function))), None)


def _faults(nodes: list[ast.AST]) -> Iterator[str]:
    loops = [inner for node in nodes if isinstance(node, ast.For | ast.While) for inner in ast.walk(node)]
    names = {node.id for node in nodes if isinstance(node, ast.Name)}
    if "fib" in {node.func.id for node in nodes if isinstance(node, ast.Call) and isinstance(node.func, ast.Name)}:
        yield "calls itself"
    if not any(isinstance(node, ast.Add) for node in loops):
        yield "has no loop that adds"
    if not names & {node.arg for node in nodes if isinstance(node, ast.arg)}:
        yield "ignores n"
    if not any(isinstance(node, ast.Return) and not isinstance(node.value, ast.Constant | None) for node in nodes):
        yield "returns no result"


@dataclass(frozen=True)
class Question:
    name: str
    text: str
    fault_in: Callable[[str], str | None]


QUESTIONS = (
    Question("17 * 19", "What is 17 * 19? Reply with the number only.", partial(_number, 323, (17, 19))),
    Question("123 * 45", "What is 123 * 45? Reply with the number only.", partial(_number, 5535, (123, 45))),
    Question(
        "JSON object",
        "A project called calc is written in python, has the functions add and sub, and its tests pass. Describe it "
        "as one JSON object with the keys name, language, functions (a list of names) and tests_pass (a boolean). "
        "Reply with the JSON only.",
        _json_object,
    ),
    Question(
        "fib(n)",
        "Write a Python function fib(n) that returns the nth Fibonacci number. Use a loop, not recursion. "
        "Reply with the code only.",
        _iterative_fib,
    ),
    Question(
        "bat and ball",
        "A bat and a ball cost $1.10 together. The bat costs $1.00 more than the ball. How much is the ball? "
        "Reply with the amount in dollars only.",
        partial(_number, 0.05, (1.1, 1, 1.05)),
    ),
)


def grade(question: Question, reply: Mapping[str, Any]) -> Answer:
    """A model that was stopped before it had answered has neither passed nor failed."""
    if "error" in reply:
        return Answer(question.name, question.text, None, reply["error"], "")
    answer = _THINKING_ENDS.split(reply["content"])[-1].strip()
    if reply["cut_off"]:
        remark = f"cut off after {reply['completion_tokens']} tokens"
        return Answer(question.name, question.text, None, remark, answer[-KEPT_CHARACTERS:])
    fault = question.fault_in(answer[-READ_CHARACTERS:])
    return Answer(question.name, question.text, fault is None, fault, answer[-KEPT_CHARACTERS:])
