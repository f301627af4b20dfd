"""Results as rows of plain text, the same for a terminal and for the wiki."""

import shlex
from collections.abc import Iterator
from typing import NamedTuple, Protocol

from hostctl.engines import DEDICATED_ENGINES, engine_named
from hostctl.history.benchmarks.results import BenchResult, GradedAnswer, SpeedResult, TestKind

HEADLINE = {"decode": "decode_tokens_per_s", "prefill": "prefill_tokens_per_s", "concurrency": "total_tokens_per_s"}
FIRST_TOKEN = "first_token_s"
UNKNOWN = "unknown"
NOT_MEASURED = "not measured"


class TextTable(NamedTuple):
    heads: tuple[str, ...]
    rows: list[tuple[str, ...]]


def speed(result: BenchResult) -> TextTable:
    rows: list[tuple[str, ...]] = []
    for run in result.runs:
        tokens = f"{run.prompt_tokens} + {run.completion_tokens}"
        rows.append((run.test, _figure(run), _spread(run), _figure(run, FIRST_TOKEN), tokens))
    return TextTable(("Test", "Tokens/s", "Spread", "First token", "Tokens in + out"), rows)


def sanity(result: BenchResult) -> TextTable:
    return TextTable(("Question", "Verdict"), list(_verdicts(result)))


def conditions(result: BenchResult) -> list[tuple[str, str]]:
    build = ("Build", result.build or UNKNOWN)
    if not result.gpu_models:
        return [build, ("GPUs", "none")]
    return [build, ("GPUs", ", ".join(result.gpu_models)), ("Driver", result.driver or UNKNOWN)]


def remarks(result: BenchResult) -> list[str]:
    lines = []
    if result.other_requests:
        lines.append(f"It was serving other requests ({result.other_requests}), so it may be faster than this.")
    return lines + [f"{skipped.test} was {NOT_MEASURED}: {skipped.error}" for skipped in result.skipped]


def headline(result: BenchResult, kind: TestKind) -> str:
    """Return the first test of this kind, in a few words."""
    return next((f"{_figure(run)} ({run.test})" for run in result.runs if run.kind == kind), "")


def score(result: BenchResult) -> str:
    if not result.sanity:
        return ""
    verdicts = [answer.passed for answer in result.sanity]
    text = f"{verdicts.count(True)} of {len(verdicts)} passed"
    if None in verdicts:
        text += f", {verdicts.count(None)} not graded"
    return text


def summary(result: BenchResult) -> str:
    rates = [rate for rate in (headline(result, "decode"), headline(result, "prefill")) if rate]
    parts = []
    if rates:
        parts.append(f"tokens/s: {', '.join(rates)}")
    if result.sanity:
        parts.append(f"sanity: {score(result)}")
    return "; ".join(parts)


class SpeedDifference(NamedTuple):
    test: str
    figure: str
    percent: float
    within_spread: bool


def differences(ours: BenchResult, theirs: BenchResult) -> list[SpeedDifference]:
    """Compare each figure that both results have."""
    found = []
    for test, figure, our_run, their_run in _paired_figures(ours, theirs):
        if our_run is None or their_run is None:
            continue
        if figure in our_run.spread and figure in their_run.spread and getattr(their_run, figure):
            our_low, our_high = our_run.spread[figure]
            their_low, their_high = their_run.spread[figure]
            percent = round(100 * (getattr(our_run, figure) / getattr(their_run, figure) - 1), 1)
            found.append(SpeedDifference(test, figure, percent, our_low <= their_high and their_low <= our_high))
    return found


def side_by_side(ours: BenchResult, theirs: BenchResult) -> TextTable:
    changes = {}
    for difference in differences(ours, theirs):
        change = f"{difference.percent:+.1f}%"
        if difference.within_spread:
            change += ", within spread"
        changes[difference.test, difference.figure] = change
    rows: list[tuple[str, ...]] = []
    for test, figure, our_run, their_run in _paired_figures(ours, theirs):
        cells = [_figure(run, figure) if run else NOT_MEASURED for run in (our_run, their_run)]
        unit = "first token" if figure == FIRST_TOKEN else "tokens/s"
        rows.append((f"{test}, {unit}", *cells, changes.get((test, figure), "")))
    if ours.sanity:
        rows += _compared(dict(_verdicts(ours)), dict(_verdicts(theirs)), "not asked")
    rows += _compared(dict(conditions(ours)), dict(conditions(theirs)), "")
    return TextTable(("Test", *names(ours, theirs), "Difference"), rows)


class ServiceRun(Protocol):
    @property
    def host(self) -> str: ...

    @property
    def service(self) -> str: ...


def names(ours: ServiceRun, theirs: ServiceRun) -> tuple[str, str]:
    """Return the shortest names that tell two results apart."""
    if (ours.host, ours.service) == (theirs.host, theirs.service):
        return "this run", "the run before"
    if ours.host == theirs.host:
        return ours.service, theirs.service
    return f"{ours.host}/{ours.service}", f"{theirs.host}/{theirs.service}"


def command_diff(ours: BenchResult, theirs: BenchResult) -> list[str]:
    """Return a diff from their command to ours. Two spellings of one flag are no difference."""
    gone = [line for line in theirs.command if line not in ours.command]
    new = [line for line in ours.command if line not in theirs.command]
    if gone and new:
        in_both = _meanings(gone) & _meanings(new)
        gone = [line for line in gone if in_both.isdisjoint(_meanings([line]))]
        new = [line for line in new if in_both.isdisjoint(_meanings([line]))]
    return [*(f"- {line}" for line in gone), *(f"+ {line}" for line in new)]


def _meanings(lines: list[str]) -> set[tuple[str, ...]]:
    """Return each flag's usual name and values, as each engine would read them. A result does not name its engine."""
    meanings = set()
    for line in lines:
        try:
            words = shlex.split(line)
        except ValueError:
            continue
        for engine in DEDICATED_ENGINES:
            for flag in engine_named(engine).flags.parse(words):
                meanings.add((engine, flag.name, *flag.values))
    return meanings


def _compared(ours: dict[str, str], theirs: dict[str, str], missing: str) -> list[tuple[str, ...]]:
    return [(name, ours.get(name, missing), theirs.get(name, missing), "") for name in ours | theirs]


def _paired_figures(
    ours: BenchResult, theirs: BenchResult
) -> Iterator[tuple[str, str, SpeedResult | None, SpeedResult | None]]:
    """Yield each test's own figure, and for the first test also the wait for the first token, with both runs."""
    our_runs = {run.test: run for run in ours.runs}
    their_runs = {run.test: run for run in theirs.runs}
    for place, (test, run) in enumerate((our_runs | their_runs).items()):
        yield test, HEADLINE[run.kind], our_runs.get(test), their_runs.get(test)
        if place == 0:
            yield test, FIRST_TOKEN, our_runs.get(test), their_runs.get(test)


def _verdicts(result: BenchResult) -> list[tuple[str, str]]:
    return [(answer.name, _verdict(answer)) for answer in result.sanity]


def _figure(run: SpeedResult, figure: str | None = None) -> str:
    value = getattr(run, figure or HEADLINE[run.kind])
    if value is None:
        return UNKNOWN
    return f"{value:.3f} s" if figure == FIRST_TOKEN else _rate(value)


def _spread(run: SpeedResult) -> str:
    return " to ".join(map(_rate, dict.fromkeys(run.spread.get(HEADLINE[run.kind], ()))))


def _rate(value: float) -> str:
    return f"{value:.1f}" if value < 1000 else f"{value:.0f}"


def _verdict(answer: GradedAnswer) -> str:
    word = {True: "passed", False: "FAILED", None: "not graded"}[answer.passed]
    return f"{word}: {answer.remark}" if answer.remark else word
