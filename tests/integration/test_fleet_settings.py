"""Defaults, two rotations as the manual gives them, a rebuilt program, and a deploy that stops at its first failure."""

import json

import pytest

from tests.lab.project import LLAMA_SERVER, llama_service

WRAPPER = "/opt/mine/llama-server"
SCRIPT = f'#!/bin/sh\nexec {LLAMA_SERVER} "$@"\n'


def accepted(host, *keys):
    """Those of the keys with which llama.cpp gives a completion."""
    request = json.dumps({"prompt": "One", "max_tokens": 1})
    curl = "curl -sf -H 'Authorization: Bearer {}' -d @- http://127.0.0.1:8000/v1/completions"
    return [key for key in keys if host.succeeds(curl.format(key), stdin=request)]


def words(done):
    return " ".join((done.stdout + done.stderr).split())


def test_two_rotations_break_no_client_and_a_rebuilt_program_is_proved(host, project):
    host.run("mkdir -p /opt/mine")
    host.write(WRAPPER, SCRIPT, "755")
    runtimes = {"mine": {"engine": "llamacpp", "path": WRAPPER}}
    project.inventory({host: {"chat": llama_service(runtime="mine", listen="0.0.0.0")}}, hostctl_runtimes=runtimes)
    project.write("ansible.cfg", "[defaults]\ninventory = inventory\nvault_password_file = password\n")
    project.write("password", "open sesame\n")

    def add_key(number):
        recipe = f"ansible-vault encrypt_string --stdin-name vault_key_{number} >>inventory/group_vars/all.yml"
        project.run("sh", "-c", recipe, stdin=f"secret-{number}\n")

    def deploy_with(*numbers):
        keys = [f"{{{{ vault_key_{number} }}}}" for number in numbers]
        defaults = {"api_key": keys, "unit": {"Service": {"Nice": 5}}}
        project.write("inventory/group_vars/gpu_hosts.yml", {"hostctl_service_defaults": defaults})
        said = words(project.hostctl("deploy", "--yes"))
        assert "secret-" not in said
        return said

    add_key(1)
    deploy_with(1)
    assert host.output("systemctl show chat --property Nice --value") == "5"
    for old, new in ((1, 2), (2, 3)):
        add_key(new)
        keys = [f"secret-{old}", f"secret-{new}"]
        assert "clients of" not in deploy_with(new, old)
        assert accepted(host, *keys, "wrong") == keys
        assert "clients of chat: a key that works now will be refused" in deploy_with(new)
        assert accepted(host, *keys) == keys[1:]

    host.write(WRAPPER, "#!/bin/sh\nexit 1\n", "755")
    assert "fails even with --help" in words(project.hostctl("deploy", "--yes", expect=1))
    assert accepted(host, "secret-3") == ["secret-3"]

    host.write(WRAPPER, f"{SCRIPT}# rebuilt\n", "755")
    below = "cd inventory/host_vars && hostctl "
    changed = "its program has changed since it was proved"
    assert changed in words(project.run("sh", "-c", below + "status --check", expect=1))
    assert changed in words(project.run("sh", "-c", below + "deploy --yes"))
    project.hostctl("status", "--check")


@pytest.mark.exhaustive
def test_one_at_a_time_spares_the_hosts_after_a_failure(lab, project):
    hosts = lab.boot("first", "second", "third")
    runtimes = {"sh": {"engine": "command", "path": "/bin/sh"}}

    def describe(script):
        services = {host: {"job": {"state": "enabled", "runtime": "sh"}} for host in hosts}
        project.inventory(services, hostctl_runtimes=runtimes, hostctl_service_defaults={"args": ["-c", script]})

    describe("exec sleep 1000")
    project.hostctl("deploy")
    untouched = hosts[2].unit("job")["InvocationID"]
    hosts[1].run("touch /opt/broken")
    describe("test ! -e /opt/broken && exec sleep 2000")

    said = words(project.hostctl("deploy", "--one-at-a-time", "--yes", expect=1))

    assert "One at a time: first, then second, then third." in said
    assert "Nothing was changed on third." in said
    assert [host.output("ps -o args= -C sleep") for host in hosts] == ["sleep 2000", "sleep 1000", "sleep 1000"]
    assert hosts[2].unit("job")["InvocationID"] == untouched
