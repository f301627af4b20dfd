"""Measuring one running service: a warm-up, the speed tests in rounds, then the sanity questions."""

from collections.abc import Callable
from dataclasses import dataclass, field
from datetime import UTC, datetime
from random import Random

from hostctl.agent.messages.codec import encode
from hostctl.agent.protocol import Json
from hostctl.agent.state.secrets import masked
from hostctl.bench import figures, prompts, sanity
from hostctl.engines import engine_of
from hostctl.engines.base import served_name
from hostctl.errors import HostctlError
from hostctl.history import events, scrub
from hostctl.history.benchmarks.results import Answer, Result, Run, Settings, Skipped
from hostctl.history.wiki import usage
from hostctl.inventory.model.fleet import Fleet, Service
from hostctl.transport import ssh

WARM_UP_TOKENS = 16
# vLLM and FastAPI refuse a request with these, where it has a key that they do not know or asks for too much.
BAD_REQUEST = (400, 422)

Progress = Callable[[str, int, int], None]
"""What is being done, how many steps of it are finished, and how many there are."""


@dataclass
class Subject:
    """A service, and what its host said of it."""

    fleet: Fleet
    service: Service
    seen: Json = field(init=False)

    def __post_init__(self) -> None:
        self.seen = self.look()

    @property
    def running(self) -> bool:
        return self.seen["start"] is not None

    def look(self) -> Json:
        return self.call("subject", {})

    def call(self, command: str, request: Json, on_progress: Callable[[Json], None] | None = None) -> Json:
        service, host = self.service, self.fleet.hosts[self.service.host]
        known = {
            "name": service.name,
            "listen": service.listen,
            "port": service.port,
            "key": service.api_key and service.api_key.value,
            "probe": encode(engine_of(service).probe(service)),
            "gpus": [gpu.for_node() for gpu in service.gpus],
        }
        try:
            return ssh.call(host, command, {"service": known, **request}, on_progress=on_progress)
        except HostctlError as error:
            raise type(error)(f"{service.host}: {error}") from None


@dataclass
class Session:
    subject: Subject
    settings: Settings
    progress: Progress
    chance: Random = field(default_factory=Random)
    to_the_end: Json = field(default_factory=lambda: {"ignore_eos": True})
    build: str | None = None

    def measure(self) -> Result:
        service, seen = self.subject.service, self.subject.seen
        outcomes = self._speed(self._warm_up())
        answers = self._sanity() if self.settings.sanity else []
        if self.subject.look()["start"] != seen["start"]:
            advice = f"Nothing was recorded. See `hostctl logs {service.label}`."
            raise HostctlError(f"{service.label} stopped or restarted while it was being measured. {advice}")
        secrets = scrub.known_secrets(self.subject.fleet)
        return Result(
            host=service.host,
            service=service.name,
            time=f"{datetime.now(UTC):{events.TIME_FORMAT}}",
            build=self.build or usage.build(self.subject.fleet, service, seen["revision"]),
            driver=", ".join(sorted({card["driver"] for card in seen["gpus"] if card["driver"]})) or None,
            gpu_models=[card["model"] or "unknown" for card in seen["gpus"]],
            revision=seen["revision"],
            command=[masked(line, secrets) for line in usage.command_lines(seen["env"], seen["argv"])],
            settings=self.settings,
            runs=[outcome for outcome in outcomes if isinstance(outcome, Run)],
            skipped=[outcome for outcome in outcomes if isinstance(outcome, Skipped)],
            sanity=answers,
            other_requests=seen["in_flight"],
        )

    def _warm_up(self) -> prompts.Gauge:
        lengths = (prompts.FEW_WORDS, prompts.MORE_WORDS)
        (few,), (more,) = self._send("warm-up", [[self._story(words, WARM_UP_TOKENS)] for words in lengths])
        if few.get("status") in BAD_REQUEST and self.to_the_end:
            self.to_the_end = {}
            return self._warm_up()
        for reply in (few, more):
            if "error" in reply:
                raise HostctlError(_cannot_chat(self.subject.service, reply))
        self.build = few["build"]
        return prompts.Gauge(few["prompt_tokens"], more["prompt_tokens"])

    def _speed(self, gauge: prompts.Gauge) -> list[Run | Skipped]:
        """In rounds, so that a card that heats up slows every test alike."""
        tests = self.settings.tests()
        batches = [
            [self._story(gauge.words_for(test.prompt_tokens), test.completion_tokens) for _ in range(test.at_once)]
            for test in tests * self.settings.repeats
        ]
        replies = self._send("speed", batches)
        return [figures.run_of(test, replies[place :: len(tests)]) for place, test in enumerate(tests)]

    def _sanity(self) -> list[Answer]:
        bodies = [self._body(question.text) | {"temperature": 0} for question in sanity.QUESTIONS]
        replies = self._send("sanity", [[body | {"max_tokens": self.settings.answer_tokens}] for body in bodies])
        if all(reply.get("status") in BAD_REQUEST for (reply,) in replies):
            # The context is shorter than that allowance, and so is a limit itself.
            replies = self._send("sanity", [[body] for body in bodies])
        return [sanity.grade(question, reply) for question, (reply,) in zip(sanity.QUESTIONS, replies, strict=True)]

    def _story(self, words: int, tokens: int) -> Json:
        return self._body(prompts.prompt(words, self.chance)) | {"max_tokens": tokens} | self.to_the_end

    def _body(self, prompt: str) -> Json:
        wanted, names = served_name(self.subject.service), self.subject.seen["served_names"]
        body = {"model": names[0] if names and wanted not in names else wanted}
        thinking = {} if self.settings.think else {"chat_template_kwargs": {"enable_thinking": False}}
        return {**body, "messages": [{"role": "user", "content": prompt}], **thinking}

    def _send(self, stage: str, batches: list[list[Json]]) -> list[list[Json]]:
        finished = 0

        def advance(news: Json) -> None:
            nonlocal finished
            finished += news["finished"]
            self.progress(f"{self.subject.service.name}: {stage}", finished, len(batches))

        advance({"finished": 0})
        replies: list[list[Json]] = self.subject.call("stopwatch", {"batches": batches}, advance)["replies"]
        return replies


def _cannot_chat(service: Service, reply: Json) -> str:
    status = reply.get("status")
    if status in (401, 403):
        return f"{service.label} refused the key. Set its api_key in the inventory to the one that it runs with."
    cause = reply["error"] if status in (None, 200) else f"HTTP {status}, {reply['error']}"
    advice = f"bench needs /v1/chat/completions on port {service.port}; see `hostctl logs {service.label}`."
    return f"{service.label} could not be measured: {cause.rstrip('.')}. {advice}"
