import json

import pytest

from hostctl.agent.messages.codec import encode
from hostctl.check.rules.run import check_fleet
from hostctl.engines.rules import fleet_problems
from hostctl.history.wiki import usage
from tests.unit.deploy.hosts import Pretend, box, llama, refusals

VALUE = "Zq8Hunter2"


def command(state="enabled", **keys):
    return {"state": state, "runtime": "sh"} | keys


def found(service):
    return [str(finding) for finding in check_fleet(box(s=service)) if finding.code == "exposed-secret"]


@pytest.mark.parametrize(
    "keys",
    [
        {"args": ["--api-key", VALUE]},
        {"args": {"api_key": VALUE}},
        {"args": [f"--token={VALUE}"]},
        {"args": [f"--ServerApp.token={VALUE}"]},
        {"args": ["--password", VALUE]},
        {"args": ["--gradio-auth", f"me:{VALUE}"]},
        {"args": ["--db", f"postgres://me:{VALUE}@db/x"]},
        {"args": ["--header", f"Authorization: Bearer {VALUE}"]},
        {"args": [f"sk-{VALUE}{VALUE}"]},
        {"args": ["-c", f"exec serve --password '{VALUE}'"]},
        {"env": {"HOOK": f"https://example.org/x?a=1&token={VALUE}"}},
        {"env": {"HOOK": f"https://example.org/x?key={VALUE}"}},
    ],
)
def test_a_secret_is_a_finding_that_reaches_no_message_or_page(keys):
    fleet = box(s=command(**keys))

    (finding,) = found(command(**keys))
    assert VALUE not in finding + usage.command(fleet, fleet.service("s"))


@pytest.mark.parametrize(
    "args",
    [
        ["--override-kv", "tokenizer.ggml.add_bos_token=bool:false"],
        ["--api-key-file", "/etc/key", "--password", "/run/password"],
        ["--eos-token", "end", "--max-tokens", "5", "--auth", "none"],
        ["--use-secret", "--port", "1", "--auth", "https://example.org"],
        ["-c", 'exec serve --password "$PASSWORD"'],
    ],
)
def test_an_ordinary_argument_is_none(args):
    assert found(command(args=args)) == []


def test_it_blocks_its_own_start_and_nothing_else():
    leaky = {"args": ["--password", VALUE]}
    plans = Pretend().plan(box(leaky=command(**leaky), spare=command("disabled", **leaky), chat=llama()))

    assert [failure.service for _, failure in plans.failures()] == ["leaky"]
    (plan,) = plans.changing
    assert [step.name for step in plan.change.steps] == ["chat"]
    assert VALUE not in json.dumps(encode(plan.change))


def test_what_it_was_to_replace_keeps_running():
    host = Pretend().deploy(box(chat=llama()))

    plans = host.plan(box(chat=llama("disabled"), leaky=command(port=8000, args=["--password", VALUE])))

    assert plans.changing == []
    assert "exposed-secret" in refusals(plans)


def test_one_that_runs_is_left_running_and_can_be_stopped_or_mended():
    leaky = {"args": ["--gradio-auth", f"me:{VALUE}"]}
    host = Pretend().deploy(box(s=command(**leaky, ignore=["exposed-secret"])))
    mended = command(args=["--gradio-auth", {"secret": "LOGIN"}], secret_env={"LOGIN": f"me:{VALUE}"})

    assert host.plan(box(s=command(**leaky))).failures() == []
    assert host.steps(box(s=command("disabled", **leaky))) == {"box/s": "stop"}
    (step,) = host.plan(box(s=mended)).changing[0].change.steps
    assert step.kind == "restart"
    assert VALUE not in json.dumps(encode((step.changes, step.new)))


@pytest.mark.parametrize("args", [["--password", {"secret": "PW"}, "${OTHER}"], {"password": {"secret": "PW"}}])
def test_a_reference_is_left_for_systemd_to_fill_in(args):
    service = command(args=args, secret_env={"PW": VALUE})

    unit = Pretend().deploy(box(s=service)).record("box", "s").unit_text

    assert "ExecStart=/bin/sh --password ${PW}" in unit
    assert " ${OTHER}" not in unit
    assert found(service) == fleet_problems(box(s=service)) == []


def test_a_reference_must_name_a_secret():
    (problem,) = fleet_problems(box(s=command(args=["--password", {"secret": VALUE}])))

    assert "names no variable of its secret_env" in problem.message
    assert VALUE not in problem.message
