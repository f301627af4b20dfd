"""A command line for a judge, and the checkpoint that stands for its model."""

import json
import re
import shutil
from dataclasses import dataclass

import yaml
from huggingface_hub import hf_hub_download

from hostctl.engines.builds import compute_capability
from tests.lab.assets import MODEL_REPOSITORY
from tests.lab.example import EXAMPLE

MODEL = "MODEL"
DRAFTS = re.compile("/srv/folder|org/draft")


@dataclass(frozen=True)
class CommandLine:
    engine: str
    words: list[str]
    """MODEL stands for the path of the model, or of its draft."""
    env: dict[str, str]
    capability: int = 86
    memory_mib: int = 24576


def command_line(service, words):
    words = [DRAFTS.sub(MODEL, word) for word in words]
    words[words.index("--served-model-name") - 1] = MODEL
    card = {}
    if service.gpus and compute_capability(service.gpus[0]) and service.gpus[0].memory:
        card = {"capability": compute_capability(service.gpus[0]), "memory_mib": service.gpus[0].memory}
    return CommandLine(service.runtime.engine, words, dict(service.env), **card)


def write_checkpoint(folder):
    """Write the example's Qwen3.6, less its weights, and with the tokenizer of the lab's model."""
    shape = yaml.safe_load((EXAMPLE / "group_vars/all.yml").read_text())["qwen36_shape"]
    rope = {"rope_type": "default", "rope_theta": 10_000_000, "partial_rotary_factor": 0.25}
    config = {
        "architectures": ["Qwen3_5MoeForConditionalGeneration"],
        "model_type": "qwen3_5_moe",
        "text_config": shape | {"dtype": "bfloat16", "mtp_num_hidden_layers": 1, "rope_parameters": rope},
        "vision_config": {},
    }
    (folder / "config.json").write_text(json.dumps(config))
    for name in ("tokenizer.json", "tokenizer_config.json"):
        shutil.copyfile(hf_hub_download(MODEL_REPOSITORY, name), folder / name)
    return folder
