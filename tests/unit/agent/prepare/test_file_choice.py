"""Which files a quant or a whole repository stands for."""

import pytest

from hostctl.agent.errors import AgentError
from hostctl.agent.messages.artifacts import HubModel
from hostctl.agent.prepare.file_choice import choose_files

BF16 = ["BF16/g-BF16-00001-of-00002.gguf", "BF16/g-BF16-00002-of-00002.gguf"]
GGUFS = [
    *BF16, "README.md", "g-Q4_K_M.gguf", "g-Q6_K.gguf", "g-Q8_0.gguf", "g-UD-Q6_K_XL.gguf", "a-imatrix-Q6_K.gguf",
    "Drafts/mtp-g-Q8_0.gguf", "mmproj-BF16.gguf", "mmproj-F16.gguf", "mmproj-Q8_0.gguf", "other/mmproj-Q6_K.gguf",
]  # fmt: skip
KEPT = ["config.json", "model.safetensors", "sparse_linear.pt", "2_Dense/pytorch_model.bin", "tokenizer.model"]
SPARE = ["original/model.safetensors", "metal/model.bin", "pytorch_model-00001-of-00002.bin", "onnx/m.onnx", "m.gguf"]


def chosen(available, **keys):
    plain = {"revision": "main", "file": None, "sha256": None, "checksums": None, "home": "/hf", "link": "/hf/link"}
    return choose_files(HubModel(repository="org/repo", **plain | keys), available).names


@pytest.mark.parametrize(
    ("quant", "names"),
    [
        ("q6_k", ["g-Q6_K.gguf", "mmproj-Q8_0.gguf"]),
        ("Q8_0", ["g-Q8_0.gguf", "mmproj-Q8_0.gguf"]),
        ("Q6_K_XL", ["g-UD-Q6_K_XL.gguf", "mmproj-Q8_0.gguf"]),
        ("default", ["g-Q4_K_M.gguf", "mmproj-Q8_0.gguf"]),
        ("BF16", [*BF16, "mmproj-BF16.gguf"]),
    ],
)
def test_a_quant_is_a_model_with_all_its_parts_and_the_nearest_projector(quant, names):
    assert chosen(GGUFS, quant=quant, projector="auto") == names


def test_a_projector_beside_the_model_wins_and_a_named_one_wins_over_that():
    available = [*GGUFS, "BF16/mmproj-F32.gguf"]
    assert chosen(available, file=BF16[0], projector="auto")[-1] == "BF16/mmproj-F32.gguf"
    assert chosen(available, quant="BF16", projector="mmproj-F16.gguf") == [*BF16, "mmproj-F16.gguf"]


def test_the_default_quant_falls_back_to_q8_0_and_then_to_the_first_model():
    assert chosen(["a-Q2_K.gguf", "a-Q8_0.gguf"], quant="default") == ["a-Q8_0.gguf"]
    assert chosen(["b.gguf", "a.gguf"], quant="default") == ["a.gguf"]


def test_spare_formats_are_skipped_only_beside_safetensors_and_can_be_asked_for():
    assert chosen(KEPT + SPARE) == KEPT
    assert chosen(KEPT + SPARE, extra_files=("onnx/",), exclude=("*.model",)) == [*KEPT[:-1], "onnx/m.onnx"]
    assert chosen(["config.json", "pytorch_model.bin"]) == ["config.json", "pytorch_model.bin"]


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        ({"quant": "Q4_K"}, "no GGUF for the quant Q4_K. It has BF16/g-BF16-00001-of-00002.gguf, g-Q4_K_M.gguf"),
        ({"quant": "Q6_K", "projector": "mmproj-f16.gguf"}, "Did you mean mmproj-F16.gguf"),
        ({"quant": "Q6_K", "extra_files": ("*.jinja",)}, r"has no \*.jinja"),
        ({"exclude": ("*",)}, "leaves no file"),
    ],
)
def test_what_the_repository_lacks_is_named(keys, message):
    with pytest.raises(AgentError, match=message):
        chosen(GGUFS, **keys)
