"""Measuring one running service: a warm-up, the speed tests in rounds, then the sanity questions."""

from collections.abc import Callable
from dataclasses import dataclass, field
from datetime import UTC, datetime
from random import Random

from hostctl.agent.messages.bench import ChatBody, ChatReply, FailedReply, RunningService, TimedReply
from hostctl.agent.messages.call import Progress
from hostctl.agent.messages.events import TIME_FORMAT
from hostctl.agent.redact import mask_values
from hostctl.bench import figures, prompts, sanity
from hostctl.bench.target import RemoteService
from hostctl.engines.base import served_name
from hostctl.errors import HostctlError
from hostctl.history import scrub
from hostctl.history.benchmarks.results import BenchResult, BenchSettings, GradedAnswer, SkippedTest, SpeedResult
from hostctl.history.wiki import usage
from hostctl.inventory.model.fleet import Service

WARM_UP_TOKENS = 16
# A strict server refuses a request with these, if it has a key that the server does not know or asks for too much.
BAD_REQUEST = (400, 422)
KEY_REFUSED = (401, 403)

ShowStage = Callable[[str, int, int], None]
"""Takes what is being done, how many steps of it are finished, and how many there are."""


@dataclass
class Benchmark:
    """One run of all tests on one service."""

    remote: RemoteService
    running: RunningService
    """What its host said of it before the run."""
    settings: BenchSettings
    show_stage: ShowStage
    random: Random = field(default_factory=Random)
    ignore_eos: bool = True
    """Whether to ask for all of `max_tokens`, which not every server allows."""

    def measure(self) -> BenchResult:
        """Return the result, or raise HostctlError if the service cannot chat or does not keep running."""
        fleet = self.remote.fleet
        service = self.remote.service
        short, longer = self._warm_up()
        speeds = self._measure_speed(prompts.TokenCalibration(short.prompt_tokens, longer.prompt_tokens))
        answers = self._ask_questions() if self.settings.sanity else []
        self._require_same_start()
        secrets = scrub.known_secrets(fleet)
        return BenchResult(
            host=service.host,
            service=service.name,
            time=datetime.now(UTC).strftime(TIME_FORMAT),
            build=short.build or usage.pinned_build(fleet, service, self.running.revision),
            driver=", ".join(sorted({card.driver for card in self.running.gpus if card.driver})) or None,
            gpu_models=[card.model or "unknown" for card in self.running.gpus],
            revision=self.running.revision,
            command=[mask_values(line, secrets) for line in usage.command_lines(self.running.env, self.running.argv)],
            settings=self.settings,
            runs=[speed for speed in speeds if isinstance(speed, SpeedResult)],
            skipped=[speed for speed in speeds if isinstance(speed, SkippedTest)],
            sanity=answers,
            other_requests=self.running.in_flight,
        )

    def put_prompts(self, own_prompts: list[str]) -> list[ChatReply]:
        """Return the reply to each, sampled as for any client. Raises HostctlError if the key is refused."""
        replies = self._ask_in_turn("prompts", [self._chat_request(prompt) for prompt in own_prompts])
        if isinstance(replies[0], FailedReply) and replies[0].status in KEY_REFUSED:
            raise HostctlError(_cannot_chat(self.remote.service, replies[0]))
        self._require_same_start()
        return replies

    def _require_same_start(self) -> None:
        service = self.remote.service
        afterwards = self.remote.read_state().running
        if afterwards is None or afterwards.invocation_id != self.running.invocation_id:
            advice = f"Nothing was recorded. See `hostctl logs {service.label}`."
            raise HostctlError(f"{service.label} stopped or restarted while it was being measured. {advice}")

    def _warm_up(self) -> list[TimedReply]:
        """Return the replies to a prompt of FEW_WORDS, and to one of MORE_WORDS."""
        bodies = [self._story_request(words, WARM_UP_TOKENS) for words in (prompts.FEW_WORDS, prompts.MORE_WORDS)]
        replies = self._send_in_turn("warm-up", bodies)
        if _is_bad_request(replies[0]) and self.ignore_eos:
            self.ignore_eos = False
            return self._warm_up()
        timed = []
        for reply in replies:
            if isinstance(reply, FailedReply):
                raise HostctlError(_cannot_chat(self.remote.service, reply))
            timed.append(reply)
        return timed

    def _measure_speed(self, calibration: prompts.TokenCalibration) -> list[SpeedResult | SkippedTest]:
        """Run the tests in rounds, so that a card that heats up slows every test alike."""
        tests = self.settings.tests()
        batches = []
        for test in tests * self.settings.repeats:
            words = calibration.words_for(test.prompt_tokens)
            batches.append([self._story_request(words, test.completion_tokens) for _ in range(test.at_once)])
        replies = self._send("speed", batches)
        return [figures.summarise(test, replies[place :: len(tests)]) for place, test in enumerate(tests)]

    def _ask_questions(self) -> list[GradedAnswer]:
        bodies = [self._chat_request(question.text) | {"temperature": 0} for question in sanity.QUESTIONS]
        replies = self._ask_in_turn("sanity", bodies)
        return [sanity.grade(question, reply) for question, reply in zip(sanity.QUESTIONS, replies, strict=True)]

    def _ask_in_turn(self, stage: str, bodies: list[ChatBody]) -> list[ChatReply]:
        replies = self._send_in_turn(stage, [body | {"max_tokens": self.settings.answer_tokens} for body in bodies])
        if all(_is_bad_request(reply) for reply in replies):
            # The context is shorter than that allowance, and so is a limit itself.
            return self._send_in_turn(stage, bodies)
        return replies

    def _story_request(self, words: int, tokens: int) -> ChatBody:
        body = self._chat_request(prompts.prompt(words, self.random)) | {"max_tokens": tokens}
        if self.ignore_eos:
            body["ignore_eos"] = True
        return body

    def _chat_request(self, prompt: str) -> ChatBody:
        model = served_name(self.remote.service)
        if self.running.served_names and model not in self.running.served_names:
            model = self.running.served_names[0]
        body: ChatBody = {"model": model, "messages": [{"role": "user", "content": prompt}]}
        if not self.settings.think:
            body["chat_template_kwargs"] = {"enable_thinking": False}
        return body

    def _send_in_turn(self, stage: str, bodies: list[ChatBody]) -> list[ChatReply]:
        return [batch[0] for batch in self._send(stage, [[body] for body in bodies])]

    def _send(self, stage: str, batches: list[list[ChatBody]]) -> list[list[ChatReply]]:
        finished = 0

        def advance(progress: Progress) -> None:
            nonlocal finished
            finished += progress.finished
            self.show_stage(f"{self.remote.service.name}: {stage}", finished, len(batches))

        advance(Progress())
        return self.remote.time_requests(batches, advance)


def _is_bad_request(reply: ChatReply) -> bool:
    return isinstance(reply, FailedReply) and reply.status in BAD_REQUEST


def _cannot_chat(service: Service, reply: FailedReply) -> str:
    if reply.status in KEY_REFUSED:
        return f"{service.label} refused the key. Set its api_key in the inventory to the one that it runs with."
    cause = reply.error if reply.status in (None, 200) else f"HTTP {reply.status}, {reply.error}"
    advice = f"bench needs /v1/chat/completions on port {service.port}; see `hostctl logs {service.label}`."
    return f"{service.label} could not be measured: {cause.rstrip('.')}. {advice}"
