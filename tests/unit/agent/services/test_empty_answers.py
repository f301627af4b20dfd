import json
from dataclasses import replace

import pytest

from hostctl.agent.services.endpoint import HttpReply
from tests.unit.deploy.hosts import Pretend, box, llama


def completion_request(host):
    return host.record("box", "a").probe.completions[0]


@pytest.mark.parametrize(
    ("reply", "proves"),
    [
        ({"choices": [{"text": ""}]}, False),
        ({"choices": [{"text": ""}], "usage": {"completion_tokens": 0}}, False),
        ({"choices": [{}], "usage": None}, False),
        ({"choices": [{"text": ""}], "usage": {"completion_tokens": 1}}, True),
        ({"choices": [{"text": " day"}]}, True),
    ],
)
def test_only_generated_tokens_prove_a_start(reply, proves):
    request = completion_request(Pretend().deploy(box(a=llama())))

    assert HttpReply(200, json.dumps(reply)).answers(request) == proves


def test_a_running_service_is_asked_for_tokens_only_from_its_next_restart():
    fleet = box(a=llama())
    host = Pretend().deploy(fleet)
    probe = host.record("box", "a").probe
    lenient = tuple(replace(request, output=()) for request in probe.completions)
    host.set_record("box", "a", probe=replace(probe, completions=lenient))

    assert host.steps(fleet) == {}
    assert completion_request(host.deploy(fleet, action="restart", restart=("box/a",))).output
