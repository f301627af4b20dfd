"""Ansible's warning of a repeated key is heard only where it is true."""

import pytest
from ansible.utils.display import Display

from tests.unit.inventory.folder import chat_with, errors, read, write


@pytest.fixture
def warnings(monkeypatch):
    heard = []
    monkeypatch.setattr(Display(), "warning", lambda msg, **_: heard.append(msg))
    return heard


def test_a_refusal_comes_without_it(warnings):
    chat_with("port: 8001")
    write("hosts.yml", "gpu_hosts:\n  hosts:\n    a:\n      hostctl_hf_home: /a\n      hostctl_hf_home: /b\n")

    assert [error.partition(": ")[0] for error in errors()] == ["host_vars/a.yml:7", "hosts.yml:5"]
    assert warnings == []


def test_it_stays_for_another_variable(warnings):
    chat_with(after="other: 1\nother: 2\n")

    assert read().service("chat").port == 8000
    assert warnings == ["Found duplicate mapping key 'other'."]
