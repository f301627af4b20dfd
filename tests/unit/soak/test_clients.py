import json

import pytest

from tests.soak.clients import read_reply
from tests.soak.record import ANSWERED, ENGINE_ERROR, GARBLED, LOADING


def piece(text, finish_reason=None):
    return json.dumps({"model": "m", "choices": [{"text": text, "finish_reason": finish_reason}]})


def error(message):
    return json.dumps({"error": {"message": message}})


@pytest.mark.parametrize(
    ("status", "refusal", "text", "stream", "outcome"),
    [
        (200, None, piece(" Paris", "length"), False, ANSWERED),
        (200, None, f"data: {piece(' Paris')}\n\ndata: {piece('', 'length')}\n\ndata: [DONE]\n\n", True, ANSWERED),
        (200, None, f"data: {piece(' Paris')}\n\n", True, GARBLED),
        (200, None, "", True, GARBLED),
        (200, None, piece(" Rome", "length"), False, GARBLED),
        (200, None, f"data: {piece(' Paris')}\n\ndata: {error('no')}\n\n", True, ENGINE_ERROR),
        (503, "held", error("it is held"), True, "held"),
        (503, None, error("Loading model"), False, LOADING),
        (500, None, "Internal Server Error", False, GARBLED),
    ],
)
def test_only_a_whole_and_right_answer_counts(status, refusal, text, stream, outcome):
    assert read_reply(status, refusal, text, stream)["outcome"] == outcome
