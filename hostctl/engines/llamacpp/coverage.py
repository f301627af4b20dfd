"""Which of llama.cpp's flags, tensors and architectures the memory rule is sure of.

Anything else makes a prediction doubtful, and a doubtful one neither blocks a deploy nor fails a start.
"""

import re
from collections.abc import Iterator

from hostctl.engines.memory.estimate import MIB
from hostctl.engines.memory.model_info import ModelInfo
from hostctl.engines.parsed_flags import ParsedFlags

# These are patterns for flags, without any `no-`. The rule counts them.
COUNTED_FLAGS = (
    "ctx-size(-draft)?", "cd", "parallel", "u?batch-size", "kv-(unified(-per-slot)?|offload)", "flash-attn", "swa-full",
    "cache-type-[kv](-draft)?", "gpu-layers(-draft)?", "tensor-split", "split-mode", "main-gpu", "device(-draft)?",
    "override-tensor", "(n-)?cpu-moe", "n-cpu-ffn", "ncffn", "moe-cache-.*", "fit(-target|-ctx)?", "lora.*", "mmproj.*",
    "model-draft", "draft.*", "spec-(type|default|replace|ngram-.*)",
    "spec-draft-(model|device|ngl|type-[kv]|n-m(in|ax)|p-.*|threads.*)",
)  # fmt: skip
# These take no memory on a GPU, and move none off it.
NEUTRAL_FLAGS = (
    # The server.
    "model(-url)?", "hf-.*", "offline", "alias", "tags", "host", "port", "reuse-port", "path", "api-.*", "ssl-.*",
    "cors-.*", "(web)?ui.*", "tools.*", "mcp-.*", "agent", "timeout", "sse-.*", "metrics", "props", "slots?(-.*)?",
    "media-.*", "image-.*", "video-.*", "mtmd-.*", "sleep-idle-seconds", "log-.*", "verbos(e|ity)", "v", "perf",
    "warmup", "cont-batching", "embeddings", "embd-normalize", "rerank(ing)?", "pooling", "endpoint-.*",
    # The host's processors and memory.
    "threads.*", "cpu-(mask|range|strict).*", "prio.*", "poll.*", "numa", "mmap", "mlock", "direct-io", "load-mode",
    "lm", "lazy-mode", "repack", "check-tensors", "op-offload", "cache-(ram|prompt|reuse|idle-slots)",
    "(ctx|swa)-checkpoints", "checkpoint-.*", "lookup-cache-.*", "defrag-thold",
    # Prompts and sampling.
    "jinja", "chat-template.*", "reasoning.*", "skip-chat-parsing", "prefill-assistant", "(n-)?predict", "keep",
    "context-shift", "rope-.*", "yarn-.*", "special", "escape", "spm-infill", "seed", "sampl.*", "backend-sampling",
    "ignore-eos", "temp(erature)?", "top-.*", "min-p", "xtc-.*", "typical.*", "repeat-.*", ".*-penalty", "dry-.*",
    "adaptive-.*", "dynatemp-.*", "mirostat.*", "logit-bias", "grammar.*", "json-schema.*", "control-vector.*",
)  # fmt: skip
# With this variable, what the card cannot hold is paged to the host.
MANAGED_MEMORY_VARIABLE = "GGML_CUDA_ENABLE_UNIFIED_MEMORY"

# These are looked up by row, so llama.cpp keeps them on the host whatever --gpu-layers says.
INPUT_TENSOR = re.compile(r"((per_layer_)?token|position|value|mask)_embd\.|token_types\.|masked_embd_")
_PLACED_TENSOR = re.compile(r"blk\.\d|output\.|per_layer_model_proj\.|altup_|cls\.")
_NEGLIGIBLE_BYTES = 32 * MIB

# llama.cpp holds some of what decides an architecture's cache in its code, where no header shows it.
KNOWN_ARCHITECTURES = re.compile(
    r"llama4?|mistral3|qwen(2|2moe|2vl|3|3moe|3vl|3vlmoe|3next|35|35moe)|gemma(|2|3|3n|4)|gpt-oss|deepseek2?|phi[23]"
    r"|glm4(moe)?|chatglm|command-r|cohere2|granite(|moe|hybrid)|nemotron(|_h|_h_moe)|mamba2?|jamba|falcon(-h1)?|lfm2(moe)?"
    r"|olmo[2e]?|smollm3|starcoder2|seed_oss|minimax-m2|hunyuan-(moe|dense)|ernie4_5(-moe)?|internlm2|stablelm|.*bert.*"
)


def doubts_about_environment(flags: ParsedFlags) -> Iterator[str]:
    if MANAGED_MEMORY_VARIABLE in flags.env:
        yield f"how much {MANAGED_MEMORY_VARIABLE} moves to the host"


def doubts_about_model(model: ModelInfo) -> Iterator[str]:
    if unplaced := unplaced_tensors(model):
        yield f"where llama.cpp keeps {', '.join(list(unplaced)[:3])}"
    if not has_known_cache(model):
        yield f"whether the {model.architecture} architecture keeps a smaller cache than its header implies"
    if not model.tensors and model.config.get("hidden_size_per_layer_input"):
        yield "how much of the model's `size` is its per-layer embedding, which stays on the CPU"


def unplaced_tensors(model: ModelInfo) -> dict[str, int]:
    """Return the bytes of each large tensor that may be on the GPU, on the host, or not loaded at all."""
    unplaced = {}
    for name, size in model.tensors.items():
        if size > _NEGLIGIBLE_BYTES and not _PLACED_TENSOR.match(name) and not INPUT_TENSOR.match(name):
            unplaced[name] = size
    return unplaced


def has_known_cache(model: ModelInfo) -> bool:
    if model.shape is None or model.architecture is None:
        return True
    return KNOWN_ARCHITECTURES.fullmatch(model.architecture) is not None
