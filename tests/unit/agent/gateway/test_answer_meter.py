import json

import pytest

from hostctl.agent.gateway.answer_meter import AnswerMeter

TEXT = b'data: {"choices":[{"delta":{"content":"word"}}],"usage":null}\n\n' * 200


def metered(*pieces):
    meter = AnswerMeter()
    for piece in pieces:
        meter.note(piece)
    return meter


@pytest.mark.parametrize(
    ("pieces", "expected"),
    [
        ([b'{"usage": {"prompt_tokens": 5, "completion_tokens": 9}}'], (5, 9)),
        ([TEXT, b'data: {"usage":{"prompt_tokens":5,"completion_to', b'kens":19}}\n\n', b"data: [DONE]"], (5, 19)),
        ([TEXT, b'data: {"timings":{"prompt_n":5,"predicted_n":9}}'], (5, 9)),
        ([b'{"usage":{"input_tokens":5,"output_tokens":0}}', TEXT, b'{"usage":{"output_tokens":9}}'], (5, 9)),
        ([b'{"usage":{"prompt_tokens":5},"data":[' + b"0.1," * 9000], (5, None)),
        ([json.dumps({"content": '{"completion_tokens": 9}'}).encode()], (None, None)),
        ([b'{"prompt_tokens":-1,"completion_tokens":' + b"9" * 400 + b"}"], (None, None)),
        ([TEXT], (None, None)),
    ],
)
def test_only_the_counts_that_an_engine_reports_are_found(pieces, expected):
    meter = metered(*pieces)

    assert (meter.prompt_tokens(), meter.completion_tokens()) == expected


def test_the_speed_is_the_engines_own_or_else_that_of_a_stream(monkeypatch):
    assert metered(b'{"predicted_n":9,"predicted_per_second":41.5}').tokens_per_second() == 41.5
    assert metered(b'{"predicted_n":1,"predicted_per_second":1000000.0}').tokens_per_second() is None

    with monkeypatch.context() as patch:
        patch.setattr("time.monotonic", iter([10.0, 12.0]).__next__)
        meter = metered(TEXT, b'{"completion_tokens":21}')
    assert meter.tokens_per_second() is None
    meter.is_stream = True
    assert meter.tokens_per_second() == 10
