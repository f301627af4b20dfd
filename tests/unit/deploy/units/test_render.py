"""Units are read back by the importer, which follows systemd's rules. The lab puts the same text through systemd."""

import pytest
from hypothesis import given
from hypothesis import strategies as st

from hostctl.agent.state.secrets import environment_file
from hostctl.agent.state.unit_files import is_intact
from hostctl.deploy.units import quoting
from hostctl.onboard.parsers import unit_syntax
from tests.unit.deploy.hosts import Pretend, fleet_of, llama

texts = st.text(st.sampled_from(" \t\n\r\\\"'%$;#{}=-@`x☃\x1b\x7f"), max_size=8) | st.text(
    st.characters(min_codepoint=1, codec="utf-8")
)


def read_back(value):
    return [unit_syntax.with_specifiers(word, {"%": "%"}) for word in unit_syntax.split_words(value)]


def unit_of(service, **others):
    return Pretend().deploy(fleet_of(box={"s": service, **others})).record("box", "s").unit_text


def values(unit, section, key):
    directives, warnings = unit_syntax.parse_directives(unit)
    assert not warnings
    return unit_syntax.directive_values(directives, section, key)


@given(st.lists(texts, max_size=5), texts)
def test_any_argument_and_any_value_arrive_exactly(arguments, value):
    unit = unit_of({"state": "enabled", "runtime": "sh", "args": arguments, "env": {"VALUE": value}})

    [command] = values(unit, "Service", "ExecStart")
    assert unit_syntax.with_variables(read_back(command), {}) == ["/bin/sh", *arguments]
    assert [f"VALUE={value}"] in map(read_back, values(unit, "Service", "Environment"))


@given(texts)
def test_any_secret_arrives_exactly(value):
    assert unit_syntax.parse_environment_file(environment_file({"KEY": value, "NEXT": "x"})) == {
        "KEY": value,
        "NEXT": "x",
    }


def test_a_lone_semicolon_and_a_dollar_in_the_path():
    assert quoting.command(["/opt/$x/run", ";", "$x", ""]) == '"/opt/$x/run" ";" "$$x" ""'


@given(st.integers(1, 7200))
def test_the_proof_gives_up_before_systemd_and_a_crash_restarts_at_once(seconds):
    unit = unit_of(llama(start_timeout=seconds))

    assert int(values(unit, "Service", "TimeoutStartSec")[0]) > seconds
    assert values(unit, "Service", "RestartSec") == ["0"]


def test_no_hardening_hides_the_gpu():
    unit = unit_of(llama(gpus=["rtx"]))

    hiding = ("PrivateDevices", "DeviceAllow", "DevicePolicy", "ProtectClock", "ProcSubset", "MemoryDenyWriteExecute")
    assert [key for key in hiding if values(unit, "Service", key)] == []
    assert [values(unit, "Service", key) for key in ("User", "SupplementaryGroups")] == [["hostctl"], ["video"]]
    assert values(unit, "Service", "NoNewPrivileges") == ["yes"]


def test_the_owners_directives_come_last_and_so_win():
    unit = unit_of(llama(unit={"Service": {"ProtectHome": "no"}, "Unit": {"After": ["a.service", "b.service"]}}))

    assert values(unit, "Service", "ProtectHome")[-1] == "no"
    assert values(unit, "Unit", "After")[-2:] == ["a.service", "b.service"]


@pytest.mark.parametrize(
    "word", ["/tmp", "/tmp/t.jinja", "--log=/var/tmp/x", "-o/tmp/x", "/opt:/tmp", '{"path":"/tmp/x"}', "file:///tmp/x"]
)
def test_a_path_in_tmp_stays_visible(word):
    assert values(unit_of(llama(args=["--x", word])), "Service", "PrivateTmp") == []
    assert values(unit_of(llama(env={"X": word})), "Service", "PrivateTmp") == []


@pytest.mark.parametrize("word", ["/srv/tmpl/t.jinja", "/tmpfs/x", "/srv/tmp/x", "/tmp.d/x", "/home/me/var/tmp"])
def test_a_path_that_only_looks_like_tmp_keeps_it_private(word):
    assert values(unit_of(llama(args=["--x", word])), "Service", "PrivateTmp") == ["yes"]


def test_a_low_port_can_be_bound():
    unit = unit_of(llama(port=80))

    assert values(unit, "Service", "AmbientCapabilities") == ["CAP_NET_BIND_SERVICE"]


def test_services_on_one_card_load_in_one_order():
    sharing = {name: llama(port=port, gpus=["rtx"], memory="1 GiB") for name, port in (("a", 8001), ("z", 8002))}
    after = values(unit_of(llama(gpus=["rtx"], memory="1 GiB"), cpu=llama(port=8003), **sharing), "Unit", "After")

    assert {"a.service", "cpu.service", "z.service"} & set(" ".join(after).split()) == {"a.service"}


def test_a_unit_holds_no_secret_and_shows_any_edit():
    unit = unit_of(llama(api_key="sk-hidden"))

    assert "sk-hidden" not in unit
    assert is_intact(unit)
    assert not is_intact(unit.replace("8000", "8001"))


def test_a_service_with_secrets_has_a_group_of_its_own_and_keeps_the_shared_one():
    record = Pretend().deploy(fleet_of(box={"a": llama(api_key="one"), "b": llama(api_key="two", port=8001)})).record
    first, second = (record("box", name).unit_text for name in "ab")

    assert len({*values(first, "Service", "Group"), *values(second, "Service", "Group")}) == 2
    assert "hostctl" in values(first, "Service", "SupplementaryGroups")[0].split()
    assert values(unit_of(llama()), "Service", "Group") == []
    assert values(unit_of(llama(api_key="one", user="ops")), "Service", "Group") == []


@pytest.mark.parametrize(("home", "is_hidden"), [("s", True), ("s/cache", True), ("s2", False), ("other/cache", False)])
def test_the_homes_of_others_are_hidden_unless_the_inventory_names_one(home, is_hidden):
    unit = unit_of(llama(env={"CACHE": f"/var/lib/hostctl/home/{home}"}))

    [hidden] = values(unit, "Service", "TemporaryFileSystem")
    assert "/run/hostctl-keys:ro" in hidden
    assert ("/var/lib/hostctl/home:ro" in hidden) == is_hidden
