"""vLLM and SGLang as native units, on stand-ins: their cards, their secrets and their ways of stopping."""

import json
import subprocess

import pytest
from ansible.parsing.vault import VaultLib, VaultSecret

from tests.lab import standins
from tests.lab.hardware import RTX_3090, RTX_4090
from tests.lab.project import Project
from tests.lab.waiting import wait_until

PORTS = {"vllm": 8000, "sglang": 30000}
VAULT = ("--vault-password-file", "password")
TEMPLATE = "{{ messages }} {% if x %}"
SHARED = {
    "hostctl_runtimes": {
        "vllm": {"engine": "vllm", "path": standins.VLLM},
        "sglang": {"engine": "sglang", "path": standins.SGLANG},
    },
    "hostctl_models": {"folder": {"path": standins.CHECKPOINT}},
}


def describe(project, host, sglang_key, **sglang):
    # CUDA would put the RTX 4090 first, and this vLLM fails on a UUID.
    cards = {"vllm": ["rtx3090"], "sglang": ["rtx4090"]}
    services = {
        name: {"state": "enabled", "runtime": name, "model": "folder", "gpus": cards[name], "port": port}
        | {"api_key": f"{{{{ {name}_key }}}}"}
        for name, port in PORTS.items()
    }
    services["vllm"] |= {"args": {"chat-template": "{{ template }}"}, "secret_env": {"OTHER": "{{ other }}"}}
    services["sglang"] |= sglang
    project.inventory({host: services}, **SHARED)
    vault = VaultLib([("default", VaultSecret(project.write("password", "open sesame").read_bytes()))])
    secrets = {"vllm_key": "s3cret-vllm", "sglang_key": sglang_key, "other": "s3cret \"'$X`\\\nother"}
    lines = [f"{name}: !vault {json.dumps(vault.encrypt(value).decode())}" for name, value in secrets.items()]
    project.write("inventory/group_vars/gpu_hosts.yml", "\n".join([*lines, f"template: !unsafe {TEMPLATE!r}"]))


def curl(engine, key, **body):
    request = f"curl -s -o /dev/null -w %{{http_code}} -H 'Authorization: Bearer {key}' --json '{json.dumps(body)}'"
    return f"{request} 127.0.0.1:{PORTS[engine]}/v1/completions"


def statuses(host, engine, *keys):
    """Without sudo, which would log the key."""
    return [host.output(curl(engine, key), root=False) for key in keys]


def process(host, engine, entry):
    return host.run(f"cat /proc/{host.unit(engine)['MainPID']}/{entry}").stdout.split("\0")


def files_with_a_secret(project):
    return [file for file in project.folder.rglob("*") if file.is_file() and b"s3cret" in file.read_bytes()]


@pytest.fixture(scope="module")
def project(tmp_path_factory):
    project = Project(tmp_path_factory.mktemp("project"))
    project.env |= {"ANSIBLE_HOME": str(project.folder / "home"), "ANSIBLE_LOG_PATH": "ansible.log"}
    return project


@pytest.fixture(scope="module")
def host(module_lab, project):
    host = module_lab.host("box", hardware="twins")
    standins.install(host)
    describe(project, host, "s3cret-first")
    done = project.playbook("-vvv", "--diff", *VAULT)
    project.write("output.txt", done.stdout + done.stderr)
    return host


def test_a_child_of_each_holds_its_own_card(host):
    for engine, card in (("vllm", RTX_3090), ("sglang", RTX_4090)):
        (holder,) = host.holders()[card["pci"]]
        assert host.output(f"ps -o ppid= -p {holder}") == host.unit(engine)["MainPID"]


def test_secrets_and_braces_reach_the_engine(host):
    assert statuses(host, "vllm", "s3cret-vllm", "wrong") == ["200", "401"]
    assert statuses(host, "sglang", "s3cret-first", "wrong") == ["200", "401"]
    assert "OTHER=s3cret \"'$X`\\\nother" in process(host, "vllm", "environ")
    assert TEMPLATE in process(host, "vllm", "cmdline")


def test_the_key_guards_the_paths_that_vllm_leaves_open(host):
    requests = [curl("vllm", key).replace("/v1/completions", "/invocations") for key in ("s3cret-vllm", "wrong")]

    assert [host.output(request, root=False) for request in requests] == ["200", "401"]
    assert host.succeeds(f"curl -sf 127.0.0.1:{PORTS['vllm']}/metrics")


def test_a_service_cannot_read_the_secrets_of_another(host):
    def can(engine, command):
        """The command gets the mounts, the user and the group of the engine's process."""
        pid = host.unit(engine)["MainPID"]
        user, group = host.output(f"stat -c '%u %g' /proc/{pid}").split()
        return host.succeeds(f"nsenter -t {pid} --mount --setuid {user} --setgid {group} {command}")

    pid = host.unit("sglang")["MainPID"]
    key = "/run/hostctl-keys/hostctl-sglang/key.yaml"
    for command in (
        f"cat /proc/{pid}/environ",
        f"cat {key}",
        f"cat /proc/{pid}/root{key}",
        "touch /var/lib/hostctl/home/sglang/code.py",
    ):
        assert (can("sglang", command), can("vllm", command)) == (True, False), command


def test_a_verbose_run_leaves_no_secret_anywhere(host, project):
    assert "+ExecStart=" in project.read("output.txt")
    assert files_with_a_secret(project) == []
    assert "s3cret" not in host.output("ps -eww -o args; systemctl show vllm sglang; journalctl -o export")
    assert host.output("grep -rls s3cret /run /var/lib/hostctl /var/tmp /tmp /etc /home", root=False, check=False) == ""


def test_a_rotation_lets_a_request_finish_and_restarts_only_its_service(host, project):
    bystander = host.unit("vllm")["MainPID"]
    describe(project, host, "s3cret-second")
    slow = [*host.ssh_command(), curl("sglang", "s3cret-first", standin_until="/srv/enough")]
    with subprocess.Popen(slow, stdout=subprocess.PIPE, text=True) as request:
        deploy = project.start("deploy", "--yes", *VAULT)
        wait_until(lambda: host.succeeds("grep -qs '1 request' /run/hostctl/changes/*.jsonl"), 120, "the drain")
        host.run("touch /srv/enough")
        assert request.communicate()[0] == "200"

    assert "a secret has a new value" in deploy.communicate()[0]

    assert statuses(host, "sglang", "s3cret-second", "s3cret-first") == ["200", "401"]
    assert host.unit("vllm")["MainPID"] == bystander
    assert not host.succeeds("grep -rq s3cret-first /var/lib/hostctl /run/hostctl-keys")


@pytest.mark.exhaustive
def test_a_key_that_the_engine_logs_reaches_no_message_history_or_page(host, project):
    describe(project, host, "s3cret-third", args={"log-level": "info"}, env={"STANDIN_FAULT": "crash"})

    said = project.hostctl("deploy", "--yes", *VAULT, expect=1).stderr

    assert "s3cret-third" in host.output("journalctl -u sglang")
    assert "api_key=********" in said
    assert "s3cret" not in said
    assert "rolled-back" in project.read("docs/wiki/history/box.jsonl")
    assert files_with_a_secret(project) == []


def test_sglangs_own_sigkill_is_a_clean_stop_and_vllm_restarts_when_its_engine_dies(host):
    (child,) = host.holders()[RTX_3090["pci"]]

    host.run(f"systemctl stop sglang; kill {child}")

    assert host.unit("sglang")["ActiveState"] == "inactive"
    assert host.holders()[RTX_4090["pci"]] == {}
    wait_until(lambda: host.output("systemctl show -P NRestarts,SubState vllm").split() == ["1", "running"])
