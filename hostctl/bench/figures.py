"""From timed replies to rates."""

from collections.abc import Sequence
from statistics import median, median_low

from hostctl.agent.messages.bench import ChatReply, FailedReply, TimedReply
from hostctl.history.benchmarks.results import SkippedTest, SpeedResult, SpeedTest

# Fewer chunks than this came from a buffer, and their times say nothing of the model.
FEWEST_CHUNKS = 3


def summarise(test: SpeedTest, repeats: Sequence[Sequence[ChatReply]]) -> SpeedResult | SkippedTest:
    """Return a test's figures, from one batch of replies for each repeat.

    One failed request spoils the test, since the median of those that got through would flatter the server.
    """
    replies = []
    samples = []
    for batch in repeats:
        timed = []
        for reply in batch:
            if isinstance(reply, FailedReply):
                return SkippedTest(test.name, reply.error)
            timed.append(reply)
        replies += timed
        samples.append(_batch_figures(timed))

    medians = {}
    spread = {}
    for name in samples[0]:
        if all(name in sample for sample in samples):
            values = [sample[name] for sample in samples]
            medians[name] = _round(median(values))
            spread[name] = (_round(min(values)), _round(max(values)))
    return SpeedResult(
        test=test.name,
        kind=test.kind,
        prompt_tokens=median_low(reply.prompt_tokens for reply in replies),
        cached_tokens=median_low(reply.cached_tokens for reply in replies),
        completion_tokens=median_low(reply.completion_tokens for reply in replies),
        decode_tokens_per_s=medians.get("decode_tokens_per_s"),
        prefill_tokens_per_s=medians.get("prefill_tokens_per_s"),
        total_tokens_per_s=medians.get("total_tokens_per_s"),
        first_token_s=medians.get("first_token_s"),
        spread=spread,
    )


def _batch_figures(batch: Sequence[TimedReply]) -> dict[str, float]:
    elapsed = max(reply.last_token_at for reply in batch) - min(reply.sent_at for reply in batch)
    figures = {"total_tokens_per_s": sum(reply.completion_tokens for reply in batch) / elapsed}
    if all(_was_streamed(reply) for reply in batch):
        figures["first_token_s"] = median(reply.first_token_at - reply.sent_at for reply in batch)
        figures["prefill_tokens_per_s"] = median(map(_prefill_rate, batch))
        figures["decode_tokens_per_s"] = median(map(_decode_rate, batch))
    return figures


def _was_streamed(reply: TimedReply) -> bool:
    return reply.chunks >= FEWEST_CHUNKS and reply.last_token_at > reply.first_token_at


def _prefill_rate(reply: TimedReply) -> float:
    # A chat template's own opening is in the cache whatever the prompt.
    return (reply.prompt_tokens - reply.cached_tokens) / (reply.first_token_at - reply.sent_at)


def _decode_rate(reply: TimedReply) -> float:
    # The first token belongs to the prefill.
    return (reply.completion_tokens - 1) / (reply.last_token_at - reply.first_token_at)


def _round(value: float) -> float:
    return float(f"{value:.4g}")
