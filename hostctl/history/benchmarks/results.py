"""A benchmark's result, as it is printed and kept in the record. Unknown is None."""

from collections.abc import Sequence
from typing import Literal, NamedTuple

from hostctl.agent.frozen import frozen
from hostctl.agent.messages.codec import Malformed, decode
from hostctl.agent.messages.events import Event

TestKind = Literal["decode", "prefill", "concurrency"]


class SpeedTest(NamedTuple):
    name: str
    kind: TestKind
    prompt_tokens: int | None
    """None for a short prompt."""
    completion_tokens: int
    at_once: int = 1


@frozen
class BenchSettings:
    decode: tuple[int, ...] = (128, 256, 512)
    prefill: tuple[int, ...] = (512, 4096)
    concurrency: tuple[int, ...] = (2, 4)
    repeats: int = 3
    sanity: bool = True
    think: bool = True
    answer_tokens: int = 4096

    def tests(self) -> list[SpeedTest]:
        each = min(self.decode, default=BenchSettings.decode[0])
        return [
            *(SpeedTest(f"decode {tokens}", "decode", None, tokens) for tokens in self.decode),
            *(SpeedTest(f"prefill {tokens}", "prefill", tokens, 16) for tokens in self.prefill),
            *(SpeedTest(f"{count} x {each} at once", "concurrency", None, each, count) for count in self.concurrency),
        ]


@frozen
class SpeedResult:
    """One test. Each figure is the median of its repeats, and `spread` has its lowest and highest."""

    test: str
    kind: TestKind
    prompt_tokens: int
    cached_tokens: int
    completion_tokens: int
    decode_tokens_per_s: float | None
    prefill_tokens_per_s: float | None
    total_tokens_per_s: float | None
    first_token_s: float | None
    spread: dict[str, tuple[float, float]]


@frozen
class SkippedTest:
    test: str
    error: str


@frozen
class GradedAnswer:
    name: str
    question: str
    passed: bool | None
    remark: str | None
    answer: str


@frozen
class BenchResult:
    host: str
    service: str
    time: str
    build: str | None
    driver: str | None
    gpu_models: list[str]
    revision: str | None
    command: list[str]
    """Its variables, its program and its flags, one a line."""
    settings: BenchSettings
    runs: list[SpeedResult]
    skipped: list[SkippedTest]
    sanity: list[GradedAnswer]
    other_requests: int | None = None
    """Those that it was serving when the run began."""

    @property
    def label(self) -> str:
        return f"{self.host}/{self.service}"

    @property
    def measured_nothing(self) -> bool:
        return not self.runs and all(answer.passed is None for answer in self.sanity)


@frozen
class BenchDetails:
    """The `details` of a bench event."""

    summary: str
    result: BenchResult
    against: BenchResult | None = None


def recorded_runs(events: Sequence[Event], limit: int) -> list[tuple[Event, BenchDetails]]:
    """Return the last benchmarks among these events, newest first. A line that was mended badly is passed over."""
    runs: list[tuple[Event, BenchDetails]] = []
    for event in reversed(events):
        if event.action != "bench" or event.outcome != "done":
            continue
        try:
            runs.append((event, decode(BenchDetails, event.details)))
        except Malformed:
            continue
        if len(runs) == limit:
            break
    return runs
