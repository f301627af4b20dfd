"""A small fleet whose services are given as in an inventory."""

from hostctl import engines
from hostctl.history.measurements import with_measurements
from hostctl.inventory.model.build import HostBuilder
from hostctl.inventory.model.fleet import Fleet
from hostctl.inventory.model.host_settings import Connection
from tests.unit.fit.files import CONFIG

HYBRID = {
    "num_hidden_layers": 40,
    "full_attention_interval": 4,
    "hidden_size": 2048,
    "vocab_size": 248320,
    "num_attention_heads": 16,
    "num_key_value_heads": 2,
    "head_dim": 256,
    "max_position_embeddings": 262144,
    "linear_num_key_heads": 16,
    "linear_num_value_heads": 32,
    "linear_conv_kernel_dim": 4,
    "linear_key_head_dim": 128,
    "linear_value_head_dim": 128,
    "mamba_ssm_dtype": "float32",
}
GPUS = {
    "rtx": {"vendor": "nvidia", "arch": "sm_86", "memory": "24 GiB", "pci": "0000:01:00.0"},
    "spark": {"vendor": "nvidia", "arch": "sm_121", "memory": "121 GiB", "unified": True, "pci": "0000:02:00.0"},
    "a": {"vendor": "amd", "arch": "gfx1201", "memory": "32 GiB", "pci": "0000:03:00.0"},
    "b": {"vendor": "amd", "arch": "gfx1201", "memory": "32 GiB", "pci": "0000:07:00.0"},
}
RUNTIMES = {
    "llama": {"engine": "llamacpp", "path": "/opt/llama-server"},
    "b9222": {"engine": "llamacpp", "git": "https://git.example.org/llama.cpp", "ref": "b9222"},
    "fork": {"engine": "llamacpp", "path": "/opt/fork", "version": "45bcff5", "formats": ["rocmfpx"]},
    "vllm": {"engine": "vllm", "pip": "vllm==0.19.0"},
    "vllm-old": {"engine": "vllm", "image": "vllm/vllm-openai:v0.16.0"},
    "vllm-new": {"engine": "vllm", "pip": "vllm[audio] == 0.35.0"},
    "sglang": {"engine": "sglang", "image": "lmsysorg/sglang:v0.5.14-cu130"},
    "sealed": {"engine": "sglang", "image": "example.org/sealed", "pass_args": False},
    "comfy": {"engine": "command", "path": "/opt/comfy"},
}
MODELS = {
    "q4": {"hf": "org/gguf", "file": "q4.gguf", "size": "19 GiB", "shape": HYBRID},
    "q6": {"hf": "org/gguf", "file": "q6.gguf", "size": "31 GiB", "shape": HYBRID},
    "rocm": {"hf": "org/gguf", "file": "r.gguf", "format": "rocmfpx"},
    "fp8": {"hf": "org/fp8", "format": "fp8", "size": "37.5 GB", "shape": HYBRID},
    "nvfp4": {"hf": "org/nvfp4", "format": "nvfp4", "size": "21.9 GB", "shape": HYBRID},
    "dense": {"hf": "org/dense", "format": "bf16", "size": "15 GiB", "shape": CONFIG},
    "unseen": {"hf": "org/unseen", "file": "m.gguf"},
}


def entry(runtime, model, gpus="rtx", args=None, **keys):
    """`model` is one of MODELS, or a path."""
    service = {"state": "enabled", "runtime": runtime, "model": model, "gpus": gpus.split(), "port": 8000}
    return service | {"args": args or {}} | keys


def fleet_of(wiki=None, settings=None, **services):
    paths = {name: {"path": str(each["model"])} for name, each in services.items() if each["model"] not in MODELS}
    variables = {
        "hostctl_gpus": GPUS,
        "hostctl_runtimes": RUNTIMES,
        "hostctl_models": MODELS | paths,
        "hostctl_services": {
            name: each | ({"model": name} if name in paths else {}) for name, each in services.items()
        },
    }
    builder = HostBuilder("h", variables | (settings or {}), {}, engines.NAMES)
    host = builder.build(Connection(address="localhost", kind="local"))
    assert not builder.problems
    return with_measurements(Fleet(hosts={"h": host}, wiki=wiki))
