"""A call on this machine, with a driver that prints, crashes or hangs in place of its handler."""

import os
import signal

import pytest

from hostctl.agent import main
from hostctl.agent.messages.call import Call
from hostctl.errors import Unreadable
from hostctl.transport import local

ECHO = Call("echo", "handlers", str, str)


def test_what_a_driver_prints_is_not_shown(monkeypatch, capfd):
    def chatter(context, name, module, request):
        os.write(1, b"noise")
        os.write(2, b"noise")
        return request

    monkeypatch.setattr(main, "dispatch", chatter)

    assert local.ask_here(ECHO, "hello") == "hello"
    assert capfd.readouterr() == ("", "")


def test_a_driver_that_crashes_is_a_message(monkeypatch):
    monkeypatch.setattr(main, "dispatch", lambda *_: os.kill(os.getpid(), signal.SIGKILL))

    with pytest.raises(Unreadable, match="driver crashed"):
        local.ask_here(ECHO, "hello")


def test_a_driver_that_hangs_is_a_message(monkeypatch):
    monkeypatch.setattr(main, "dispatch", lambda *_: signal.pause())
    monkeypatch.setattr(local, "TIMEOUT_S", 0.05)

    with pytest.raises(Unreadable, match="could not be read within"):
        local.ask_here(ECHO, "hello")
