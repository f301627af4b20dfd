"""On-demand services on one simulated card, with real systemd, llama.cpp and a gateway."""

import json
import shlex
from concurrent.futures import ThreadPoolExecutor

import pytest

from tests.lab.project import llama_service
from tests.lab.waiting import wait_until

RTX = "0000:01:00.0"
QUESTION = {"messages": [{"role": "user", "content": "What is the capital of France?"}], "temperature": 0}
# The load waits for as long as this file exists.
GATE = "/srv/closed"
GATED = {"Service": {"ExecStartPre": f"/bin/sh -c 'while [ -e {GATE} ]; do sleep 0.1; done'"}}


def on_demand(mib, port=None, **keys):
    """It states no memory and its model is tiny, so only a measurement can tell how much it takes."""
    return llama_service(port, ["rtx3090"], start="on-demand", env={"LAB_GPU_MIB": mib}, **keys)


def ask(host, model):
    body = shlex.quote(json.dumps(QUESTION | {"model": model, "max_tokens": 10}))
    return host.output(f"curl -s --json {body} 127.0.0.1:4000/v1/chat/completions", check=False, timeout=240)


def actual(project):
    return {each["name"]: each["actual"] for each in project.json("status")["hosts"][0]["services"]}


def held(host):
    return sorted(host.holders()[RTX].values())


def test_models_take_turns_on_a_card_by_their_measured_memory(host, project):
    services = {"chat": on_demand(18000), "coder": on_demand(17000), "small": on_demand(3000)}
    project.inventory({host: services}, hostctl_gateway={"port": 4000})
    project.hostctl("deploy", "--yes")
    assert actual(project) == {"chat": "idle", "coder": "ready", "small": "ready"}
    events = host.output("cat /var/lib/hostctl/events.jsonl")

    assert "Paris" in ask(host, "chat")
    assert held(host) == [3000, 18000]
    assert "nothing to change" in project.hostctl("deploy").stdout
    assert host.output("cat /var/lib/hostctl/events.jsonl") == events
    assert {host.unit(name)["UnitFileState"] for name in services} == {"disabled"}
    assert "on demand since" in project.read("docs/wiki/Fleet.md")

    project.hostctl("free-gpu", "dankserver", "--reason", "a training run", "--yes")
    assert "a training run" in ask(host, "coder")
    project.hostctl("restore-gpu", "dankserver")
    assert set(actual(project).values()) == {"idle"}
    assert [each for each in project.json("check", "--live")["findings"] if each["code"] == "drift"] == []

    project.hostctl("restart", "coder", "--yes")
    invocation = host.unit("coder")["InvocationID"]
    project.host_vars(host, services | {"coder": services["coder"] | {"start": "boot"}, "chat": {"state": "retired"}})
    project.hostctl("deploy", "--yes")
    unit = host.unit("coder")
    assert (unit["InvocationID"], unit["UnitFileState"]) == (invocation, "enabled")


@pytest.mark.exhaustive
def test_swaps_survive_direct_clients_kills_failures_and_power_cuts(host, project):
    sizes = {"memory": "18000 MiB"}
    services = {"chat": on_demand(18000, port=8000, **sizes), "coder": on_demand(17000, unit=GATED, **sizes)}
    project.inventory({host: services}, hostctl_gateway={"port": 4000})
    project.hostctl("deploy", "--yes")
    assert "Paris" in ask(host, "chat")

    with ThreadPoolExecutor() as pool:
        # A client of the engine's own port is in mid-answer for as long as the server is paused.
        long_answer = json.dumps({"prompt": "Count:", "max_tokens": 80, "ignore_eos": True, "stream": True})
        host.run(f"""
            curl -sN --json {shlex.quote(long_answer)} 127.0.0.1:8000/v1/completions >/tmp/stream 2>&1 </dev/null &
            until [ -s /tmp/stream ]; do sleep 0.01; done; systemctl kill -s STOP chat""")
        wakes = "systemctl show -P NAccepted hostctl-helper.socket"
        before = int(host.output(wakes))
        waiting = pool.submit(ask, host, "coder")
        wait_until(lambda: int(host.output(wakes)) > before + 1, what="the gateway to ask for a second time")
        host.run("systemctl kill -s CONT chat")
        assert "Paris" in waiting.result()
        assert host.output("cat /tmp/stream").endswith("[DONE]")

        for cut in (lambda: host.run("systemctl kill -s KILL 'hostctl-helper@*'"), host.power_cut):
            assert "Paris" in ask(host, "chat")
            host.run(f"touch {GATE}")
            host.run("""curl -s --json '{"model": "coder"}' 127.0.0.1:4000/v1/completions >/dev/null 2>&1 &""")
            wait_until(lambda: host.unit("coder")["SubState"] == "start-pre", what="the swap to be half done")
            cut()
            host.run(f"rm {GATE}")
            wait_until(lambda: "Paris" in ask(host, "coder"), 120, "coder to answer")
            assert held(host) == [17000]

    assert "Paris" in ask(host, "chat")
    broken = on_demand(1000, args={"lora": "/srv/nowhere.gguf"})
    project.host_vars(host, services | {"coder": on_demand(16000, **sizes), "new": broken})
    project.hostctl("deploy", "--yes", expect=1)
    assert actual(project) == {"chat": "ready", "coder": "idle", "new": "absent"}

    project.host_vars(host, services)
    host.run("systemctl stop chat")
    assert actual(project)["chat"] == "idle"
    assert project.json("bench", "coder", "--decode", "8", "--prefill", "none", "--concurrency", "none", "--no-sanity")
