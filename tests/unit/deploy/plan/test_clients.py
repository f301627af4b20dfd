"""A plan says when clients will see another address, name or key."""

from dataclasses import replace

import pytest

from hostctl.agent.messages.gateway import InstalledGateway
from hostctl.agent.messages.observation import Actual
from hostctl.agent.messages.trials import TrialTerms
from hostctl.cli.terminal import Terminal
from hostctl.deploy.plan.clients import describe_client_changes
from hostctl.inventory.model.host_settings import Gateway
from tests.unit.deploy.hosts import Pretend, box, llama

OPEN = {"listen": "0.0.0.0"}
MOVES = "of a: the address changes from http://box.example:8000 to "


def said(host, fleet, **request):
    plan = host.plan(fleet, **request)
    return describe_client_changes(plan, plan.hosts["box"])


@pytest.mark.parametrize(
    ("before", "after", "lines"),
    [
        (OPEN, OPEN | {"args": {"ctx-size": 1}}, []),
        ({}, OPEN, []),
        (OPEN, {}, [MOVES + "http://127.0.0.1:8000, which only box itself can reach"]),
        (OPEN, OPEN | {"port": 8001}, [MOVES + "http://box.example:8001"]),
        (OPEN, OPEN | {"args": {"api-prefix": "/llm"}}, [MOVES + "http://box.example:8000/llm"]),
        ({}, {"served_name": "big"}, ["of a: the model's name changes from small to big"]),
        ({}, {"api_key": "new"}, ["of a: they must now send a key"]),
        ({"secret_env": {"LLAMA_API_KEY": "same"}}, {"api_key": "same"}, []),
    ],
)
def test_a_restart_and_a_switch_say_the_same(before, after, lines):
    card = {"gpus": ["rtx"]}
    host = Pretend().deploy(box(a=llama(**card | before)))

    assert said(host, box(a=llama(**card | after))) == lines
    assert said(host, box(a=llama("disabled", **card | before), b=llama(**card | after)), action="switch") == lines


@pytest.mark.parametrize(
    ("accepted_by", "keys", "lines"),
    [
        (("a",), {"api_key": ["new", "old"]}, []),
        ((), {"api_key": "new"}, ["of a: a key that works now will be refused"]),
        ((), {}, ["of a: no key will be asked for any more"]),
    ],
)
def test_the_host_tells_whether_the_keys_go_on_working(accepted_by, keys, lines):
    host = Pretend().deploy(box(a=llama(api_key="old")))
    host.set("box", "a", secrets_match=False, keys_accepted_by=accepted_by)

    assert said(host, box(a=llama(**keys))) == lines


def test_a_first_start_and_a_stop_beside_an_unrelated_start_say_nothing():
    assert said(Pretend(), box(a=llama(api_key="key"))) == []
    assert said(Pretend().deploy(box(a=llama())), box(a=llama("disabled"), b=llama(port=8001))) == []


def test_behind_a_gateway_only_a_lost_name_counts():
    def behind_gateway(**services):
        fleet = box(**services)
        return replace(fleet, hosts={"box": replace(fleet.hosts["box"], gateway=Gateway())})

    host = Pretend().deploy(box(a=llama(aliases=["default", "old"])))
    host.facts["gateway"] = InstalledGateway(settings=None, keys_match=True, is_running=True)

    fleet = behind_gateway(a=llama(port=8001, api_key="key"), b=llama(aliases=["default"]))
    assert said(host, fleet, services=("a",)) == ["of a: the gateway loses the name old; ask it for a, or add an alias"]

    plan = host.plan(behind_gateway(a=llama("disabled"), b=llama(aliases=["default", "old"])))
    plan.hosts["box"].change = replace(plan.hosts["box"].change, trial=TrialTerms(service="b", duration_s=60))
    assert describe_client_changes(plan, plan.hosts["box"]) == [
        "of a: the gateway answers 503 for a until the trial ends; ask it for b"
    ]


def test_the_terminal_shows_it_for_a_switch_away_from_a_hand_written_unit(capsys):
    host = Pretend()
    host.set("box", "a", exists=True, running=True, boots=True, actual=Actual.READY)
    fleet = box(a={"state": "disabled", "managed": False, "port": 8000} | OPEN, b=llama())

    Terminal(dry_run=True, yes=False).show_plan(host.plan(fleet, action="switch"), [])

    assert f"clients {MOVES}http://127.0.0.1:8000" in " ".join(capsys.readouterr().out.split())


def test_the_clients_of_a_proxy_whose_port_the_gateway_takes_are_not_sent_elsewhere():
    host = Pretend()
    host.set("box", "proxy", exists=True, running=True, boots=True, actual=Actual.READY)
    proxy = {"state": "disabled", "managed": False, "port": 9292, "gpus": ["rtx"]} | OPEN
    fleet = box(proxy=proxy, chat=llama(gpus=["rtx"]))
    assert said(host, fleet)

    fleet = replace(fleet, hosts={"box": replace(fleet.hosts["box"], gateway=Gateway(port=9292))})
    assert said(host, fleet) == []
