"""Models from the hub into a user's own cache, served by the real llama.cpp natively and in containers."""

import json

import pytest

from tests.lab import rpc_build
from tests.lab.hardware import IGPU, R9700_A, R9700_B
from tests.lab.project import LLAMA_SERVER, MODEL, llama_service
from tests.lab.sources import COMMIT, ENDPOINT, Sources
from tests.lab.system import run

HOME = "/srv/shared hf"
SPLIT = f"mkdir Q8_0 && /opt/lab/llama/bin/llama-gguf-split --split-max-tensors 150 {MODEL} Q8_0/small-Q8_0"
# This is what `hf auth login` does.
LOG_IN = f"cd '{HOME}' && umask 077 && printf hf_mine >token && chmod 700 ."
CONTAINER = {"volumes": ["/opt/lab:/opt/lab:ro"]}


def make_image(host, engine):
    host.run(f"""/opt/lab/bin/make-image {engine} localhost/llama:1 --change 'ENTRYPOINT ["{LLAMA_SERVER}"]'""")
    return {"engine": "llamacpp", "image": "localhost/llama:1", "container_engine": engine}


def inspect(host, engine, name):
    return json.loads(host.output(f"{engine} container inspect hostctl-{name}"))[0]


def limits(host, pid):
    return host.output(f"grep -E 'locked memory|open files' /proc/{pid}/limits")


def test_a_split_quant_in_a_users_logged_in_cache_is_served_natively_and_in_docker(lab, project):
    host = lab.host("dankserver", variant="full")
    sources = Sources(host)
    sources.model("org/small-GGUF", SPLIT)
    sources.faults(token="hf_mine")
    host.run(f"install -d -o ops '{HOME}'")
    host.run(LOG_IN, root=False)
    host.write("/srv/templates/my chat.jinja", "{{ messages[-1].content }} Paris, and that of Italy is")
    shared = {"model": "quant", "gpus": ["rtx3090"], "memory": "2 GiB", "unit": {"Service": {"LimitNOFILE": 4096}}}
    args = {"ctx-size": 512, "jinja": True, "chat-template-file": "/srv/templates/my chat.jinja"}
    services = {
        "native": llama_service(8001, **shared),
        "boxed": llama_service(8002, **shared, runtime="image", container=CONTAINER, args=args, user="1234"),
    }
    project.inventory(
        {host: services},
        hostctl_runtimes={"image": make_image(host, "docker")},
        hostctl_models={"quant": {"hf": "org/small-GGUF", "quant": "q8_0"}},
        hostctl_hf_home=HOME,
        hostctl_hf_endpoint=ENDPOINT,
    )

    # Root does not write through the user's link to a folder of root's.
    snapshots = f"'{HOME}/hub/models--org--small-GGUF/snapshots'"
    host.run("mkdir /srv/roots")
    host.run(f"mkdir -p {snapshots} && ln -s /srv/roots {snapshots}/{COMMIT}", root=False)
    refused = project.hostctl("fetch", "native", expect=1)
    assert "is a user's link to /srv/roots" in refused.stdout + refused.stderr
    assert host.output("ls -A /srv/roots") == ""
    host.run(f"rm {snapshots}/{COMMIT}", root=False)

    project.hostctl("deploy")

    assert "Paris" in host.ask(8001)
    assert "Rome" in host.ask(8002, "The capital of France is")
    assert host.output(f"find '{HOME}' ! -user ops") == ""
    container = inspect(host, "docker", "boxed")
    assert limits(host, container["State"]["Pid"]) == limits(host, host.unit("native")["MainPID"])

    host.run(LOG_IN, root=False)
    host.run("systemctl restart native")
    assert "Paris" in host.ask(8001)
    assert not host.succeeds(f"runuser -u hostctl -- cat '{HOME}/token'")


@pytest.mark.exhaustive
def test_a_container_with_a_user_opens_its_own_radeon_and_sees_no_other(lab, project):
    host = lab.host("donherm", variant="full")
    host.simulate(order=[IGPU["pci"], R9700_A["pci"], R9700_B["pci"]])
    runtimes = {engine: make_image(host, engine) for engine in ("podman", "docker")}
    shared = {"container": CONTAINER, "user": "1234"}
    services = {
        "podman": llama_service(8001, ["r9700-a"], runtime="podman", unit={"Service": {"LimitNOFILE": 4096}}, **shared),
        "docker": llama_service(8002, ["r9700-b"], runtime="docker", draft="small", **shared),
    }
    project.inventory({host: {f"on-{name}": entry for name, entry in services.items()}}, hostctl_runtimes=runtimes)

    project.hostctl("deploy")

    for engine, card, node in (("podman", R9700_A, "renderD129"), ("docker", R9700_B, "renderD130")):
        pid = inspect(host, engine, f"on-{engine}")["State"]["Pid"]
        assert list(host.holders()[card["pci"]]) == [pid]
        assert host.output(f"ls /proc/{pid}/root/dev/dri") == node
    podman_limits = limits(host, inspect(host, "podman", "on-podman")["State"]["Pid"])
    assert "4096" in podman_limits
    assert podman_limits.splitlines()[1] == limits(host, host.unit("on-podman")["MainPID"]).splitlines()[1]
    request = """curl -s --json '{"prompt": "One, two, three,", "n_predict": 16, "temperature": 0}'"""
    assert json.loads(host.output(f"{request} 127.0.0.1:8002/completion"))["timings"]["draft_n"] > 0


@pytest.mark.exhaustive
def test_a_vulkan_build_keeps_to_its_card(lab, project):
    host = lab.host("donherm")
    vulkan = {"engine": "llamacpp", "path": LLAMA_SERVER, "backend": "vulkan"}
    project.inventory({host: {"chat": llama_service(gpus=["r9700-b"], runtime="vk")}}, hostctl_runtimes={"vk": vulkan})
    project.hostctl("deploy")
    assert [pci for pci, holders in host.holders().items() if holders] == [R9700_B["pci"]]


@pytest.mark.exhaustive
def test_a_strix_halo_is_busy_with_what_it_keeps_in_gtt(lab, project):
    host = lab.host("halo")
    project.inventory({host: {"chat": llama_service(gpus=["apu"], env={"LAB_GPU_MIB": 61440})}})
    project.hostctl("deploy")
    (gpu,) = project.json("status")["hosts"][0]["gpus"]
    assert (gpu["state"], [holder["memory_mib"] for holder in gpu["holders"]]) == ("busy", [61440])


@pytest.mark.exhaustive
def test_a_real_rpc_pair_answers_with_the_worker_under_either_name(lab, project):
    front, back = lab.boot("front", "back", hardware="dankserver")
    programs = rpc_build.rpc_programs()
    for host in (front, back):
        host.run("install -d -o ops /opt/rpc && ln -s /opt/lab/llama/bin/llama-server /opt/rpc")
        ssh = " ".join(f"'{word}'" for word in host.ssh_command())
        run("sh", "-c", f"tar -C {programs} -c libggml-rpc.so ggml-rpc-server | {ssh} tar -C /opt/rpc -x")
    env = {"LD_PRELOAD": "/opt/rpc/libggml-rpc.so"}
    head_args = {"ctx-size": 512, "threads": 1, "gpu-layers": 99}
    head = llama_service(runtime="rpc", pipeline={"name": "pair", "rank": 0}, args=head_args)
    worker = {"state": "enabled", "runtime": "rpc", "listen": back.address, "pipeline": {"name": "pair", "rank": 1}}
    project.inventory(
        {front: {"head": head}, back: {"worker": worker | {"args": {"threads": 1}}}},
        hostctl_runtimes={"rpc": {"engine": "llamacpp", "path": "/opt/rpc/llama-server", "env": env}},
    )

    def assert_it_runs_on(program):
        assert "Paris" in front.ask(8000)
        pid = back.unit("worker")["MainPID"]
        assert back.output(f"readlink /proc/{pid}/exe") == program
        assert int(back.output(f"ps -o rss= -p {pid}")) > 100_000  # The layers are in the worker's memory.

    project.hostctl("deploy")
    assert_it_runs_on("/opt/rpc/ggml-rpc-server")

    back.run("mv /opt/rpc/ggml-rpc-server /opt/rpc/rpc-server")
    project.hostctl("restart", "head", "--yes")
    assert_it_runs_on("/opt/rpc/rpc-server")
