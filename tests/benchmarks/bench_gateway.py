"""What the gateway adds to a request and to a swap, its memory, and 200 streams at once.

A request goes to the real llama.cpp on a lab host: directly, through the gateway, and through llama.cpp's own router.
To measure LiteLLM too, set LITELLM to a virtual environment of Python 3.11 with `litellm[proxy]` and `async-timeout`.
"""

import json
import os
from pathlib import Path

from tests.benchmarks.harness import Figure, lab_and_project
from tests.lab.gateway import GATEWAY, KEY, RUNTIMES, install_light_server, light_service
from tests.lab.project import LLAMA_SERVER, MODEL, llama_service
from tests.lab.scenes import HAND_WRITTEN
from tests.lab.waiting import wait_until

GATEWAY_PORT = 4000
ROUTER_PORT = 4100
LITELLM_PORT = 4200
STREAMS = 200
SWAPS = 5
CLIENT = "/srv/gateway_client.py"


def measure():
    litellm = os.environ.get("LITELLM")
    with lab_and_project() as (lab, project):
        host = lab.host("dankserver", mounts={"/opt/litellm": litellm} if litellm else None)
        install_light_server(host)
        host.write(CLIENT, (Path(__file__).parent / "gateway_client.py").read_text())
        taking_turns = {"start": "on-demand", "memory": "15000 MiB", "env": {"LAB_GPU_MIB": 15000}}
        services = {
            "a": llama_service(8001, ["rtx3090"], **taking_turns),
            "b": llama_service(8002, ["rtx3090"], **taking_turns),
            "light": light_service("light", 8003),
        }
        project.inventory({host: services}, hostctl_runtimes=RUNTIMES, hostctl_gateway=GATEWAY)
        project.hostctl("deploy")
        start_router(host)

        yield Figure("the gateway's memory when idle", resident_mb(host, "hostctl-gateway"), "MB", at_most=60)
        yield from added_to_a_request(host)
        yield from added_by_looking(host)
        lost = STREAMS - run_client(host, "streams", GATEWAY_PORT, "light", STREAMS)
        detail = f"{resident_mb(host, 'hostctl-gateway'):.0f} MB afterwards"
        yield Figure(f"streams lost, of {STREAMS} at once", lost, "streams", at_most=0, detail=detail)
        if litellm:
            yield from beside_litellm(host)
        yield from added_to_a_swap(host)


def run_client(host, action, *arguments):
    return json.loads(host.output(f"python3 {CLIENT} {KEY} {action}", stdin=json.dumps(arguments), timeout=300))


def resident_mb(host, unit):
    return int(host.output(f"ps -o rss= -p {host.unit(unit)['MainPID']}")) * 1024 / 1e6


def await_port(host, port, path="/health"):
    wait_until(lambda: host.succeeds(f"curl -sf http://127.0.0.1:{port}{path}"), 180)


def start_router(host):
    host.run(f"mkdir /srv/router && ln -s {MODEL} /srv/router/a.gguf && ln -s {MODEL} /srv/router/b.gguf")
    arguments = f"--models-dir /srv/router --models-max 1 --port {ROUTER_PORT} -c 512 --device none"
    host.run(f"systemd-run -u router {LLAMA_SERVER} {arguments}")
    await_port(host, ROUTER_PORT)


def added_to_a_request(host):
    """/tokenize does next to no work, so a difference of medians is the proxy's own."""
    contenders = [(GATEWAY_PORT, "a"), (8001, "a"), (ROUTER_PORT, "a")]
    gateway, direct, router = run_client(host, "latency", "/tokenize", contenders, 1000)
    detail = f"direct {direct:.2f} ms, the gateway {gateway:.2f} ms, llama.cpp's router {router:.2f} ms"
    yield Figure("added to a request", gateway - direct, "ms", at_most=1.5, detail=detail)


def added_by_looking(host):
    """`a` is loaded by now, and so `b` is idle."""
    last_start = host.output("systemctl show -P ExecMainStartTimestampMonotonic b")
    alone, watched = run_client(host, "watched", "/tokenize", GATEWAY_PORT, "a", 15)
    detail = f"{alone:.2f} ms alone, and {watched:.2f} ms while each is read ten times a second"
    yield Figure("added to a request by the page and the metrics", watched - alone, "ms", at_most=0.1, detail=detail)
    was_woken = host.output("systemctl show -P ExecMainStartTimestampMonotonic b") != last_start
    yield Figure("woken by the page and the metrics", 1 if was_woken else 0, "services", at_most=0)


def beside_litellm(host):
    model = {"model": "openai/light", "api_base": "http://127.0.0.1:8003/v1", "api_key": "none"}
    host.write("/srv/litellm.yml", json.dumps({"model_list": [{"model_name": "light", "litellm_params": model}]}))
    variables = "-E PYTHONPATH=/opt/litellm/lib/python3.11/site-packages -E LITELLM_LOCAL_MODEL_COST_MAP=True"
    program = f"python3 /opt/litellm/bin/litellm --config /srv/litellm.yml --host 127.0.0.1 --port {LITELLM_PORT}"
    host.run(f"systemd-run -u litellm {variables} -E LITELLM_MASTER_KEY={KEY} {program}")
    await_port(host, LITELLM_PORT, "/health/liveliness")
    contenders = [(GATEWAY_PORT, "light"), (8003, "light"), (LITELLM_PORT, "light")]
    gateway, direct, litellm = run_client(host, "latency", "/v1/chat/completions", contenders, 100)
    detail = f"the gateway adds {gateway - direct:.2f} ms; LiteLLM takes {resident_mb(host, 'litellm'):.0f} MB"
    host.run("systemctl stop litellm")
    yield Figure("added to a request by LiteLLM", litellm - direct, "ms", detail=detail)


def added_to_a_swap(host):
    """From the request for the model that is not loaded until its first token."""
    for name in ("bare-a", "bare-b"):
        host.write(f"/etc/systemd/system/{name}.service", HAND_WRITTEN.replace("20000", "1000"))
    host.run("systemctl start bare-a")
    gateway, same_units, router, bare = run_client(host, "swaps", GATEWAY_PORT, ROUTER_PORT, SWAPS)
    detail = f"systemctl {bare:.2f} s, the gateway {gateway:.2f} s, llama.cpp's router {router:.2f} s"
    yield Figure("added to a bare stop and start by a swap", gateway - bare, "s", at_most=0.3, detail=detail)
    yield Figure("of that, the units' own guard and proof", same_units - bare, "s")
