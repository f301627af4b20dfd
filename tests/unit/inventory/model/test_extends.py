import copy

import pytest

from tests.unit.inventory.model.hosts import CHAT, errors, host

BASE = CHAT | {
    "gpus": ["card"],
    "api_key": "k",
    "args": {"ctx-size": 1, "no-mmap": True, "temp": 0.5},
    "env": {"A": "a", "B": "b"},
    "container": {"ipc": "host", "network": "n"},
}


def child(**keys):
    return {"state": "disabled", "extends": "base"} | keys


def test_args_env_and_container_merge_and_the_rest_is_replaced():
    own = child(gpus=[], api_key=None, args={"ctx-size": 2, "temp": None}, env={"A": None, "C": 1})
    services = {"last": child(extends="x", container={"ipc": None}), "x": own, "base": BASE}
    before = copy.deepcopy(services)
    last = host(services=services).services["last"]
    assert (last.port, last.gpus, last.api_key) == (8000, (), None)
    assert (last.args, last.env) == ({"ctx-size": 2, "no-mmap": True}, {"B": "b", "C": "1"})
    assert (last.container.ipc, last.container.network) == (None, "n")
    assert services == before


@pytest.mark.parametrize("spelling", ["no-mmap", "no_mmap", "--no-mmap"])
def test_null_removes_a_flag_however_it_is_spelt(spelling):
    built = host(services={"base": BASE, "x": child(args={spelling: None})})
    assert list(built.services["x"].args) == ["ctx-size", "temp"]


def test_a_retirement_is_not_inherited():
    base = BASE | {"state": "retired", "reason": "old", "successor": "x"}
    service = host(services={"base": base}, services_more={"x": child()}).services["x"]
    assert (service.state, service.reason, service.successor) == ("disabled", None, None)
    assert errors(services={"base": base, "x": {"extends": "base"}})[0].startswith("x.state: is missing")


def test_a_list_of_words_replaces_flags_but_flags_do_not_merge_into_one():
    assert host(services={"base": BASE, "x": child(args=["-c", 2])}).services["x"].args == ("-c", "2")
    (error,) = errors(services={"base": CHAT | {"args": ["-c"]}, "x": child(args={"c": 1}), "y": child(extends="x")})
    assert error.startswith("x.extends: args is a mapping here and a list")


def test_a_loop_is_one_error_and_hides_no_other():
    services = {"a": child(extends="b"), "b": child(extends="a", prot=1), "outside": child(extends="b")}
    assert errors(services=services) == [
        "a.extends: these services extend each other in a loop: a, b; remove one link",
        "b.prot: unknown key; did you mean port?",
    ]
    assert "loop: a;" in errors(services={"a": child(extends="a")})[0]


def test_a_missing_parent_is_blamed_on_the_service_that_names_it():
    assert errors(services={"base": BASE, "x": child(extends="bsae"), "y": child(extends="x")}) == [
        "x.extends: this host has no service named bsae; did you mean base?"
    ]


def test_a_chain_has_a_limit():
    services = {"s0": BASE} | {f"s{n}": child(extends=f"s{n - 1}") for n in range(1, 34)}
    assert errors(services=services) == [
        "s33.extends: leads through more than 32 services; extend one nearer the start"
    ]
