"""The bundle and the calls that carry it, against stand-ins for ssh that run on this machine."""

import io
import json
import shlex
import subprocess
import sys
import zipfile
from dataclasses import replace
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from hostctl.agent import main
from hostctl.agent.messages.call import Call, Progress
from hostctl.agent.protocol import MARK, VERSION, Envelope
from hostctl.errors import Unreadable
from hostctl.inventory.model.fleet import Host
from hostctl.inventory.model.host_settings import Connection
from hostctl.inventory.model.values import Secret
from hostctl.transport import bundle, wire
from hostctl.transport.calls import ask, ask_all
from hostctl.transport.command_line import command_line, explain_failure
from hostctl.transport.errors import AgentRefused, NeedsRoot, Unreachable
from hostctl.transport.ssh import SshTransport
from tests.lab.waiting import wait_until

PREFIX = f"{MARK} {VERSION}"
ECHO = Call("echo", "handlers", dict[str, str], dict[str, str])
# The real agent, with one more call. Its reply says which process answered, and how many calls that one has had.
AGENT = """
import os, signal, sys
from hostctl.agent.handlers import handles
from hostctl.agent.main import serve
from hostctl.agent.messages.call import Call
calls = []
@handles(Call("echo", "handlers", dict[str, str], dict[str, str]))
def echo(context, request):
    if "crash" in request:
        os.kill(os.getpid(), signal.SIGKILL)
    calls.append(request)
    return {**request, "agent": str(os.getppid()), "calls": str(len(calls)), "stdin": os.read(0, 1).decode()}
serve()
"""
BOX = Connection(address="box.invalid")


@pytest.fixture(autouse=True, scope="module")
def own_folders(tmp_path_factory):
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("XDG_CACHE_HOME", str(tmp_path_factory.mktemp("cache")))
        patch.setenv("ANSIBLE_SSH_CONTROL_PATH_DIR", str(tmp_path_factory.mktemp("sockets")))
        yield


def answering(folder, name, script):
    ssh = folder / name
    ssh.write_text(f"#!/bin/sh\n{script}\n")
    ssh.chmod(0o755)
    return Host(name=name, connection=replace(BOX, ssh_executable=str(ssh)))


def test_the_bundle_is_the_same_each_time_and_carries_pynvml():
    assert bundle.build() == bundle.bundle()
    assert {"pynvml.py", "pynvml.pyc"} <= set(zipfile.ZipFile(io.BytesIO(bundle.bundle())).namelist())


@given(st.dictionaries(st.text(), st.text()), st.text().filter(lambda noise: MARK not in noise))
def test_a_reply_is_found_in_any_noise(reply, noise):
    output = f"{noise}\n{PREFIX} {json.dumps({'reply': reply})}\n{noise}"
    assert wire.unpack_reply(ECHO, wire.final_response(output.split("\n"))) == reply


@pytest.mark.parametrize("line", [f'{PREFIX} {{"reply": {{"gp', f'{MARK} {VERSION + 1} {{"reply": {{}}}}'])
def test_a_reply_that_is_cut_or_newer_is_no_reply(line):
    with pytest.raises(Unreadable):
        wire.final_response([line])


@pytest.mark.parametrize("script", ["true", "echo Welcome"])
def test_a_host_that_ends_without_a_reply_is_unreadable(tmp_path, script):
    with pytest.raises(Unreadable, match="no reply"):
        ask(answering(tmp_path, "box", script), ECHO, {})


def test_a_bug_on_the_host_is_a_message_and_an_unknown_outcome():
    with pytest.raises(Unreadable, match="bug in hostctl"):
        wire.unpack_reply(ECHO, main.answer(Envelope("no-such-call", "handlers", {})))


def test_one_hosts_fault_keeps_no_other_from_answering(tmp_path):
    hosts = [
        answering(tmp_path, "fine", f"""printf 'motd\\n{PREFIX} {{"reply": {{"a": "1"}}}}\\n'"""),
        answering(tmp_path, "off", "echo 'ssh: connect to host box port 22: No route to host' >&2; exit 255"),
        answering(tmp_path, "hung", "exec sleep 60"),
        answering(tmp_path, "chatty", "while echo noise; do sleep 0.1; done"),
    ]
    replies = ask_all(hosts, ECHO, lambda _: {}, timeout=1)
    assert replies["fine"] == {"a": "1"}
    assert "No route to host" in replies["off"].failures[0].summary
    assert all(isinstance(replies[name], Unreachable) for name in ("off", "hung", "chatty"))


def test_progress_arrives_before_the_result_and_a_refusal_is_raised(tmp_path):
    lines = [{"progress": {"lines": ["one"]}}, {"error": {"kind": "refused", "failures": [{"summary": "busy"}]}}]
    host = answering(tmp_path, "box", "; ".join(f"echo '{PREFIX} {json.dumps(line)}'" for line in lines))
    seen = []
    with pytest.raises(AgentRefused, match="busy"):
        ask(host, ECHO, {}, on_progress=seen.append)
    assert seen == [Progress(("one",))]


@pytest.fixture
def echoing(tmp_path):
    skip_bundle = "import sys; sys.stdin.buffer.read(int(sys.stdin.buffer.readline()))"
    return answering(tmp_path, "box", f"exec {shlex.join([sys.executable, '-c', skip_bundle + AGENT])}")


def test_one_agent_answers_many_calls_each_with_a_clean_slate(echoing):
    long = "é" * 300_000
    with SshTransport() as transport:
        first = transport.ask(echoing, ECHO, {"text": long}, root=True)
        second = transport.ask(echoing, ECHO, {})

    assert first["text"] == long
    assert second == {"agent": first["agent"], "calls": "1", "stdin": ""}
    assert not Path("/proc", first["agent"]).exists()


def test_a_call_that_crashes_is_an_error_and_the_next_gets_a_new_agent(echoing):
    with SshTransport() as transport:
        first = transport.ask(echoing, ECHO, {})
        with pytest.raises(Unreadable, match="echo crashed"):
            transport.ask(echoing, ECHO, {"crash": "now"})

        assert transport.ask(echoing, ECHO, {})["agent"] != first["agent"]


def test_no_password_is_an_argument_and_no_address_an_option():
    connection = replace(BOX, address="-oProxyCommand=x", password=Secret("hunter2"), become_password=Secret("hunter3"))
    words = command_line(connection, Path("/sockets"), root=True)
    assert "hunter" not in shlex.join(words)
    assert words[-3:-1] == ["--", "-oProxyCommand=x"]


def test_an_edited_connection_never_reuses_the_old_socket():
    def socket(connection):
        return next(word for word in command_line(connection, Path("/s"), root=False) if "ControlPath" in word)

    assert len({socket(BOX), socket(replace(BOX, port=2222)), socket(replace(BOX, user="other"))}) == 3


def test_a_missing_python_and_a_missing_sudo_are_named(tmp_path):
    def failure(python):
        connection = Connection(address="localhost", kind="local", python=python)
        words = command_line(connection, tmp_path, root=True)
        done = subprocess.run(words, env={"PATH": str(tmp_path)}, capture_output=True, text=True)
        return explain_failure(connection, done.returncode, done.stderr)

    assert "no Python: /no/python was not found" in str(failure("/no/python"))
    assert isinstance(failure(None), NeedsRoot)


@pytest.mark.parametrize(("is_installed", "sessions"), [(True, 1), (False, 2)])
def test_the_bundle_is_sent_only_to_a_host_that_lacks_this_agent(tmp_path, is_installed, sessions):
    lacks_it = "" if is_installed else f'[ "$size" = 0 ] && exit {bundle.NOT_INSTALLED}'
    script = f"""read size; echo $size >>{tmp_path}/sizes\n{lacks_it}\necho '{PREFIX} {{"reply": {{}}}}'"""

    assert ask_all([answering(tmp_path, "box", script)], ECHO, lambda _: {}) == {"box": {}}

    assert (tmp_path / "sizes").read_text().split() == ["0", str(len(bundle.bundle()))][:sessions]


def test_the_real_bootstrap_asks_for_the_bundle_that_it_lacks():
    command = bundle.bootstrap_command(sys.executable)
    assert subprocess.run(command, shell=True, input=bundle.EMPTY_PREAMBLE).returncode == bundle.NOT_INSTALLED
    assert subprocess.run(command, shell=True, input=bundle.preamble()).returncode == 0


def test_a_host_that_refuses_is_tried_only_once(tmp_path):
    host = answering(tmp_path, "box", f"echo tried >>{tmp_path}/tries; exit 255")

    def wait_for_the_refusal(host):
        wait_until(lambda: (tmp_path / "tries").exists())
        return {}

    assert isinstance(ask_all([host], ECHO, wait_for_the_refusal)["box"], Unreachable)
    assert (tmp_path / "tries").read_text() == "tried\n"


@pytest.mark.parametrize(
    ("sudo", "agent_status", "calls", "status"),
    [
        ('shift; exec "$@"', 0, ["sudo", "agent"], 0),
        ('shift; exec "$@"', 1, ["sudo", "agent", "sudo"], 1),
        ("exit 1", 0, ["sudo", "sudo", "agent"], 0),
    ],
)
def test_the_agent_runs_once_whether_it_or_sudo_fails(tmp_path, sudo, agent_status, calls, status):
    log = tmp_path / "calls"
    answering(tmp_path, "id", "echo 1000")
    answering(tmp_path, "sudo", f"echo sudo >>{log}; {sudo}")
    answering(tmp_path, "python", f"echo agent >>{log}; exit {agent_status}")
    words = command_line(Connection(address="localhost", kind="local", python="python"), tmp_path, root=False)

    assert subprocess.run(words, env={"PATH": f"{tmp_path}:/usr/bin:/bin"}).returncode == status
    assert log.read_text().split() == calls
