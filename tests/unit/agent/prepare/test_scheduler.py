"""What a follower is told of jobs, and what goes into the host's history. The lab's tests start real ones."""

import json

import pytest

from hostctl.agent.context import Context
from hostctl.agent.messages.artifacts import Artifact, LocalModel
from hostctl.agent.messages.failure import Failure, FailureCode
from hostctl.agent.messages.jobs import JobState, JobStatus
from hostctl.agent.messages.prepare import EventAuthor, PrepareRequest
from hostctl.agent.prepare.job_files import JobFiles, jobs_folder
from hostctl.agent.prepare.scheduler import prepare
from hostctl.agent.prepare.state import record_verified
from hostctl.agent.state.paths import Paths

MODEL = Artifact(id="m-1", name="m", source=LocalModel(path="/m", sha256="0" * 64, checksums=None), services=("a", "b"))
DAMAGED = Failure("it is damaged", FailureCode.MODEL_DAMAGED)


class OneUnit:
    state = "inactive"

    def show(self, units, properties):
        return {unit: {"ActiveState": self.state} for unit in units}


@pytest.fixture
def context(tmp_path):
    jobs_folder(Paths(tmp_path)).mkdir(parents=True)
    return Context(paths=Paths(tmp_path), systemd=OneUnit())


def follow(context, action="fetch"):
    request = PrepareRequest(artifacts=(MODEL,), start=None, wait_s=0, author=EventAuthor(action=action, by="me"))
    return prepare(context, request).jobs[MODEL.id]


def history(context):
    if not context.paths.events.exists():
        return []
    events = map(json.loads, context.paths.events.read_text().splitlines())
    return [(event["service"], event["outcome"], event.get("error")) for event in events]


def test_a_failure_is_told_and_recorded_for_each_service_once_the_unit_has_ended(context):
    JobFiles(context.paths, MODEL.id).write_status(JobStatus(step="verifying m", failure=DAMAGED))
    context.systemd.state = "active"

    assert follow(context) == JobStatus(state=JobState.RUNNING, step="verifying m")
    assert history(context) == []
    context.systemd.state = "inactive"
    assert follow(context) == JobStatus(state=JobState.FAILED, step="verifying m", failure=DAMAGED)
    assert history(context) == [(service, "failed", "model m: it is damaged") for service in ("a", "b")]


def test_a_job_that_ended_without_a_word_or_a_result_was_cut_off(context):
    job = follow(context)

    assert (job.state, job.failure.code) == (JobState.FAILED, FailureCode.CUT_OFF)


def test_success_is_recorded_for_a_fetch_and_left_to_its_change_for_a_deploy(context, tmp_path):
    (tmp_path / "m").write_text("weights")
    record_verified(context.paths, MODEL.id, [tmp_path / "m"])

    assert follow(context, "deploy").state is JobState.DONE
    assert history(context) == []
    follow(context, "fetch")
    assert history(context) == [("a", "done", None), ("b", "done", None)]
