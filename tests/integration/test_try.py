"""Trials on one simulated card, with real systemd, llama.cpp and a gateway."""

import json
import shlex

import pytest

from tests.lab.project import CATALOGUE, llama_service
from tests.lab.sources import ENDPOINT, Sources
from tests.lab.waiting import wait_until

SERVER = CATALOGUE["hostctl_runtimes"]["llama"]["path"]
MODEL = CATALOGUE["hostctl_models"]["small"]["path"]
PASTED = ["LAB_GPU_MIB=17000", SERVER, "-m", MODEL, "--port", "8000", "-c", "640"]
HOST_VARS = "inventory/host_vars/dankserver.yml"
CLIENT = """
while sleep 0.3; do
  curl -s -o /dev/null -w '%{http_code}\\n' --json '{"model": "default", "prompt": "a", "max_tokens": 1}' \\
    127.0.0.1:4000/v1/completions >>/srv/codes
done
"""
QUICK_BENCH = ["--decode", "8", "--prefill", "none", "--concurrency", "none", "--no-sanity", "--repeats", "1"]


def large(**keys):
    return llama_service(8000, ["rtx3090"], env={"LAB_GPU_MIB": 18000}, memory="18000 MiB", **keys)


def ask(host, model):
    question = {"model": model, "messages": [{"role": "user", "content": "What is the capital of France?"}]}
    body = shlex.quote(json.dumps(question | {"temperature": 0, "max_tokens": 10}))
    return host.output(f"curl -s --json {body} 127.0.0.1:4000/v1/chat/completions", check=False, timeout=240)


def statuses(project):
    return {each["name"]: each for each in project.json("status")["hosts"][0]["services"]}


def pages(project):
    return [path.name for path in (project.folder / "docs/wiki").rglob("*.md")]


def test_a_pasted_command_is_tried_reached_and_kept(host, project):
    project.inventory({host: {"chat": large(), "other": large(state="disabled")}}, hostctl_gateway={"port": 4000})
    project.hostctl("deploy", "--yes")
    written = project.read(HOST_VARS)

    begun = json.loads(
        project.hostctl("try", "--on", "dankserver:rtx3090", "--name", "new", "--yes", "--json", "--", *PASTED).stdout
    )
    assert (begun["outcome"], begun["displaced"]) == ("done", ["chat"])
    invocation = host.unit("new")["InvocationID"]
    assert statuses(project)["new"]["until"] == begun["until"]
    assert "Paris" in ask(host, "new")
    assert "Paris" in ask(host, "small")
    assert "the trial of new has its place" in ask(host, "chat")
    assert project.json("check", "--live")["findings"] == []
    assert project.hostctl("status", "--check").stdout == ""
    assert "chat: left as it is: the trial of new" in project.hostctl("deploy").stdout
    assert "640" in project.hostctl("show", "new", "--command").stdout
    assert project.hostctl("logs", "new").stdout
    project.hostctl("bench", "new", *QUICK_BENCH)
    assert project.read(HOST_VARS) == written
    assert not any("new" in page for page in pages(project))

    project.hostctl("try", "--keep", "new")
    assert (host.unit("new")["InvocationID"], host.unit("new")["UnitFileState"]) == (invocation, "enabled")
    assert host.unit("chat")["UnitFileState"] == "disabled"
    assert any("new" in page for page in pages(project))
    assert "nothing to change" in project.hostctl("deploy").stdout


@pytest.mark.exhaustive
def test_the_host_ends_a_trial_when_asked_when_its_time_is_up_and_at_a_power_cut(host, project):
    services = {"chat": large(aliases=["default"]), "other": large(aliases=["default"], state="disabled")}
    project.inventory({host: services}, hostctl_gateway={}, hostctl_hf_endpoint=ENDPOINT)
    project.hostctl("deploy", "--yes")
    host.write("/srv/client", CLIENT)
    host.run("systemd-run --quiet --unit=client sh /srv/client")

    def recorded():
        return host.output("cat /var/lib/hostctl/events.jsonl")

    project.hostctl("try", "other", "--yes")
    assert "try --end other" in project.hostctl("switch", "other", "--yes", expect=1).stderr
    project.hostctl("try", "--end", "other", "--yes")
    assert {name: each["actual"] for name, each in statuses(project).items()} == {"chat": "ready", "other": "stopped"}

    project.hostctl("try", "other", "--for", "1s", "--yes")
    wait_until(lambda: "time was up" in recorded(), 120, "the trial to end")
    assert host.unit("chat")["ActiveState"] == "active"
    assert host.output("systemctl stop client; sort -u /srv/codes") == "200"

    Sources(host).model("org/small-GGUF", f"cp {MODEL} small-Q8_0.gguf")
    project.hostctl("try", "--on", "dankserver", "--name", "new", "--yes", "--", "llama-server -hf org/small-GGUF:Q8_0")
    assert "Paris" in host.ask(8080)
    host.power_cut()
    wait_until(lambda: "a reboot ended the trial" in recorded(), 120, "the end to be recorded")
    wait_until(lambda: host.unit("chat")["ActiveState"] == "active", 120, "chat to be back")
    assert host.output("find /etc /run/systemd /usr/local/lib/systemd /var/lib/hostctl -name 'new.service*'") == ""
    assert '"down"' not in recorded()
    project.hostctl("status", "--check")
