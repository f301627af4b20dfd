import pytest
from hypothesis import given
from hypothesis import strategies as st

from hostctl.agent.messages.bench import TimedReply
from hostctl.bench.sanity import QUESTIONS, grade

PRODUCT, LARGE_PRODUCT, OBJECT, FIB, BALL = QUESTIONS
CALC = '{"name": "calc", "language": "Python", "functions": ["add", "sub"], "tests_pass": true}'
LOOP = "def fib(n):\n    a, b = 0, 1\n\n    for _ in range(n):\n        a, b = b, a + b\n    return a\n"


def graded(question, content, cut_off=False):
    times = {"sent_at": 0, "first_token_at": 1, "last_token_at": 2}
    counts = {"chunks": 9, "prompt_tokens": 9, "cached_tokens": 0, "completion_tokens": 9}
    return grade(question, TimedReply(content=content, cut_off=cut_off, build=None, **times, **counts))


@pytest.mark.parametrize(
    ("question", "content"),
    [
        (PRODUCT, "323"),
        (PRODUCT, "**323** is 17 times 19."),
        (PRODUCT, "<think>340 - 17, or is it 333?</think>\n\n323."),
        (PRODUCT, "Or is it 333?</think>323"),
        (LARGE_PRODUCT, "4920 + 615 = 5,535"),
        (LARGE_PRODUCT, "$\\boxed{5{,}535}$, in 2 steps"),
        (OBJECT, CALC),
        (OBJECT, f"[THINK]{{}}[/THINK]Here:\r\n```json\r\n{CALC}\r\n```"),
        (FIB, LOOP.replace("\n", "\r\n")),
        (FIB, f"Here it is:\n```python\n{LOOP}\nprint(fib(10))\n```\nIt's linear."),
        (BALL, "$0.05"),
        (BALL, "The ball costs 5 cents, not 10 cents, and the bat $1.05."),
    ],
)
def test_a_right_answer_passes_however_it_is_put(question, content):
    assert graded(question, content).passed is True


@pytest.mark.parametrize(
    ("question", "content", "remark"),
    [
        (PRODUCT, "<think>323</think>313", "said 313, not 323"),
        (PRODUCT, "3230", "said 3230, not 323"),
        (PRODUCT, "<think>323</think>", "gave no answer"),
        (OBJECT, CALC.replace("true", "True"), "is not JSON"),
        (OBJECT, CALC.replace("true", '"true"'), "has tests_pass wrong"),
        (OBJECT, "[" * 20_000, "is not JSON"),
        (FIB, "def fib(n):\n    return n if n < 2 else fib(n - 1) + fib(n - 2)", "calls itself"),
        (FIB, LOOP.replace("a + b", "a * b"), "has no loop that adds"),
        (FIB, LOOP.replace("range(n)", "range(9)"), "ignores n"),
        (FIB, LOOP.replace("return a", "print(a)"), "returns no result"),
        (FIB, LOOP.replace("):", ")"), "is not valid Python"),
        (BALL, "Some say $0.05, but it is $0.10.", "said 0.1, not 0.05"),
        (BALL, "$5", "said 5, not 0.05"),
    ],
    ids=range(13),
)
def test_a_wrong_answer_fails_and_says_why(question, content, remark):
    answer = graded(question, content)
    assert (answer.passed, answer.remark) == (False, remark)


def test_a_model_that_is_still_thinking_is_not_graded():
    assert graded(PRODUCT, "<think>perhaps 323", cut_off=True).passed is None


def test_the_models_code_is_never_run(tmp_path):
    touch = f"open({str(tmp_path / 'ran')!r}, 'w')"
    assert graded(FIB, LOOP.replace("(n):\n    a", f"(n={touch}):\n    {touch}\n    a") + touch).passed
    assert list(tmp_path.iterdir()) == []


@given(
    st.lists(st.sampled_from(["def fib(n):", "\n", " ", "\0", "(", "```", "\\boxed{", "}", "9" * 400, ".", "\ud800"]))
)
def test_noise_passes_nothing(pieces):
    assert [graded(question, "".join(pieces)).passed for question in QUESTIONS] == [False] * 5
