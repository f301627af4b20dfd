"""`hostctl bench --prompts`: put the owner's prompts to a service, and to the one that it is compared with."""

from dataclasses import dataclass, field
from datetime import UTC, datetime

from hostctl.agent.messages.bench import ChatReply, FailedReply, RunningService
from hostctl.agent.messages.events import TIME_FORMAT
from hostctl.agent.redact import mask_values
from hostctl.bench.answers import AnswerSet, PromptAnswer, hash_prompt, keep_answers, read_kept_answers
from hostctl.bench.measure import Benchmark, ShowStage
from hostctl.bench.services import AbsentRival, RunningRival, answering_service, find_rival, require_running
from hostctl.bench.target import RemoteService
from hostctl.errors import HostctlError
from hostctl.history import scrub
from hostctl.history.benchmarks.results import BenchSettings
from hostctl.inventory.model.fleet import Fleet


@dataclass
class PromptReport:
    prompts: list[str]
    answers: AnswerSet
    against: AnswerSet | None = None
    why_recorded: str | None = None
    """It is set if `against` has the answers that were kept from an earlier run."""
    warnings: list[str] = field(default_factory=list)


def put_prompts(
    fleet: Fleet, name: str, against: str | None, prompts: list[str], settings: BenchSettings, show_stage: ShowStage
) -> PromptReport:
    """Ask each prompt in a chat of its own. Nothing goes into the history or the wiki."""
    service = answering_service(fleet, fleet.service(name))
    remote = RemoteService(fleet, service)
    running = require_running(remote)
    rival = find_rival(fleet, service, against) if against else None
    # They are read first, since this run replaces them if the service is compared with itself.
    kept = _kept_answers(fleet, rival, prompts) if isinstance(rival, AbsentRival) else None
    warnings = []

    def ask(remote: RemoteService, running: RunningService) -> AnswerSet:
        replies = Benchmark(remote, running, settings, show_stage).put_prompts(prompts)
        answers = _answer_set(remote, prompts, replies)
        try:
            if answers.has_text:
                keep_answers(fleet, answers)
        except OSError as error:
            warnings.append(f"the answers of {answers.label} could not be kept for a later --against: {error}")
        return answers

    answers = ask(remote, running)
    if isinstance(rival, RunningRival):
        other = ask(rival.remote, rival.running or require_running(rival.remote))
        return PromptReport(prompts, answers, other, warnings=warnings)
    return PromptReport(prompts, answers, kept, rival.why if rival else None, warnings)


def _kept_answers(fleet: Fleet, rival: AbsentRival, prompts: list[str]) -> AnswerSet:
    label = rival.subject.label
    kept = read_kept_answers(fleet, label)
    if kept is None or not any(kept.find(prompt) for prompt in prompts):
        advice = f"Run `hostctl bench {label} --prompts FILE` while it runs."
        raise HostctlError(f"{rival.why}, and this machine has none of its answers to these prompts. {advice}")
    return kept


def _answer_set(remote: RemoteService, prompts: list[str], replies: list[ChatReply]) -> AnswerSet:
    secrets = scrub.known_secrets(remote.fleet)
    answers = {}
    for prompt, reply in zip(prompts, replies, strict=True):
        if isinstance(reply, FailedReply):
            answer = PromptAnswer(error=reply.error)
        else:
            answer = PromptAnswer(
                text=mask_values(reply.content, secrets),
                cut_off=reply.cut_off,
                completion_tokens=reply.completion_tokens,
                duration_s=round(reply.last_token_at - reply.sent_at, 2),
            )
        answers[hash_prompt(prompt)] = answer
    return AnswerSet(remote.service.host, remote.service.name, datetime.now(UTC).strftime(TIME_FORMAT), answers)
