"""The bundle and the calls that carry it, against stand-ins for ssh that run on this machine."""

import io
import json
import shlex
import subprocess
import zipfile
from dataclasses import replace
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from hostctl.agent import main
from hostctl.agent.protocol import MARK
from hostctl.errors import Unreadable
from hostctl.inventory.model.fleet import Connection, Host
from hostctl.inventory.model.values import Secret
from hostctl.transport import bundle
from hostctl.transport.command_line import NeedsRoot, Unreachable, command_line, explain_failure
from hostctl.transport.ssh import call, call_all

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
def test_a_reply_is_found_in_any_noise(result, noise):
    assert bundle.parse_reply(f"{noise}\n{MARK} 1 {json.dumps({'result': result})}\n{noise}") == result


@pytest.mark.parametrize("stdout", ["", "Welcome!", f'{MARK} 1 {{"result": {{"gp', f'{MARK} 2 {{"result": {{}}}}'])
def test_a_reply_that_is_missing_cut_or_newer_is_no_result(stdout):
    with pytest.raises(Unreadable):
        bundle.parse_reply(stdout)


def test_a_bug_on_the_host_is_a_message_and_an_unknown_outcome():
    with pytest.raises(Unreadable, match="bug in hostctl"):
        bundle.result_of(main.answer("status", {}))


def test_one_hosts_fault_keeps_no_other_from_answering(tmp_path):
    hosts = [
        answering(tmp_path, "fine", f"""printf 'motd\\n{MARK} 1 {{"result": {{"a": 1}}}}\\n'"""),
        answering(tmp_path, "off", "echo 'ssh: connect to host box port 22: No route to host' >&2; exit 255"),
        answering(tmp_path, "hung", "exec sleep 60"),
        answering(tmp_path, "chatty", "while echo noise; do sleep 0.1; done"),
    ]
    replies = call_all(hosts, "status", lambda _: {}, timeout=1)
    assert replies["fine"] == {"a": 1}
    assert "No route to host" in str(replies["off"])
    assert all(isinstance(replies[name], Unreachable) for name in ("off", "hung", "chatty"))


def test_progress_arrives_before_the_result_and_a_refusal_is_raised(tmp_path):
    lines = [{"progress": {"text": "one"}}, {"error": {"kind": "refused", "failures": [{"summary": "busy"}]}}]
    host = answering(tmp_path, "box", "; ".join(f"echo '{MARK} 1 {json.dumps(line)}'" for line in lines))
    seen = []
    with pytest.raises(bundle.AgentRefused, match="busy"):
        call(host, "free", {}, on_progress=seen.append)
    assert seen == [{"text": "one"}]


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
