"""Following a host's jobs, over a link that may drop."""

import pytest

from hostctl.agent.messages.artifacts import Artifact, LocalModel
from hostctl.agent.messages.failure import Failure, FailureCode
from hostctl.agent.messages.jobs import JobState, JobStatus
from hostctl.agent.messages.prepare import PrepareReply
from hostctl.deploy import prepare
from hostctl.errors import HostctlError, Unreadable
from hostctl.transport.errors import Unreachable
from tests.unit.deploy.hosts import box

MODEL = Artifact(id="m-1", name="m", source=LocalModel(path="/m", sha256="0" * 64, checksums=None), services=("a",))
RUNNING = JobStatus(step="verifying m")
DONE = JobStatus(state=JobState.DONE, warnings=("it is old",))
FAILED = JobStatus(state=JobState.FAILED, failure=Failure("it is damaged", FailureCode.MODEL_DAMAGED))
LOST = Unreachable("unreachable.")


class ScriptedHost:
    def __init__(self, *replies):
        self.replies = list(replies)
        self.asked_to_start = []
        self.lines = []

    def send(self, request, on_progress):
        self.asked_to_start.append(request.start is not None)
        reply = self.replies.pop(0)
        if isinstance(reply, Exception):
            raise reply
        return PrepareReply({MODEL.id: reply})

    def prepare(self):
        return prepare.prepare_host(box().hosts["box"], [MODEL], self.send, self.lines.append)


@pytest.fixture(autouse=True)
def _no_pauses(monkeypatch):
    monkeypatch.setattr(prepare.time, "sleep", lambda seconds: None)


def test_a_link_that_comes_back_is_followed_again_and_the_failure_arrives_as_data():
    host = ScriptedHost(RUNNING, LOST, LOST, FAILED)

    with pytest.raises(HostctlError, match="model m: it is damaged") as raised:
        host.prepare()

    assert [failure.code for failure in raised.value.failures] == [FailureCode.MODEL_DAMAGED]
    assert host.asked_to_start == [True, False, False, False]
    assert host.lines == ["model m: verifying m", "model m: the link is down; trying again", "model m: failed"]


def test_a_start_that_may_not_have_arrived_is_sent_again():
    host = ScriptedHost(LOST, DONE)

    assert host.prepare() == ["model m: it is old"]
    assert host.asked_to_start == [True, True]


def test_a_link_that_stays_down_leaves_the_outcome_unknown(monkeypatch):
    monkeypatch.setattr(prepare, "RECONNECT_FOR_S", 0)

    with pytest.raises(Unreadable, match="What has begun goes on"):
        ScriptedHost(RUNNING, LOST).prepare()
