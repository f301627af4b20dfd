"""One model across two hosts, on stand-ins whose ranks meet once and never again."""

import json
import os
import signal
import subprocess

import pytest

from tests.lab import standins
from tests.lab.project import Project, changes, llama_service
from tests.lab.scenes import hurry_until, monitor_paused
from tests.lab.waiting import wait_until

ANSWER = "A stand-in."
SHARED = {
    "hostctl_runtimes": {
        "vllm": {"engine": "vllm", "path": standins.VLLM},
        "sglang": {"engine": "sglang", "path": standins.SGLANG},
        "rpc": {"engine": "llamacpp", "path": standins.RPC_LLAMA},
    },
    "hostctl_models": {"folder": {"path": standins.CHECKPOINT}},
}


def ranks(runtime, head=None, worker=None):
    shared = {"state": "enabled", "runtime": runtime, "model": "folder", "gpus": ["rtx3090"], "start_timeout": 120}
    return (
        shared | {"port": 8000, "pipeline": {"name": "big", "rank": 0}} | (head or {}),
        shared | {"pipeline": {"name": "big", "rank": 1}} | (worker or {}),
    )


class Pipeline:
    def __init__(self, lab, folder):
        self.head, self.worker = self.hosts = lab.boot("front", "back", hardware="dankserver")
        self.project = Project(folder)
        for host in self.hosts:
            standins.install(host)

    def describe(self, head, worker):
        self.project.inventory({self.head: {"head": head}, self.worker: {"worker": worker}}, **SHARED)

    def deploy(self, expect=0):
        done = self.project.hostctl("deploy", "--yes", expect=expect)
        return done.stdout + done.stderr

    def pids(self):
        return [self.head.unit("head")["MainPID"], self.worker.unit("worker")["MainPID"]]

    def await_healing(self):
        def answers():
            self.worker.run("systemctl start hostctl-monitor")
            return self.head.unit("head")["ActiveState"] == "active" and self.head.ask(8000) == ANSWER

        hurry_until(self.head, answers, "the ranks to meet again")

    def states(self):
        return [service["actual"] for host in self.project.json("status")["hosts"] for service in host["services"]]


@pytest.fixture(scope="module")
def deployed(module_lab, tmp_path_factory):
    pipeline = Pipeline(module_lab, tmp_path_factory.mktemp("project"))
    pipeline.describe(*ranks("vllm"))
    pipeline.deploy()
    return pipeline


@pytest.fixture
def pipeline(deployed):
    """Each test leaves it answering."""
    deployed.describe(*ranks("vllm"))
    return deployed


def test_it_is_proved_through_its_head_and_its_worker_has_no_port(pipeline):
    assert pipeline.head.ask(8000) == ANSWER
    assert pipeline.states() == ["ready", "ready"]
    assert f"pid={pipeline.pids()[1]}," not in pipeline.worker.output("ss -Hltnp")
    assert all(sum(held.values()) > 20_000 for host in pipeline.hosts for held in host.holders().values())


@pytest.mark.exhaustive
def test_a_worker_that_restarts_alone_is_unhealthy_and_a_deploy_restarts_every_rank(pipeline):
    with monitor_paused(pipeline.head):
        pipeline.worker.run("systemctl kill --kill-who=main --signal=KILL worker")
        wait_until(
            lambda: pipeline.worker.output("systemctl show -P NRestarts,SubState worker").split() == ["1", "running"]
        )
        before = pipeline.pids()

        assert pipeline.head.succeeds("curl -sf 127.0.0.1:8000/health")
        assert pipeline.states() == ["unhealthy", "unhealthy"]
        assert "restarted without its head" in pipeline.deploy()

    assert pipeline.head.ask(8000) == ANSWER
    assert not set(before) & set(pipeline.pids())


@pytest.mark.exhaustive
@pytest.mark.parametrize("rank", ["worker", "head"])
def test_it_answers_again_by_itself_after_one_rank_crashes(pipeline, rank):
    before = pipeline.pids()

    getattr(pipeline, rank).run(f"systemctl kill --kill-who=main --signal=KILL {rank}")

    pipeline.await_healing()
    assert not set(before) & set(pipeline.pids())


@pytest.mark.exhaustive
def test_freeing_a_workers_gpu_warns_of_its_head_which_answers_again_after_the_restore(pipeline):
    project = pipeline.project
    with monitor_paused(pipeline.head):
        assert "front/head cannot answer" in project.hostctl("free-gpu", "back", "--yes").stderr

        assert pipeline.head.succeeds("curl -sf 127.0.0.1:8000/health")
        (head,) = project.json("status", "front")["hosts"][0]["services"]
        assert (head["actual"], head["remarks"]) == ("unhealthy", ["pipeline big: back/worker is held"])

    project.hostctl("restore-gpu", "back")
    pipeline.await_healing()


def test_a_worker_that_dies_in_its_load_brings_the_old_ranks_back_after_the_head_has_drained(pipeline):
    slow, dying = {"STANDIN_LOAD_S": 600}, {"STANDIN_LOAD_S": 4, "STANDIN_FAULT": "crash"}
    pipeline.describe(*ranks("vllm", head={"env": slow}, worker={"env": dying}))
    old_worker = pipeline.pids()[1]
    curl = f"curl -sf --json '{json.dumps({'standin_until': '/srv/enough'})}' 127.0.0.1:8000/v1/completions"
    with subprocess.Popen([*pipeline.head.ssh_command(), curl], stdout=subprocess.PIPE, text=True) as request:
        deploy = pipeline.project.start("deploy", "--yes")
        draining = "grep -qs '1 request in flight' /run/hostctl/changes/*.jsonl"
        wait_until(lambda: pipeline.head.succeeds(draining), 120, "the head to drain")
        wait_until(lambda: pipeline.worker.succeeds("tail -qn1 /run/hostctl/changes/*.jsonl | grep -q drained"))
        assert pipeline.pids()[1] == old_worker
        pipeline.head.run("touch /srv/enough")
        assert ANSWER in request.communicate()[0]

    said = deploy.communicate()[0]

    assert deploy.returncode == 1
    assert "CUDA out of memory" in said
    assert "ROLLBACK FAILED" not in said
    assert pipeline.head.ask(8000) == ANSWER
    assert "STANDIN_FAULT" not in pipeline.worker.unit("worker")["Environment"]


def test_the_playbook_keeps_the_ranks_in_step_with_one_fork(pipeline):
    before = pipeline.pids()
    changed = {"env": {"ROUND": 2}}
    pipeline.describe(*ranks("vllm", changed, changed))

    assert changes(pipeline.project.playbook("--forks", "1").stdout) == {"front": 1, "back": 1}

    assert pipeline.head.ask(8000) == ANSWER
    assert not set(before) & set(pipeline.pids())
    assert pipeline.states() == ["ready", "ready"]


def test_different_builds_are_refused_before_anything_stops(pipeline):
    before = pipeline.pids()
    standins.install(pipeline.worker, vllm="0.35.0")

    said = pipeline.project.hostctl("restart", "worker", "--yes", expect=1).stderr

    standins.install(pipeline.worker)
    assert "back/worker has 0.35.0, front/head has 0.19.0" in said
    assert pipeline.pids() == before


@pytest.mark.exhaustive
def test_a_head_that_fails_brings_the_old_ranks_back(pipeline):
    pipeline.describe(*ranks("vllm", head={"env": {"STANDIN_FAULT": "crash"}}))

    assert "ROLLBACK FAILED" not in pipeline.deploy(expect=1)

    assert pipeline.head.ask(8000) == ANSWER


@pytest.mark.exhaustive
def test_without_their_controller_the_hosts_roll_back_alone(pipeline):
    changed = {"env": {"STANDIN_LOAD_S": 8}, "start_timeout": 20}
    pipeline.describe(*ranks("vllm", changed, changed))
    deploy = pipeline.project.start("deploy", "--yes")
    trying = "systemctl show -P ActiveState,Environment head | grep -c -e activating -e STANDIN"
    wait_until(lambda: pipeline.head.output(trying, check=False) == "2", 120, "the new head to start")

    os.killpg(deploy.pid, signal.SIGKILL)

    deploy.communicate()
    for host in pipeline.hosts:
        wait_until(lambda host=host: not host.succeeds("test -e /var/lib/hostctl/change.json"), 180)
        assert json.loads(host.output("cat /var/lib/hostctl/last-change.json"))["outcome"] == "rolled-back"
    assert pipeline.head.ask(8000) == ANSWER


@pytest.mark.exhaustive
def test_sglang_ranks(lab, tmp_path):
    pipeline = Pipeline(lab, tmp_path)
    pipeline.describe(*ranks("sglang"))

    pipeline.deploy()

    assert pipeline.head.ask(8000) == ANSWER


@pytest.mark.exhaustive
def test_a_llama_head_waits_for_its_rpc_worker(lab, tmp_path):
    pipeline = Pipeline(lab, tmp_path)
    late = {"listen": pipeline.worker.address, "model": None, "unit": {"Service": {"ExecStartPre": "/bin/sleep 2"}}}
    pipeline.describe(*ranks("rpc", head=llama_service(runtime="rpc"), worker=late))

    assert "does not listen on port 50052" in pipeline.deploy()

    assert "Paris" in pipeline.head.ask(8000)
