import pytest

from hostctl.inventory.model.fleet import Model
from hostctl.inventory.model.model_names import describe_model


@pytest.mark.parametrize(
    ("entry", "name"),
    [
        ({"hf": "unsloth/gemma-3-12b-it-GGUF", "quant": "q6_k"}, "gemma-3-12b-it Q6_K"),
        ({"hf": "unsloth/gemma-3-12b-it-GGUF", "quant": "default"}, "gemma-3-12b-it"),
        ({"hf": "unsloth/Qwen3-8B-GGUF", "file": "Qwen3-8B-UD-Q4_K_XL.gguf"}, "Qwen3-8B UD-Q4_K_XL"),
        ({"path": "/models/big.IQ2_XS-00001-of-00003.gguf"}, "big IQ2_XS"),
        ({"hf": "Qwen/Qwen3-30B-A3B-FP8"}, "Qwen3-30B-A3B FP8"),
        ({"hf": "someone/Qwen3-AWQ-4bit"}, "Qwen3-AWQ-4bit"),
        ({"path": "/hf/hub/models--Qwen--Qwen3-8B/snapshots/0123abc", "format": "bf16"}, "Qwen3-8B BF16"),
        ({"path": "/models/QwQ-32B/"}, "QwQ-32B"),
    ],
)
def test_a_model_is_called_by_its_source_and_its_quantisation(entry, name):
    assert describe_model(Model(name="key", **entry)) == name
