"""Set-ups that are no plain system unit come under hostctl: llama-swap's models, a user's unit, a Compose file."""

import json

import pytest

from tests.integration.homelab import teach_ssh, unit
from tests.lab.gateway import KEY, answer, openai_client
from tests.lab.project import LLAMA_SERVER, MODEL
from tests.lab.waiting import wait_until

# A stand-in for llama-swap that only holds its port. hostctl reads the real one's command line and file, and no more.
LLAMA_SWAP = """\
#!/usr/bin/python3
import http.server
http.server.HTTPServer(("", 9292), http.server.BaseHTTPRequestHandler).serve_forever()
"""
CONFIGURATION = f"""\
apiKeys: ["${{env.SWAP_KEY}}"]
macros:
  server: {LLAMA_SERVER} --port ${{PORT}} -m {MODEL} -ngl 99 -t 1 --no-warmup
models:
  org/Coder: {{cmd: "${{server}} -c 512", aliases: [gpt-4o]}}
  chat: {{cmd: "${{server}} -c 256", ttl: 300}}
"""
ENGINE_PID = "pgrep -x llama-server"


def test_a_llama_swap_user_serves_the_same_names_at_the_same_address_in_three_commands(lab, project):
    host = lab.host("dankserver")
    host.write("/usr/local/bin/llama-swap", LLAMA_SWAP, mode="755")
    host.write("/etc/swap.yaml", CONFIGURATION)
    command = "/usr/local/bin/llama-swap --config /etc/swap.yaml --listen :9292"
    host.write("/etc/systemd/system/llama-swap.service", unit(command, "User=ops", f"Environment=SWAP_KEY={KEY}"))
    host.run("systemctl daemon-reload && systemctl enable --now llama-swap")
    teach_ssh(project, host)
    project.env["ANSIBLE_VAULT_PASSWORD_FILE"] = str(project.write("password", "open sesame"))

    offered = project.hostctl("init", "dankserver").stderr
    imported = project.hostctl("import", "dankserver/llama-swap", "--write")
    project.hostctl("deploy", "--yes")

    assert "hostctl import dankserver/llama-swap --write" in offered
    assert KEY not in imported.stdout + imported.stderr + project.read("inventory/host_vars/dankserver.yml")
    client = openai_client(host, port=9292)
    assert {"org/Coder", "gpt-4o", "chat"} <= {model.id for model in client.models.list()}
    for name in ("org/Coder", "gpt-4o", "chat"):
        assert answer(client, name).choices[0].message.content
    assert host.output("curl -s -o /dev/null -w '%{http_code}' 127.0.0.1:9292/v1/models") == "401"
    assert not host.succeeds("systemctl is-active llama-swap || systemctl is-enabled llama-swap")


@pytest.mark.exhaustive
def test_a_users_own_unit_is_adopted_without_a_restart_and_comes_back_after_a_failed_change(lab, project):
    host = lab.host("dankserver")
    folder = "~/.config/systemd/user"
    text = f"[Service]\nExecStart={LLAMA_SERVER} -m %h/m.gguf -c 384 -ngl 99 --port 8000\n"
    text += "[Install]\nWantedBy=default.target\n"
    host.run("loginctl enable-linger ops")
    host.run(f"ln -s {MODEL} ~/m.gguf && mkdir -p {folder} && cat >{folder}/mine.service", root=False, stdin=text)
    host.run("systemctl --user enable --now mine", root=False)

    def await_answer():
        wait_until(lambda: host.succeeds("curl -sf 127.0.0.1:8000/health"), 90, "the engine")

    def is_the_users():
        return "user@" in host.output(f"cat /proc/$({ENGINE_PID})/cgroup")

    await_answer()
    pid = host.output(ENGINE_PID)
    teach_ssh(project, host)
    project.hostctl("init", "dankserver")

    # An adoption that the host refuses leaves the user's unit as it was.
    described = project.read("inventory/host_vars/dankserver.yml")
    host.run("mkdir -p /var/lib/hostctl && mount -t tmpfs -o size=256k none /var/lib/hostctl")
    assert "full" in project.hostctl("adopt", "dankserver/mine", expect=1).stderr
    host.run("umount /var/lib/hostctl")
    assert not host.succeeds("systemctl cat mine || systemctl is-active mine")
    assert host.succeeds("systemctl --user is-enabled mine", root=False)
    assert project.read("inventory/host_vars/dankserver.yml") == described

    project.hostctl("adopt", "dankserver/mine")
    project.hostctl("deploy")
    assert "adopted already" in project.hostctl("adopt", "dankserver/mine").stdout
    (service,) = project.json("status")["hosts"][0]["services"]
    assert (service["actual"], host.output(ENGINE_PID)) == ("ready", pid)

    variables = "inventory/host_vars/dankserver.yml"
    adopted = project.read(variables)
    project.write(variables, adopted.replace("c: 384", "c: 384, override-kv: 'general.architecture=str:none'"))
    failed = project.hostctl("deploy", "--yes", expect=1)
    assert "rolled back" in failed.stdout + failed.stderr
    assert is_the_users()
    project.write(variables, adopted)

    host.reboot()
    await_answer()
    assert is_the_users()

    host.run(f"echo '# An edit.' >>{folder}/mine.service", root=False)
    assert "edited by hand" in project.hostctl("restart", "mine", "--yes", expect=1).stderr
    host.run(f"cat >{folder}/mine.service", root=False, stdin=text)
    project.hostctl("restart", "mine", "--yes")
    assert not is_the_users()
    assert host.output(f"stat -c %U /proc/$({ENGINE_PID})") == "ops"
    assert not host.succeeds("systemctl --user is-enabled mine", root=False)


@pytest.mark.exhaustive
def test_a_compose_services_neighbours_reach_it_by_its_old_name_and_port(lab, project):
    host = lab.host("dankserver", variant="full")
    host.run("/opt/lab/bin/make-image docker localhost/mine:1")
    service = {
        "image": "localhost/mine:1",
        "command": f"{LLAMA_SERVER} -m {MODEL} -c 256 --host 0.0.0.0 --port 8080",
        "ports": ["127.0.0.1:8001:8080"],
        "volumes": ["/opt/lab:/opt/lab:ro"],
    }
    project.write("compose.yml", {"name": "ai", "services": {"llm": service}})
    teach_ssh(project, host)
    project.hostctl("init", "dankserver")

    project.hostctl("import", "compose.yml", "--write", "--host", "dankserver", "--name", "chat")
    project.hostctl("enable", "chat")

    assert host.succeeds("curl -sf 127.0.0.1:8001/health")
    network = json.loads(host.output("docker inspect hostctl-chat"))[0]["NetworkSettings"]["Networks"]["ai_default"]
    assert "llm" in network["Aliases"]
    assert host.succeeds(f"curl -sf {network['IPAddress']}:8080/health")
