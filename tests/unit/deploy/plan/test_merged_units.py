"""Directives that a service inherits beside its own, which earlier releases dropped."""

from hostctl.engines.launch import service_revision
from tests.unit.deploy.hosts import Pretend, box, llama

OWN = {"Service": {"Nice": 5}}


def family(**inherited):
    child = {"state": "enabled", "extends": "parent", "unit": OWN}
    return box(parent=llama("disabled", unit={"Service": inherited}), child=child)


def kinds(host, fleet):
    return host.steps(fleet).get("box/child")


def test_the_merge_leaves_the_revision_as_it_was():
    merged = family(ExecStartPre="/bin/true")
    alone = box(child=llama(unit=OWN))

    assert service_revision(merged, merged.service("child")) == service_revision(alone, alone.service("child"))


def test_what_an_earlier_release_deployed_gets_them_only_at_its_next_restart():
    host = Pretend().deploy(family())
    host.set_record("box", "child", merges_unit=False)
    fleet = family(ExecStartPre="/bin/true")

    assert kinds(host, fleet) is None
    host.set("box", "child", boots=False)
    assert kinds(host, fleet) == "update"
    assert kinds(host.deploy(fleet), fleet) is None
    assert "ExecStartPre=/bin/true" not in host.record("box", "child").unit_text

    host.deploy(fleet, restart=("child",))
    assert "ExecStartPre=/bin/true" in host.record("box", "child").unit_text
    assert host.record("box", "child").merges_unit


def test_from_then_on_a_change_to_what_it_inherits_restarts_it():
    host = Pretend().deploy(family())
    for fleet in (family(ExecStartPre="/bin/true"), family(ExecStartPre="/bin/sync"), family()):
        assert kinds(host, fleet) == "restart"
        assert host.deploy(fleet).steps(fleet) == {}
