"""The multi-node flags that `pipeline` stands for."""

import pytest

from tests.unit.engines.fleets import faults, launches, pair, revisions, service, values


def lines(*services):
    return [" ".join(started.argv) for started in launches(*services)]


def rank(number, **keys):
    return {"pipeline": {"name": "p", "rank": number, **keys}}


def test_vllm_ranks_meet_at_the_head_and_a_worker_is_headless():
    head, worker = lines(*pair("vllm"))
    shared = "--pipeline-parallel-size 2 --nnodes 2 --node-rank {} --master-addr 192.0.2.10 --master-port 29501"
    assert head.endswith(f"--port 8000 {shared.format(0)}")
    assert worker.endswith(f"--served-model-name folder {shared.format(1)} --headless")


def test_sglang_ranks_meet_at_the_heads_own_address_and_port():
    _, worker = lines(*pair("sglang", head=rank(0, address="2001:db8::1", port=5000)))
    assert worker.endswith("folder --pp-size 2 --nnodes 2 --node-rank 1 --dist-init-addr [2001:db8::1]:5000")


def test_a_rank_is_told_its_own_address_and_interface():
    head, worker = launches(*pair("vllm", head=rank(0, address="head.example"), worker=rank(1, interface="ib0")))
    assert list(head.env) == ["PATH"]
    assert worker.env == {
        "PATH": head.env["PATH"],
        "VLLM_HOST_IP": "192.0.2.11",
        "GLOO_SOCKET_IFNAME": "ib0",
        "NCCL_SOCKET_IFNAME": "ib0",
    }


def test_tensors_can_be_split_across_hosts_instead():
    split = {"args": {"pipeline-parallel-size": 1, "tp": 2}}
    assert values(launches(*pair("vllm", split, split))[0].argv, "--pipeline-parallel-size") == ["1"]


def test_a_llama_head_uses_each_card_of_each_rpc_worker():
    head, first = pair("llama", worker={"listen": "10.0.0.2", "gpus": ["a", "b"], "model": None})
    second = first | {"listen": "0.0.0.0", "gpus": []} | rank(2, port=6000)

    started = lines(head, first, second)

    assert started[0].startswith("/opt/llama/llama-server --rpc 10.0.0.2:50052,192.0.2.12:6000 --model ")
    assert "--device RPC0,RPC1,RPC2,CUDA0 " in started[0]
    assert started[1:] == [
        "/opt/llama/rpc-server --host 10.0.0.2 --port 50052 --device CUDA0,CUDA1",
        "/opt/llama/rpc-server --host 0.0.0.0 --port 6000 --device CPU",
    ]


def test_a_change_to_one_rank_changes_the_revision_of_all():
    before, after = pair("vllm"), pair("vllm", worker={"env": {"A": 1}})
    assert launches(*before)[0].argv == launches(*after)[0].argv
    assert revisions(*before)[0] != revisions(*after)[0]


@pytest.mark.parametrize(
    ("services", "message"),
    [
        (pair("vllm")[:1], "no other service is in the pipeline p"),
        (pair("vllm", worker=rank(0) | {"port": 1}), "h1/s is also rank 0"),
        (pair("vllm", worker=rank(2)), "p has 2 members; number them from 0"),
        (pair("vllm", worker={"runtime": "sglang"}), "use one engine"),
        (pair("vllm", worker={"port": 8000}), "a headless worker has no HTTP port"),
        (pair("vllm", head={"args": {"nnodes": 2}}), "set the key pipeline instead"),
        (pair("vllm-image", head={"container": {"network": "llm-net"}}), "need the host's network"),
        (pair("llama"), "the head cannot reach a worker on loopback"),
        (pair("llama", worker={"listen": "10.0.0.2", "api_key": "k"}), "an RPC worker checks no key"),
    ],
)
def test_a_pipeline_that_cannot_form_is_refused(services, message):
    assert message in faults(*services)


def test_multi_node_flags_pass_through_without_a_pipeline():
    (worker,) = lines(service("vllm", port=None, args={"nnodes": 2, "headless": True}))
    assert worker.endswith("--nnodes 2 --headless")
