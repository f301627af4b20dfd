"""Results as rows of plain text, the same for a terminal and for the wiki."""

from collections.abc import Iterator
from typing import NamedTuple

from hostctl.history.benchmarks.results import Answer, Kind, Result, Run

HEADLINE = {"decode": "decode_tokens_per_s", "prefill": "prefill_tokens_per_s", "concurrency": "total_tokens_per_s"}
FIRST_TOKEN = "first_token_s"
UNKNOWN, NOT_MEASURED = "unknown", "not measured"


class Table(NamedTuple):
    heads: tuple[str, ...]
    rows: list[tuple[str, ...]]


def speed(result: Result) -> Table:
    rows = [
        (
            run.test,
            _figure(run),
            _spread(run),
            _figure(run, FIRST_TOKEN),
            f"{run.prompt_tokens} + {run.completion_tokens}",
        )
        for run in result.runs
    ]
    return Table(("Test", "Tokens/s", "Spread", "First token", "Tokens in + out"), list(rows))


def sanity(result: Result) -> Table:
    return Table(("Question", "Verdict"), [(answer.name, _verdict(answer)) for answer in result.sanity])


def conditions(result: Result) -> list[tuple[str, str]]:
    cards = [("GPUs", ", ".join(result.gpu_models)), ("Driver", result.driver or UNKNOWN)]
    return [("Build", result.build or UNKNOWN), *(cards if result.gpu_models else [("GPUs", "none")])]


def remarks(result: Result) -> list[str]:
    busy = [f"It was serving other requests ({result.other_requests}), so it may be faster than this."]
    return busy * bool(result.other_requests) + [
        f"{skipped.test} was {NOT_MEASURED}: {skipped.error}" for skipped in result.skipped
    ]


def headline(result: Result, kind: Kind) -> str:
    """The first test of this kind, in a few words."""
    return next((f"{_figure(run)} ({run.test})" for run in result.runs if run.kind == kind), "")


def score(result: Result) -> str:
    ungraded = sum(answer.passed is None for answer in result.sanity)
    passed = f"{sum(answer.passed is True for answer in result.sanity)} of {len(result.sanity)} passed"
    return (f"{passed}, {ungraded} not graded" if ungraded else passed) if result.sanity else ""


def summary(result: Result) -> str:
    rates = ", ".join(filter(None, (headline(result, "decode"), headline(result, "prefill"))))
    return "; ".join(filter(None, (rates and f"tokens/s: {rates}", score(result) and f"sanity: {score(result)}")))


class Difference(NamedTuple):
    test: str
    figure: str
    percent: float
    within_spread: bool


def differences(ours: Result, theirs: Result) -> list[Difference]:
    found = []
    for name, figure, mine, other in _pairs(ours, theirs):
        if mine and other and figure in mine.spread and figure in other.spread and getattr(other, figure):
            (low, high), (other_low, other_high) = mine.spread[figure], other.spread[figure]
            percent = round(100 * (getattr(mine, figure) / getattr(other, figure) - 1), 1)
            found.append(Difference(name, figure, percent, low <= other_high and other_low <= high))
    return found


def side_by_side(ours: Result, theirs: Result) -> Table:
    change = {
        (d.test, d.figure): f"{d.percent:+.1f}%" + ", within spread" * d.within_spread
        for d in differences(ours, theirs)
    }
    rows: list[tuple[str, ...]] = []
    for name, figure, *runs in _pairs(ours, theirs):
        cells = [_figure(run, figure) if isinstance(run, Run) else NOT_MEASURED for run in runs]
        label = f"{name}, {'first token' if figure == FIRST_TOKEN else 'tokens/s'}"
        rows.append((label, *cells, change.get((name, figure), "")))
    verdicts = [{answer.name: _verdict(answer) for answer in result.sanity} for result in (ours, theirs)]
    rows += _compared(verdicts[0], verdicts[1], "not asked") if ours.sanity else []
    rows += _compared(dict(conditions(ours)), dict(conditions(theirs)), "")
    return Table(("Test", *names(ours, theirs), "Difference"), rows)


def names(ours: Result, theirs: Result) -> tuple[str, str]:
    if ours.label == theirs.label:
        return "this run", "the run before"
    return (ours.service, theirs.service) if ours.host == theirs.host else (ours.label, theirs.label)


def flags_apart(ours: Result, theirs: Result) -> list[str]:
    """As a diff from their command to ours."""
    gone = [f"- {line}" for line in theirs.command if line not in ours.command]
    return gone + [f"+ {line}" for line in ours.command if line not in theirs.command]


def _compared(ours: dict[str, str], theirs: dict[str, str], missing: str) -> list[tuple[str, ...]]:
    return [(name, ours.get(name, missing), theirs.get(name, missing), "") for name in ours | theirs]


def _pairs(ours: Result, theirs: Result) -> Iterator[tuple[str, str, Run | None, Run | None]]:
    """Each test's own figure, and the wait for the first token in the first test."""
    mine, other = ({run.test: run for run in result.runs} for result in (ours, theirs))
    for place, (name, run) in enumerate((mine | other).items()):
        for figure in (HEADLINE[run.kind], FIRST_TOKEN)[: 1 if place else 2]:
            yield name, figure, mine.get(name), other.get(name)


def _figure(run: Run, figure: str | None = None) -> str:
    value = getattr(run, figure or HEADLINE[run.kind])
    if value is None:
        return UNKNOWN
    return f"{value:.3f} s" if figure == FIRST_TOKEN else _rate(value)


def _spread(run: Run) -> str:
    return " to ".join(map(_rate, dict.fromkeys(run.spread.get(HEADLINE[run.kind], ()))))


def _rate(value: float) -> str:
    return f"{value:.1f}" if value < 1000 else f"{value:.0f}"


def _verdict(answer: Answer) -> str:
    word = {True: "passed", False: "FAILED", None: "not graded"}[answer.passed]
    return f"{word}: {answer.remark}" if answer.remark else word
