"""What lies under every service, and how `unit` merges."""

import pytest

from hostctl.inventory.model.defaults import without_defaults
from hostctl.inventory.model.values import Secret
from hostctl.inventory.reading.load import load_fleet
from tests.unit.inventory.folder import LOCKED, chat_with, read, vaulted, write
from tests.unit.inventory.folder import errors as read_errors
from tests.unit.inventory.model.hosts import CHAT, errors, host

DEFAULTS = {
    "user": "llm",
    "args": {"jinja": True, "ctx-size": 4096},
    "env": {"A": "1"},
    "unit": {"Service": {"Nice": 5, "CPUWeight": 50}, "Unit": {"After": "nas.mount"}},
}


def test_a_service_beats_what_it_extends_and_that_beats_the_defaults():
    parent = CHAT | {"args": {"ctx-size": 1}, "unit": {"Service": {"Nice": 1, "ExecStartPre": ["/a", "/b"]}}}
    unit = {"Service": {"CPUWeight": None, "IOWeight": 9}, "Unit": None}
    child = {"state": "disabled", "extends": "a", "user": None, "env": {"B": "2"}, "unit": unit}

    a, b = host(service_defaults=DEFAULTS, services={"a": parent, "b": child}).services.values()

    assert (a.user, a.args, a.unit["Unit"]) == ("llm", {"jinja": True, "ctx-size": 1}, {"After": ("nas.mount",)})
    assert (b.user, b.args, b.env) == (None, a.args, {"A": "1", "B": "2"})
    assert b.unit == {"Service": {"Nice": ("1",), "ExecStartPre": ("/a", "/b"), "IOWeight": ("9",)}}


@pytest.mark.parametrize("own", [{}, {"args": ["-c", "1"]}, {"args": {"c": 1}, "unit": {"Service": {"Nice": 1}}}])
def test_an_entry_can_do_without_them(own):
    paths = host(service_defaults=DEFAULTS).default_settings

    shielded = host(service_defaults=DEFAULTS, services={"a": without_defaults(CHAT | own, paths)})

    assert shielded.services == host(services={"a": CHAT | own}).services


@pytest.mark.parametrize(
    ("defaults", "error"),
    [
        (["user"], "hostctl_service_defaults: expected a mapping of a service's keys, found a list"),
        ({"state": "enabled"}, "hostctl_service_defaults.state: is not inherited; set it on each service"),
        ({"extends": "a"}, "hostctl_service_defaults.extends: is not inherited; set it on each service"),
        ({"usr": "llm"}, "hostctl_service_defaults.usr: unknown key; did you mean user?"),
        ({"args": ["-c", "1"]}, "a.extends: args is a mapping here and a list in the defaults; use one form"),
    ],
)
def test_a_mistake_is_reported_once(defaults, error):
    assert errors(service_defaults=defaults, services={"a": CHAT | {"args": {"jinja": True}}}) == [error]


def test_errors_and_origins_name_the_line_in_the_defaults():
    defaults = "hostctl_service_defaults:\n  user: llm\n  api_key: '{{ key }}'\n  args:\n    jinja: true\n"
    write("group_vars/all/defaults.yml", defaults + vaulted("key", "hunter2"))
    chat_with("args: {ctx-size: 1}")
    chat = read().service("chat")
    assert chat.api_key.reveal() == "hunter2"
    assert load_fleet(LOCKED).service("chat").api_key == Secret()
    assert [str(chat.where(key)).removeprefix("inventory/") for key in ("user", "args.jinja", "args.ctx-size")] == [
        "group_vars/all/defaults.yml:2",
        "group_vars/all/defaults.yml:5",
        "host_vars/a.yml:7",
    ]

    write("group_vars/all/defaults.yml", "hostctl_service_defaults:\n  user: llm\n  args:\n    host: 0.0.0.0\n")
    chat_with("args: {ctx-size: 1}", "user:")
    assert read_errors() == [
        "group_vars/all/defaults.yml:4: chat.args: hostctl writes --host itself; set the key listen instead",
        "host_vars/a.yml:8: chat.user: has no value; remove the line to inherit it, or write null to drop what it "
        "inherits",
    ]
