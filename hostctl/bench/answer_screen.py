"""The answers to the owner's prompts, for a terminal and as JSON."""

from collections.abc import Iterator
from dataclasses import asdict

from rich import box
from rich.console import RenderableType
from rich.table import Table
from rich.text import Text

from hostctl.agent.messages.codec import Json
from hostctl.bench.answers import AnswerSet, PromptAnswer
from hostctl.bench.own_prompts import PromptReport
from hostctl.history.benchmarks.tables import names
from hostctl.output import plain

_SHOWN_CHARACTERS = 300


def render_answers(report: PromptReport) -> Iterator[RenderableType]:
    """Yield each prompt, and under it a column for each service. None of their text is taken for markup."""
    columns = {report.answers.label: report.answers}
    if report.against:
        ours, theirs = names(report.answers, report.against)
        columns = {ours: report.answers, theirs: report.against}
    for number, prompt in enumerate(report.prompts, 1):
        if number > 1:
            yield Text()
        yield Text(plain(f"{number} of {len(report.prompts)}: {_shortened(prompt)}"), style="bold")
        table = Table(box=box.MINIMAL, show_edge=False, pad_edge=False, expand=True)
        for name in columns:
            table.add_column(Text(plain(name)), overflow="fold", ratio=1)
        answers = [answer_set.find(prompt) for answer_set in columns.values()]
        table.add_row(*(Text(plain(_answer_text(answer))) for answer in answers), end_section=True)
        table.add_row(*(Text(plain(_remark(answer)), style="dim") for answer in answers))
        yield table


def answers_document(report: PromptReport) -> Json:
    against = None
    if report.against:
        against = _describe(report.against) | {"recorded": report.why_recorded is not None}
    prompts = []
    for prompt in report.prompts:
        ours = report.answers.find(prompt)
        theirs = report.against.find(prompt) if report.against else None
        prompts.append({"prompt": prompt, "answer": _as_json(ours), "against": _as_json(theirs)})
    return _describe(report.answers) | {"against": against, "prompts": prompts}


def _describe(answers: AnswerSet) -> Json:
    return {"host": answers.host, "service": answers.service, "time": answers.time}


def _as_json(answer: PromptAnswer | None) -> Json | None:
    return asdict(answer) if answer else None


def _shortened(prompt: str) -> str:
    if len(prompt) <= _SHOWN_CHARACTERS:
        return prompt
    return f"{prompt[:_SHOWN_CHARACTERS]}... ({len(prompt):,} characters)"


def _answer_text(answer: PromptAnswer | None) -> str:
    if answer is None or answer.text is None:
        return ""
    return answer.text.replace("\r\n", "\n").strip("\n")


def _remark(answer: PromptAnswer | None) -> str:
    if answer is None:
        return "not asked"
    if answer.error:
        return f"no answer: {answer.error}"
    figures = f"{answer.completion_tokens} tokens in {answer.duration_s:.1f} s"
    if answer.cut_off:
        return f"{figures}, cut off by --answer-tokens or its context"
    return figures
