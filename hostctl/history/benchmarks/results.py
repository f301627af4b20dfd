"""A benchmark's result, as it is printed and kept in the record. Unknown is None."""

from dataclasses import dataclass
from functools import cache
from typing import Any, Literal, NamedTuple

Kind = Literal["decode", "prefill", "concurrency"]


class Test(NamedTuple):
    name: str
    kind: Kind
    prompt_tokens: int | None
    """None for a short prompt."""
    completion_tokens: int
    at_once: int = 1


@dataclass(frozen=True)
class Settings:
    decode: tuple[int, ...] = (128, 256, 512)
    prefill: tuple[int, ...] = (512, 4096)
    concurrency: tuple[int, ...] = (2, 4)
    repeats: int = 3
    sanity: bool = True
    think: bool = True
    answer_tokens: int = 4096

    def tests(self) -> list[Test]:
        each = min(self.decode, default=Settings.decode[0])
        return [
            *(Test(f"decode {tokens}", "decode", None, tokens) for tokens in self.decode),
            *(Test(f"prefill {tokens}", "prefill", tokens, 16) for tokens in self.prefill),
            *(Test(f"{count} x {each} at once", "concurrency", None, each, count) for count in self.concurrency),
        ]


@dataclass(frozen=True)
class Run:
    """One test. Each figure is the median of its repeats, and `spread` has its lowest and highest."""

    test: str
    kind: Kind
    prompt_tokens: int
    cached_tokens: int
    completion_tokens: int
    decode_tokens_per_s: float | None
    prefill_tokens_per_s: float | None
    total_tokens_per_s: float | None
    first_token_s: float | None
    spread: dict[str, tuple[float, float]]


@dataclass(frozen=True)
class Skipped:
    test: str
    error: str


@dataclass(frozen=True)
class Answer:
    name: str
    question: str
    passed: bool | None
    remark: str | None
    answer: str


@dataclass(frozen=True)
class Result:
    host: str
    service: str
    time: str
    build: str | None
    driver: str | None
    gpu_models: list[str]
    revision: str | None
    command: list[str]
    """Its variables, its program and its flags, one a line."""
    settings: Settings
    runs: list[Run]
    skipped: list[Skipped]
    sanity: list[Answer]
    other_requests: int | None = None
    """Those that it was serving when the run began."""

    @property
    def label(self) -> str:
        return f"{self.host}/{self.service}"

    @property
    def measured_nothing(self) -> bool:
        return not self.runs and all(answer.passed is None for answer in self.sanity)


def load(document: Any) -> Result | None:
    """None for whatever is not a result, such as a line of the record that was mended badly."""
    try:
        result: Result = _adapter().validate_python(document)
    except ValueError:
        return None
    return result


@cache
def _adapter() -> Any:
    from pydantic import TypeAdapter

    return TypeAdapter(Result)
