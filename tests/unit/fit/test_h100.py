"""llama.cpp's rule against what release 1.0.0 held on an H100 80GB, after a prompt of 3,780 tokens.

The rule was fitted to these figures, so this only guards against a regression. `make test-gpu` scores it on others.
"""

import pytest

from hostctl.agent.headers.model import describe_path
from hostctl.engines import memory
from hostctl.inventory.model.fleet import MAIN_MODEL, Evidence, Gpu, Model, Runtime, Service
from tests.unit.fit.files import MIB, write_gguf

H100 = (Gpu(name="h100", vendor="nvidia", memory=81559),)
Q8 = {"ctk": "q8_0", "ctv": "q8_0"}
KEYS = ("block_count", "embedding_length", "feed_forward_length", "vocab_size", "attention.head_count")
KEYS += ("attention.head_count_kv", "attention.key_length")
EXPERTS = {"expert_used_count": 8}
DELTA_NET = {"ssm.conv_kernel": 4, "ssm.inner_size": 4096, "ssm.state_size": 128, "ssm.group_count": 16}
# The architecture, KEYS, further keys, and in MiB the weights on the GPU and one feed-forward tensor.
MODELS = {
    "llama": ("llama", (32, 4096, 14336, 128256, 32, 8, 128), {}, 7605.33, 59.5),
    "gemma": ("gemma3", (48, 3840, 15360, 262208, 16, 8, 256), {"attention.sliding_window": 1024}, 6314.36, 31.6),
    "moe": ("qwen3moe", (48, 2048, 768, 151936, 32, 4, 128), EXPERTS, 16253.74, 108),
    "hybrid": ("qwen35moe", (40, 2048, 512, 248320, 16, 2, 256), EXPERTS | DELTA_NET, 18393.41, 144),
}
HELD = [
    ("llama", 4096, {}, 8838),
    ("llama", 32768, {}, 12450),
    ("llama", 131072, {}, 24836),
    ("gemma", 4096, {}, 8588),
    ("gemma", 32768, {}, 10568),
    ("gemma", 131072, {}, 16810),
    ("moe", 4096, {}, 17426),
    ("moe", 32768, {}, 20142),
    ("moe", 131072, {}, 29456),
    ("hybrid", 4096, {}, 19540),
    ("hybrid", 32768, {}, 20128),
    ("hybrid", 131072, {}, 22146),
    ("hybrid", 262144, Q8 | {"np": 1}, 22708),
    ("llama", 131072, Q8, 17596),
    ("llama", 32768, {"fa": "off"}, 14662),
    ("gemma", 32768, {"ub": 2048}, 11544),
    ("moe", 32768, {"ncmoe": 24}, 12450),
    ("moe", 32768, {"ub": 2048}, 20516),
    ("hybrid", 32768, {"ub": 2048}, 20556),
    ("llama", 32768, {"ub": 2048}, 12918),
    ("gemma", 32768, {"fa": "off"}, 11716),
    ("llama", 32768, {"no-kv-offload": True}, 8474),
    ("llama", 32768, {"ctk": "f8_e4m3", "ctv": "f8_e4m3"}, 10462),
    ("llama", 32768, {"np": 8}, 12422),
    ("hybrid", 32768, {"cpu-moe": True}, 3064),
]


def predict(folder, name, args, version):
    architecture, counts, more_keys, weights_mib, tensor_mib = MODELS[name]
    keys = {f"{architecture}.{key}": value for key, value in (dict(zip(KEYS, counts, strict=True)) | more_keys).items()}
    suffix = "_exps" if "expert_used_count" in more_keys else ""
    names = [f"blk.{block}.ffn_{part}{suffix}.weight" for block in range(counts[0]) for part in ("up", "gate", "down")]
    tensors = dict.fromkeys(names, tensor_mib * MIB) | {"output.weight": (weights_mib - len(names) * tensor_mib) * MIB}
    header = describe_path(write_gguf(folder / "m.gguf", {"general.architecture": architecture} | keys, tensors))
    runtime = Runtime(engine="llamacpp", version=version)
    evidence = Evidence(headers={MAIN_MODEL: header})
    service = Service(state="enabled", runtime=runtime, model=Model(), gpus=H100, args=args, evidence=evidence)
    return memory.predict(service, H100)


@pytest.mark.parametrize(("name", "context", "args", "held"), HELD)
def test_a_known_build_is_predicted_closely_and_an_unknown_one_hardly_lower(tmp_path, name, context, args, held):
    known = predict(tmp_path, name, {"c": context} | args, "1.0.0")
    assert 0.995 <= known.need.total / held <= 1.03
    assert known.footprint.model_mib < held
    assert predict(tmp_path, name, {"c": context} | args, None).need.total / held >= 0.995


def test_what_the_driver_reserves_is_not_room(tmp_path):
    estimate = predict(tmp_path, "llama", {"c": 580_608, "ngl": 99}, "1.0.0")
    assert estimate.need.total < H100[0].memory
    assert estimate.verdict == "no"
