"""A prediction reads what a quant stands for, with its projector and the service's draft."""

from hostctl.engines.memory import other_models
from hostctl.fit.model_files import with_headers
from tests.lab import hub
from tests.unit.agent.prepare.test_worker import gguf
from tests.unit.engines.fleets import fleet_of, service


def test_a_quant_its_projector_and_a_draft_are_read_on_the_hub(tmp_path, monkeypatch):
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    monkeypatch.setattr("hostctl.fit.model_files._read_on_hosts", lambda *_: [])
    hub.publish(tmp_path, "org/big", {"b-Q4_0.gguf": gguf(1), "b-Q6_K.gguf": gguf(2), "mmproj-F16.gguf": gguf(3)})
    hub.publish(tmp_path, "org/small", {"s-Q8_0.gguf": gguf(4)})
    models = {"big": {"hf": "org/big", "quant": "Q6_K"}, "small": {"hf": "org/small", "quant": "default"}}
    servers = hub.serve(tmp_path)
    endpoint = f"http://127.0.0.1:{servers[0].server_port}"
    fleet = fleet_of(service("llama", model="big", draft="small"), hostctl_models=models, hostctl_hf_endpoint=endpoint)
    try:
        read = with_headers(fleet, fleet.service("s"), offline=False)
    finally:
        for server in servers:
            server.shutdown()
            server.server_close()

    tensors = {name: list(header.tensors) for name, header in read.evidence.headers.items()}
    assert tensors == {"": ["t2"], "its projector": ["t3"], "its draft": ["t4"]}
    assert other_models(read) == ["its projector", "its draft"]
