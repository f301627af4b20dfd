"""From the stopwatch's replies to rates."""

from collections.abc import Mapping, Sequence
from statistics import median, median_low
from typing import Any

from hostctl.history.benchmarks.results import Run, Skipped, Test

Reply = Mapping[str, Any]
Batch = Sequence[Reply]

# Fewer chunks than this came from a buffer, and their times say nothing of the model.
FEWEST_CHUNKS = 3


def run_of(test: Test, repeats: Sequence[Batch]) -> Run | Skipped:
    """One failed request spoils the test: the median of those that got through would flatter the server."""
    replies = [reply for batch in repeats for reply in batch]
    if errors := [reply["error"] for reply in replies if "error" in reply]:
        return Skipped(test.name, errors[0])
    samples = [_figures(batch) for batch in repeats]
    known = {name: [sample[name] for sample in samples] for name in samples[0] if all(name in s for s in samples)}

    def figure(name: str) -> float | None:
        return _rounded(median(known[name])) if name in known else None

    def count(name: str) -> int:
        return int(median_low(reply[name] for reply in replies))

    return Run(
        test=test.name,
        kind=test.kind,
        prompt_tokens=count("prompt_tokens"),
        cached_tokens=count("cached_tokens"),
        completion_tokens=count("completion_tokens"),
        decode_tokens_per_s=figure("decode_tokens_per_s"),
        prefill_tokens_per_s=figure("prefill_tokens_per_s"),
        total_tokens_per_s=figure("total_tokens_per_s"),
        first_token_s=figure("first_token_s"),
        spread={name: (_rounded(min(values)), _rounded(max(values))) for name, values in known.items()},
    )


def _figures(batch: Batch) -> dict[str, float]:
    elapsed = max(reply["last"] for reply in batch) - min(reply["sent"] for reply in batch)
    figures = {"total_tokens_per_s": sum(reply["completion_tokens"] for reply in batch) / elapsed}
    if all(_was_streamed(reply) for reply in batch):
        figures["first_token_s"] = median(reply["first"] - reply["sent"] for reply in batch)
        figures["prefill_tokens_per_s"] = median(map(_prefill_rate, batch))
        figures["decode_tokens_per_s"] = median(map(_decode_rate, batch))
    return figures


def _was_streamed(reply: Reply) -> bool:
    return bool(reply["chunks"] >= FEWEST_CHUNKS and reply["last"] > reply["first"])


def _prefill_rate(reply: Reply) -> float:
    """A chat template's own opening is in the cache whatever the prompt."""
    return float((reply["prompt_tokens"] - reply["cached_tokens"]) / (reply["first"] - reply["sent"]))


def _decode_rate(reply: Reply) -> float:
    """The first token belongs to the prefill."""
    return float((reply["completion_tokens"] - 1) / (reply["last"] - reply["first"]))


def _rounded(value: float) -> float:
    return float(f"{value:.4g}")
