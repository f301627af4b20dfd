"""What is certain not to start, and what starts and serves badly. Each case has a near neighbour that is sound."""

import pytest

from hostctl.check.rules.run import check_fleet
from tests.unit.engines.fleets import fleet_of
from tests.unit.fit.fleets import HYBRID

DENSE = {
    "num_key_value_heads": 8,
    "num_hidden_layers": 4,
    "num_attention_heads": 8,
    "hidden_size": 1024,
    "max_position_embeddings": 8192,
}
# A block of its cache takes 49 MiB.
LARGE_HYBRID = HYBRID | {"num_hidden_layers": 64, "num_key_value_heads": 4, "linear_num_value_heads": 48}
LATENT = DENSE | {"kv_lora_rank": 512, "qk_rope_head_dim": 64, "qk_nope_head_dim": 128, "v_head_dim": 128}
LLAMA_IMAGE = "llamacpp ghcr.io/ggml-org/llama.cpp"
LLAMA = {"engine": "llamacpp", "git": "https://github.com/ggml-org/llama.cpp", "ref": "b9600"}
MIXED = {"ctk": "q8_0", "ctv": "q4_0"}
ALIGNED = {"enable-prefix-caching": True, "kv-cache-dtype": "fp8", "max-num-seqs": 16}
SHARE = {"gpu-memory-utilization": 0.9, "max-model-len": 4096}


def case(runtime, arch="sm_86", args=None, shape=None, model=None, **keys):
    """A runtime is its entry, a requirement, or an engine and an image."""
    if isinstance(runtime, str) and " " in runtime:
        runtime = dict(zip(("engine", "image"), runtime.split(), strict=True))
    elif isinstance(runtime, str):
        runtime = {"engine": runtime.partition("=")[0], "pip": runtime}
    model = model or {"path": "/srv/m"}
    if shape:
        model |= {"shape": shape, "size": "19 GiB"}
    gpu = {"vendor": "nvidia" if arch.startswith("sm") else "amd", "arch": arch, "memory": "32 GiB"}
    service = {"state": "enabled", "runtime": "r", "model": "m", "gpus": ["g"], "port": 8000, "args": args or {}} | keys
    return service, {"hostctl_runtimes": {"r": runtime}, "hostctl_models": {"m": model}, "hostctl_gpus": {"g": gpu}}


def pip(requirement, *words):
    return {"engine": "vllm", "pip": requirement, "pip_args": list(words)}


def unit(**directives):
    return case(LLAMA, unit={"Service": directives})


def findings(service, variables):
    return check_fleet(fleet_of(service, **variables))


ERRORS = {
    "gpu-unsupported": [
        (case("vllm==0.19.0", "gfx1201"), "built for CUDA, and g (gfx1201) needs ROCm"),
        (case("sglang==0.5.14", "gfx942"), "built for CUDA"),
        (case(pip("vllm==0.19.0", "--torch-backend=rocm7.1"), "gfx1201"), "built for CUDA"),
        (case(pip("/srv/vllm-0.19.0+rocm700-cp312-cp312-linux_x86_64.whl")), "built for ROCm"),
        (case("vllm mirror.example:5000/vllm/vllm-openai:latest", "gfx1201"), "vllm-openai-rocm"),
        (case("vllm rocm/vllm"), "built for ROCm"),
        (case("sglang lmsysorg/sglang:v0.5.14-rocm720-mi30x"), "built for ROCm"),
        (case(f"{LLAMA_IMAGE}:server-b9222"), "built for the CPU"),
        (case(f"{LLAMA_IMAGE}:server-cuda", "gfx1201"), "server-rocm"),
        (case(f"{LLAMA_IMAGE}:server-cuda13-b9600", "sm_61"), "needs sm_75"),
        (case(f"{LLAMA_IMAGE}:server-vulkan", "gfx1201"), "give the runtime backend: vulkan"),
        (case("vllm==0.20.0", "sm_70"), "needs sm_75"),
        (case("vllm vllm/vllm-openai:v0.19.0-cu130", "sm_70"), "needs sm_75"),
        (case("vllm==0.19.0", "sm_61"), "needs sm_70"),
        (case("sglang==1.0.1", "sm_70"), "needs sm_75"),
        (case("vllm==0.19.0", "sm_75", {"dtype": "bfloat16"}), "dtype bfloat16 needs sm_80"),
        (case("vllm==0.19.0", "sm_70", model={"path": "/m", "format": "awq"}), "AWQ needs sm_75"),
        (case("vllm==0.35.0", "sm_75", {"attention-backend": "flash_attn"}), "FLASH_ATTN needs sm_80"),
        (case("vllm==0.35.0", args={"attention-backend": "FLASH_ATTN", "kv-cache-dtype": "fp8"}), "needs sm_90"),
        (case("sglang==1.0.1", "sm_120", {"attention-backend": "fa3"}), "sm_80 to sm_90"),
    ],
    "flag-conflict": [
        (case("vllm==0.23.0", args=SHARE, shape=LARGE_HYBRID), "max-num-seqs is 256 by default"),
        (case("vllm==0.17.0", args=SHARE | ALIGNED, shape=HYBRID), "set max-num-batched-tokens to 2096"),
        (case("vllm==0.19.1", args=SHARE | {"cpu-offload-gb": 4}, shape=HYBRID), "refuses cpu-offload-gb"),
        (case("vllm==0.35.0", args={"max-num-batched-tokens": 64, "max-num-seqs": 128}), "raise it to 128"),
        (case("vllm==0.35.0", args=SHARE | {"enable-chunked-prefill": False, "max-num-batched-tokens": 512}), "4096"),
        (case("vllm==0.35.0", args={"dtype": "half"}, shape=DENSE | {"model_type": "glm4"}), "glm4 in float16"),
        (case("vllm==0.35.0", args={"max-num-seqs": 2}, shape={"model_type": "whisper"}), "sound takes 1500"),
        (case("vllm==0.35.0", args={"enable-log-outputs": True}), "needs enable-log-requests"),
        (case("vllm==0.35.0", args={"uds": "/run/s"}), "does not listen"),
        (case("vllm==0.35.0", args={"ssl-certfile": "/c", "ssl-cert-reqs": 2}), "client's certificate"),
        (case("vllm==0.35.0", args={"ssl-keyfile": "/k"}), "add ssl-certfile"),
        (case("sglang==1.0.1", args={"ssl-certfile": "/c"}), "add ssl-keyfile"),
        (case("sglang==1.0.1", args={"chunked-prefill-size": 1000, "page-size": 64}), "no multiple"),
        (case("sglang==1.0.1", args={"enable-torch-compile": True, "disable-cuda-graph-padding": True}), "not go with"),
        (
            case(
                "sglang==1.0.1",
                args={"context-length": 9, "mamba-radix-cache-strategy": "no_buffer", "page-size": 64},
                shape=HYBRID,
            ),
            "of 1",
        ),
        (case(LLAMA, args={"sm": "tensor", "fa": False}), "split-mode tensor"),
        (case(LLAMA, args={"ctk": "q8_0", "ctv": "q8_0"}, shape=DENSE | {"head_dim": 80}), "a head of 80"),
        (case(LLAMA, args={"api-prefix": "llm"}), "start it with /"),
    ],
    "format-unsupported": [
        (case(LLAMA, model={"hf": "org/chat"}), "give the model a `file`, or a `quant`"),
        (case("vllm==0.35.0", model={"hf": "org/chat-GGUF"}), "give the model a `file`"),
    ],
    "gpu-hidden": [
        (unit(PrivateDevices=True), "PrivateDevices in its unit hides the GPU"),
        (unit(DevicePolicy="closed"), "remove DevicePolicy"),
        (unit(DeviceAllow=["/dev/nvidia0 rw", "/dev/nvidiactl rw"]), "like /dev/nvidia-uvm"),
    ],
}
WARNINGS = {
    "gpu-unsupported": [
        (case(pip("vllm==0.19.0", "--torch-backend=auto")), "by the driver"),
        (case(pip("vllm==0.35.0", "--torch-backend", "cu129")), "built for CUDA 13"),
        (case(pip("vllm==0.35.0", "--index-url", "https://mirror.example"), "gfx1201"), "built for CUDA"),
        (case(f"{LLAMA_IMAGE}:server-rocm", "gfx906"), "no kernels"),
    ],
    "flag-conflict": [
        (case("vllm==0.23.0", args=SHARE | {"max-num-seqs": 195}, shape=LARGE_HYBRID), "room for about 1"),
        (
            case(LLAMA | {"ref": "b11000", "cmake_args": ["-DGGML_CUDA_FA_QUANTS=all"]}, args=MIXED, shape=LATENT),
            "latent",
        ),
    ],
    "gpu-hidden": [
        (unit(ProtectClock="yes"), "ProtectClock"),
        (unit(ProcSubset="pid"), "ProcSubset"),
        (unit(MemoryDenyWriteExecute=True), "MemoryDenyWriteExecute"),
        (unit(InaccessiblePaths="/srv -/dev/nvidiactl"), "InaccessiblePaths"),
    ],
    "serves-badly": [
        (case(LLAMA, args=MIXED), "on the CPU; set both to q8_0 or both to q4_0, or add -DGGML_CUDA_FA_ALL_QUANTS=ON"),
        (case(f"{LLAMA_IMAGE}:server-cuda", args={"ctk": "q5_1", "ctv": "q5_1"}), "use a build made with"),
        (case(LLAMA, args={"ctk": "iq4_nl", "ctv": "iq4_nl"}), "iq4_nl"),
        (case(LLAMA, args={"embeddings": True, "pooling": "cls", "c": 8192}), "513 to 8192 tokens get HTTP 500"),
        (case(LLAMA, args={"reranking": True, "ub": 8192}, shape=DENSE), "2049 to 8192"),
        (case(LLAMA, args={"c": 32768, "np": 2}, shape=DENSE), "can use only the model's 8192"),
        (case(LLAMA, args={"ssl-key-file": "/k"}), "plain HTTP"),
        (case("vllm==0.35.0", args={"tool-call-parser": "hermes"}), "add enable-auto-tool-choice"),
    ],
}
SOUND = [
    case(pip("vllm==0.19.0", "--extra-index-url", "https://wheels.example/rocm/"), "gfx1201"),
    case(pip("vllm==0.19.0", "--torch-backend=cu129")),
    case({"engine": "vllm", "pip": "vllm @ git+https://git.example/fork"}, "gfx906"),
    case({"engine": "vllm", "path": "/opt/own/bin/vllm"}, "sm_61"),
    case("vllm example.org/own:1", "gfx1201"),
    case("vllm vllm/vllm-openai:v0.23.0-cu129", "sm_70"),
    case("vllm==0.19.0", "sm_75", {"dtype": "float16"}),
    case("vllm==0.19.0", args=SHARE, shape=LARGE_HYBRID),
    case("vllm==0.23.0", args=SHARE | {"max-num-seqs": 128}, shape=LARGE_HYBRID),
    case("vllm==0.23.0", args=SHARE | {"enforce-eager": True}, shape=LARGE_HYBRID),
    case("vllm==0.23.0", args=SHARE | {"cc.cudagraph_mode": "PIECEWISE"}, shape=LARGE_HYBRID),
    case("vllm==0.35.0", args=SHARE | {"kv-cache-dtype": "turboquant_k8v4"}, shape=HYBRID),
    case("vllm==0.27.0", args=SHARE | ALIGNED, shape=HYBRID),
    case("vllm==0.17.0", args=SHARE | ALIGNED | {"max-num-batched-tokens": 2096}, shape=HYBRID),
    case("vllm==0.20.0", args=SHARE | {"cpu-offload-gb": 4}, shape=HYBRID),
    case("vllm==0.19.0", args=SHARE | {"cpu-offload-gb": 4}, shape=DENSE),
    case(f"{LLAMA_IMAGE}:server-cuda", "sm_61"),
    case(LLAMA, model={"hf": "org/chat-GGUF", "quant": "Q4_K_M"}),
    case(LLAMA | {"cmake_args": ["-DGGML_CUDA_FA_ALL_QUANTS=ON"]}, args=MIXED),
    case(LLAMA | {"git": "https://git.example/someone/fork"}, args=MIXED),
    case(LLAMA, args={"embeddings": True, "pooling": "last", "c": 8192}),
    case(LLAMA, args={"embeddings": True, "c": 8192, "b": 8192, "ub": 8192}),
    case(LLAMA, args={"c": 32768, "np": 4}, shape=DENSE),
    unit(PrivateDevices=False, Nice=5),
    unit(DevicePolicy="closed", DeviceAllow=["char-nvidia-frontend", "char-nvidia-uvm"]),
    unit(DeviceAllow=["/dev/null", ""]),
]


@pytest.mark.parametrize(
    ("severity", "code", "inventory", "words"),
    [
        pytest.param(severity, code, inventory, words, id=words)
        for severity, table in (("error", ERRORS), ("warning", WARNINGS))
        for code, cases in table.items()
        for inventory, words in cases
    ],
)
def test_it_is_found_and_can_be_ignored(severity, code, inventory, words):
    service, variables = inventory
    found = findings(service, variables)

    assert {(finding.code, finding.severity) for finding in found} == {(code, severity)}
    assert words in str(found[0])
    assert findings(service | {"ignore": [code]}, variables) == []


@pytest.mark.parametrize("inventory", SOUND)
def test_its_sound_neighbour_has_no_finding(inventory):
    assert findings(*inventory) == []
