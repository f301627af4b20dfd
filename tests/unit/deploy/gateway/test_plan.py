import io
import zipfile
from dataclasses import replace

import pytest

from hostctl import engines
from hostctl.agent.messages.codec import encode
from hostctl.agent.messages.gateway import InstalledGateway
from hostctl.check.rules.run import check_fleet
from hostctl.deploy.gateway import package
from hostctl.deploy.gateway.plan import plan_gateway
from hostctl.inventory.model.build import HostBuilder
from hostctl.inventory.model.fleet import Fleet
from hostctl.inventory.model.host_settings import Connection
from hostctl.inventory.model.values import Secret
from hostctl.transport import bundle
from tests.unit.deploy.hosts import CATALOGUE, Pretend, llama

SHARED = {"listen": "0.0.0.0", "api_keys": {"webui": "s3cret"}}
MODELS = {"hostctl_models": {"small": {"path": "/srv/small.gguf"}, "big": {"path": "/srv/big.gguf"}}}


def build(name, gateway, services):
    variables = CATALOGUE | MODELS | {"hostctl_gateway": gateway, "hostctl_services": services}
    builder = HostBuilder(name, variables, {}, engines.NAMES)
    return builder.build(Connection(address=f"{name}.example")), [str(problem) for problem in builder.problems]


def host(name, gateway, **services):
    built, problems = build(name, gateway, services or {name: llama()})
    assert problems == []
    return built


def fleet_with(*hosts):
    return Fleet(hosts={each.name: each for each in hosts})


def findings(*hosts):
    return {(finding.subject, finding.code): finding.message for finding in check_fleet(fleet_with(*hosts))}


@pytest.mark.parametrize(
    ("gateway", "complaint"),
    [
        (True, "or {} for the defaults"),
        ({"listen": "0.0.0.0"}, "add api_keys, or `open: true`"),
        ({"api_key": "s3cret"}, "did you mean api_keys?"),
        ({"api_keys": ["s3cret"]}, "expected a mapping"),
        ({"api_keys": {"a": ""}}, "not empty"),
        ({"api_keys": {"a": "my s3cret"}}, "cannot be sent in a header"),
        (SHARED | {"open": True}, "no effect"),
        ({"address": "box:4000"}, "with no port"),
    ],
)
def test_a_mistake_is_named_and_no_key_is_shown(gateway, complaint):
    (problem,) = build("a", gateway, {})[1]

    assert complaint in problem
    assert "s3cret" not in problem


def test_a_deploy_says_what_differs():
    fleet = fleet_with(host("a", SHARED), host("b", SHARED | {"address": "fd00::2"}), host("c", {}), host("d", None))
    settings = plan_gateway(fleet, fleet.hosts["a"], None).settings
    current = InstalledGateway(settings=settings, keys_match=True, is_running=True)

    def summary(name="a", **differences):
        return plan_gateway(fleet, fleet.hosts[name], replace(current, **differences)).summary

    assert settings.peers == {"b": "http://[fd00::2]:4000"}
    assert plan_gateway(fleet, fleet.hosts["a"], current) is None
    assert plan_gateway(fleet, fleet.hosts["d"], None) is None
    assert summary("d") == "remove it"
    assert summary(settings=None) == "install it at http://a.example:4000"
    assert summary(keys_match=False, is_running=False) == "change its keys, start it"
    assert summary(settings=replace(settings, package="old", peers={})) == "upgrade it, update its list of hosts"
    assert summary(settings=replace(settings, is_open=True)) == "set open to false"


def test_only_a_whole_deploy_changes_the_gateway_and_its_change_holds_no_key():
    fleet = fleet_with(host("a", SHARED))

    change = Pretend().plan(fleet).hosts["a"].change

    assert change.gateway.needs_package
    assert not change.gateway.after_commit
    assert "s3cret" not in str(encode(change))
    assert Pretend().plan(fleet, services=("a",)).hosts["a"].change.gateway is None


def test_it_takes_a_services_port_only_after_that_has_stopped():
    hosts = Pretend().deploy(fleet_with(host("a", None, proxy=llama())))

    plan = hosts.plan(fleet_with(host("a", {"port": 8000}, proxy=llama("disabled"))))

    assert plan.hosts["a"].change.gateway.after_commit
    assert ("a/proxy", "port-conflict") in findings(host("a", {"port": 8000}, proxy=llama()))


@pytest.mark.parametrize(
    ("gateway", "cause"),
    [(None, "it has no gateway"), ({}, "127.0.0.1 alone"), (SHARED | {"api_keys": {"webui": "x"}}, "no key in common")],
)
def test_a_host_that_another_gateway_cannot_reach_is_a_finding(gateway, cause):
    assert cause in findings(host("a", SHARED), host("b", gateway))["b", "gateway-unreachable"]


def test_gateways_with_a_key_in_common_are_no_finding_and_an_open_one_is():
    unread = SHARED | {"api_keys": {"webui": Secret()}}

    assert findings(host("a", SHARED), host("b", SHARED | {"api_keys": {"other": "s3cret"}})) == {}
    assert findings(host("a", unread), host("b", unread)) == {}
    assert list(findings(host("a", {"listen": "::", "open": True}))) == [("a", "open-gateway")]


def test_one_name_for_different_models_is_a_finding_and_replicas_are_none():
    first = host("a", SHARED, chat=llama())

    assert findings(first, host("b", SHARED, chat=llama())) == {}
    found = findings(first, host("b", SHARED, other=llama(model="big", aliases=["chat"])))
    assert found == {
        ("b/other", "name-conflict"): "at the gateway, the name chat means a/chat, which has another model"
    }


def test_the_package_has_nothing_compiled_and_the_agents_bundle_has_none_of_it():
    names = zipfile.ZipFile(io.BytesIO(package.build_package())).namelist()

    assert {"aiohttp/web.py", "hostctl/agent/gateway/server.py"} <= set(names)
    assert [name for name in names if name.endswith((".so", ".pyc"))] == []
    assert [name for name in bundle._sources() if "/gateway/" in name] == []


def test_a_gateway_is_told_which_key_it_shares_with_each_other():
    first = host("a", SHARED | {"api_keys": {"private": "mine", "webui": "s3cret"}})
    fleet = fleet_with(first, host("b", SHARED), host("c", SHARED | {"api_keys": {"private": "theirs"}}))

    assert plan_gateway(fleet, first, None).settings.peer_keys == {"b": "webui"}
