import json

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from hostctl.agent.messages.codec import Malformed, decode, encode
from hostctl.agent.messages.failure import Failure
from hostctl.agent.messages.outcome import Outcome
from hostctl.agent.messages.service import ContainerLaunch, Launch, Manifest, ServiceSecrets, State

WORDS = st.lists(st.text(), max_size=3)
CONTAINERS = st.builds(ContainerLaunch, engine=st.text(), name=st.text(), image=st.text(), published=st.booleans())
LAUNCHES = st.builds(
    Launch,
    argv=WORDS,
    user=st.text(),
    env=st.dictionaries(st.text(), st.text(), max_size=2),
    before=st.lists(WORDS, max_size=2),
    container=st.none() | CONTAINERS,
)
MANIFESTS = st.builds(
    Manifest,
    name=st.text(),
    managed=st.booleans(),
    state=st.sampled_from(State),
    launch=st.none() | LAUNCHES,
    peers=st.lists(st.tuples(st.text(), st.integers()), max_size=2).map(tuple),
    start_timeout=st.integers(),
    drain_timeout=st.floats(allow_nan=False),
)


@settings(max_examples=40, derandomize=True)
@given(MANIFESTS)
def test_a_message_comes_back_equal_with_its_enums(manifest):
    decoded = decode(Manifest, json.loads(json.dumps(encode(manifest))))

    assert decoded == manifest
    assert isinstance(decoded.state, State)


def test_a_later_releases_key_is_ignored_and_a_missing_one_takes_its_default():
    assert decode(Failure, {"summary": "no", "colour": "red"}) == Failure("no")


@pytest.mark.parametrize(
    ("value", "complaint"),
    [
        ({}, "summary"),
        ({"summary": 1}, "summary: expected str, not int"),
        ({"summary": "no", "log_tail": "text"}, "log_tail: expected list"),
        ({"summary": "no", "code": "new"}, "code: expected one of"),
        ([], "expected dict"),
    ],
)
def test_a_wrong_shape_names_its_field(value, complaint):
    with pytest.raises(Malformed, match=complaint):
        decode(Failure, value)


def test_a_secret_is_in_no_complaint_and_no_repr():
    with pytest.raises(Malformed) as raised:
        decode(ServiceSecrets, {"env": "hunter2", "api_key": None})

    assert "hunter2" not in f"{raised.value} {ServiceSecrets({'A': 'hunter2'}, 'hunter2')}"


def test_an_enum_prints_as_its_value():
    assert f"{Outcome.ROLLED_BACK}" == str(Outcome.ROLLED_BACK) == "rolled-back"
