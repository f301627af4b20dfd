"""`deploy --one-at-a-time`. The hosts' answers are stand-ins."""

from dataclasses import replace

import pytest

from hostctl.agent.messages.outcome import Outcome
from hostctl.cli.terminal import Terminal
from hostctl.deploy import workflow
from hostctl.deploy.plan.request import Request
from hostctl.deploy.rollout.results import HostResult
from hostctl.errors import Exit, HostctlError
from tests.unit.deploy.hosts import Pretend, fleet_of, llama

DONE = HostResult(outcome=Outcome.DONE)


def rank(name, number):
    return {name: llama(runtime="vllm", port=None if number else 8000, pipeline={"name": name, "rank": number})}


FLEET = fleet_of(a={"s": llama()}, p0=rank("p", 0), q0=rank("q", 0), p1=rank("p", 1), q1=rank("q", 1), z={"s": llama()})


@pytest.fixture
def deploy(monkeypatch):
    def run(*named, hosts=None, unreachable=(), **results):
        turns = []

        def observe(transport, fleet, names):
            states = {name: (hosts or Pretend()).observe(fleet.hosts[name]) for name in names}
            errors = {name: HostctlError("no route") for name in unreachable}
            return {name: state for name, state in states.items() if name not in errors}, errors

        def apply_plan(transport, fleet, plan, *_):
            turns.append([each.host.name for each in plan.changing])
            return {name: results.get(name, DONE) for name in turns[-1]}

        monkeypatch.setattr(workflow, "load_fleet_with_secrets", lambda _: replace(FLEET, sources=("inventory",)))
        monkeypatch.setattr(workflow, "observe", observe)
        monkeypatch.setattr(workflow, "apply_plan", apply_plan)
        change = workflow.ChangeWorkflow(None, None, Terminal(dry_run=False, yes=True), Request())
        return change.deploy(named, one_at_a_time=True), turns

    return run


def test_hosts_go_in_order_and_each_pipeline_together(deploy):
    assert deploy() == (Exit.DONE, [["a"], ["p0", "p1"], ["q0", "q1"], ["z"]])
    assert deploy("z", "a") == (Exit.DONE, [["z"], ["a"]])


@pytest.mark.parametrize(
    ("result", "exit_code"),
    [
        (HostResult(outcome=Outcome.ROLLED_BACK, exit_code=Exit.FAILED), Exit.FAILED),
        (HostResult(outcome=None, exit_code=Exit.UNKNOWN), Exit.UNKNOWN),
        (replace(DONE, interrupted=True), Exit.FAILED),
    ],
)
def test_it_stops_at_the_first_failure_or_at_ctrl_c(deploy, capsys, result, exit_code):
    assert deploy(p1=result) == (exit_code, [["a"], ["p0", "p1"]])
    assert "Nothing was changed on q0, q1, z." in "".join(capsys.readouterr())


def test_a_failure_that_is_known_beforehand_changes_no_host(deploy):
    assert deploy(unreachable=["z"]) == (Exit.UNKNOWN, [])

    hosts = Pretend()
    hosts.set("z", "s", exists=True, hand_written=("/etc/systemd/system/s.service",))
    assert deploy(hosts=hosts) == (Exit.FAILED, [])
