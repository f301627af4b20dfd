"""Questions that show a broken quant or chat template. A reply is read, and never run."""

import ast
import json
import re
import textwrap
import warnings
from collections.abc import Callable, Iterator
from functools import partial

from hostctl.agent.frozen import frozen
from hostctl.agent.messages.bench import ChatReply, FailedReply
from hostctl.history.benchmarks.results import GradedAnswer

KEPT_CHARACTERS = 400
READ_CHARACTERS = 20_000

# A server without a reasoning parser leaves the thinking in the reply, and its template may have opened it already.
_THINKING_ENDS = re.compile(r"</think>|\[/THINK\]|<\|channel\|>final<\|message\|>|<channel\|>")
_NUMBER = re.compile(r"(?P<number>\d*\.\d+|\d+)(?P<cents> ?(?:¢|cents?\b))?")
_THOUSANDS = re.compile(r"(?<=\d)(?:,|\{,\}|\\,|[\u2009\u202f])(?=\d{3}\b)")
_BOXED = re.compile(r"\\boxed\{(.*)\}")
_CODE = re.compile(r"```[^\n]*\n(.*?)```", re.DOTALL)
_FUNCTION = re.compile(r"^([ \t]*)def fib\b.*(?:\n(?:\1[ \t].*|[ \t\r]*$))*", re.MULTILINE)


def _last_match(pattern: re.Pattern[str], answer: str) -> str:
    """Return the last part of the answer that the pattern marks out, or all of the answer if there is none."""
    parts = pattern.findall(answer)
    return parts[-1] if parts else answer


def _check_number(expected: float, passed_over: tuple[float, ...], answer: str) -> str | None:
    """Return the fault, if any. The last number counts, but for those of the question and those that are denied."""
    text = _THOUSANDS.sub("", _last_match(_BOXED, answer)).lower().replace("five cents", "5 cents")
    text = re.sub(r"\bnot \$?[\d.]+", "", text)
    numbers = []
    for found in _NUMBER.finditer(text):
        number = float(found["number"])
        numbers.append(number / 100 if found["cents"] else number)
    said = [number for number in numbers if number not in passed_over]
    if not said:
        return "gave no answer"
    return None if said[-1] == expected else f"said {said[-1]:g}, not {expected:g}"


def _check_json_object(answer: str) -> str | None:
    try:
        document = json.loads(_last_match(_CODE, answer))
    except (ValueError, RecursionError):
        return "is not JSON"
    wanted = {"name": "calc", "language": "python", "functions": ["add", "sub"], "tests_pass": True}
    if not isinstance(document, dict):
        return "is not an object"
    wrong = [key for key, value in wanted.items() if json.dumps(document.get(key)).lower() != json.dumps(value)]
    return f"has {', '.join(wrong)} wrong" if wrong else None


def _check_fib(answer: str) -> str | None:
    """Return the fault in the function's shape, if any. To see that it is off by one would take running it."""
    sources = [found[0] for found in _FUNCTION.finditer(answer)]
    if not sources:
        return "defines no fib"
    try:
        with warnings.catch_warnings(action="ignore"):
            function = ast.parse(textwrap.dedent(sources[-1])).body[0]
    except (SyntaxError, ValueError, RecursionError, MemoryError):
        return "is not valid Python"
    return next(_fib_faults(list(ast.walk(function))), None)


def _fib_faults(nodes: list[ast.AST]) -> Iterator[str]:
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


@frozen
class SanityQuestion:
    name: str
    text: str
    find_fault: Callable[[str], str | None]


QUESTIONS = (
    SanityQuestion("17 * 19", "What is 17 * 19? Reply with the number only.", partial(_check_number, 323, (17, 19))),
    SanityQuestion(
        "123 * 45", "What is 123 * 45? Reply with the number only.", partial(_check_number, 5535, (123, 45))
    ),
    SanityQuestion(
        "JSON object",
        "A project called calc is written in python, has the functions add and sub, and its tests pass. Describe it "
        "as one JSON object with the keys name, language, functions (a list of names) and tests_pass (a boolean). "
        "Reply with the JSON only.",
        _check_json_object,
    ),
    SanityQuestion(
        "fib(n)",
        "Write a Python function fib(n) that returns the nth Fibonacci number. Use a loop, not recursion. "
        "Reply with the code only.",
        _check_fib,
    ),
    SanityQuestion(
        "bat and ball",
        "A bat and a ball cost $1.10 together. The bat costs $1.00 more than the ball. How much is the ball? "
        "Reply with the amount in dollars only.",
        partial(_check_number, 0.05, (1.1, 1, 1.05)),
    ),
)


def grade(question: SanityQuestion, reply: ChatReply) -> GradedAnswer:
    """Judge a reply. A model that was stopped before it had answered has neither passed nor failed."""
    if isinstance(reply, FailedReply):
        return GradedAnswer(question.name, question.text, None, reply.error, "")
    answer = _THINKING_ENDS.split(reply.content)[-1].strip()
    if reply.cut_off:
        remark = f"cut off after {reply.completion_tokens} tokens"
        return GradedAnswer(question.name, question.text, None, remark, answer[-KEPT_CHARACTERS:])
    fault = question.find_fault(answer[-READ_CHARACTERS:])
    return GradedAnswer(question.name, question.text, fault is None, fault, answer[-KEPT_CHARACTERS:])
