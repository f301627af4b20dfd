import json
from random import Random

import pytest

from hostctl.agent.bench.stream import read_stream
from hostctl.bench import figures, prompts
from hostctl.history.benchmarks import results, tables

DECODE = results.SpeedTest("decode 101", "decode", None, 101)
USAGE = {"prompt_tokens": 120, "completion_tokens": 101, "prompt_tokens_details": {"cached_tokens": 20}}


def stream(*timed_chunks):
    return read_stream(0, [(now, b"data: " + json.dumps(chunk).encode() + b"\r\n") for now, chunk in timed_chunks])


def delta(finish=None, **keys):
    return {"choices": [{"delta": keys, "finish_reason": finish}]}


def reply(first, last, key="content"):
    words = [(now, delta(**{key: "several tokens "})) for now in (first, (first + last) / 2)]
    ending = [(last, delta("length")), (last + 9, {"choices": [], "usage": USAGE})]
    return stream((0, delta(role="assistant", content="")), *words, *ending)


@pytest.mark.parametrize("key", ["content", "reasoning_content", "reasoning"])
def test_rates_come_from_the_servers_counts_and_the_tokens_times(key):
    run = figures.summarise(DECODE, [[reply(0.5, last, key=key)] for last in (1.5, 4.5, 2.5)])
    assert (run.decode_tokens_per_s, run.prefill_tokens_per_s, run.first_token_s) == (50, 200, 0.5)
    assert run.spread["decode_tokens_per_s"] == (25, 100)


def test_requests_at_once_add_up_over_the_time_of_the_slowest():
    assert figures.summarise(DECODE, [[reply(0.5, 1), reply(1.5, 2)]]).total_tokens_per_s == 101


def test_a_reply_that_came_all_at_once_gives_no_decode_rate():
    whole = stream((2, delta(content="all of it")), (2.001, delta("stop") | {"usage": USAGE}))
    run = figures.summarise(DECODE, [[whole]])
    assert (run.decode_tokens_per_s, run.first_token_s) == (None, None)


@pytest.mark.parametrize(
    ("chunks", "says"),
    [
        ([delta(content="a"), delta("stop")], "no token counts"),
        ([delta(content="a") | {"usage": USAGE}], "broke off"),
        ([delta(content="a"), {"error": {"message": "out of memory"}}], "out of memory"),
    ],
)
def test_one_bad_reply_spoils_its_test(chunks, says):
    assert says in figures.summarise(DECODE, [[reply(1, 2)], [stream(*enumerate(chunks))]]).error


def test_no_two_prompts_begin_alike():
    random = Random(0)
    assert len({prompts.prompt(8, random)[:8] for _ in range(200)}) == 200


def test_a_difference_is_ours_over_theirs_and_says_when_the_spreads_overlap():
    def result(*lasts):
        runs = [figures.summarise(DECODE, [[reply(0.5, last)] for last in lasts])]
        return results.BenchResult(
            "box", str(lasts), "", None, None, [], None, [], results.BenchSettings(), runs, [], []
        )

    rows = [tables.side_by_side(result(1.3, 1.3, 1.5), theirs).rows[0] for theirs in (result(2.5), result(1.5))]
    assert rows == [
        ("decode 101, tokens/s", "125.0", "50.0", "+150.0%"),
        ("decode 101, tokens/s", "125.0", "100.0", "+25.0%, within spread"),
    ]
