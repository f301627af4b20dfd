"""Flags that engines have dropped or added. A table can only warn: the program on the host decides."""

from dataclasses import dataclass

from hostctl.engines.parsed_flags import Version


@dataclass(frozen=True)
class Dropped:
    since: Version
    """The first version that may lack it."""
    when: str
    instead: str


def _load_mode(mode: str) -> Dropped:
    return Dropped((10300,), "on 2026-09-09", f"use --load-mode {mode}")


def _by_b9222(instead: str) -> Dropped:
    return Dropped((8900,), "by b9222", f"use {instead}")


DROPPED = {
    "llamacpp": {
        "mmap": _load_mode("mmap"),
        "no-mmap": _load_mode("none"),
        "mlock": _load_mode("mlock"),
        "direct-io": _load_mode("dio"),
        "no-direct-io": _load_mode("mmap"),
        "defrag-thold": Dropped((10300,), "in late 2026", "remove it, since it had no effect"),
        **dict.fromkeys(("draft", "draft-n", "draft-max"), _by_b9222("--spec-draft-n-max")),
        **dict.fromkeys(("draft-min", "draft-n-min"), _by_b9222("--spec-draft-n-min")),
        "spec-ngram-size-n": _by_b9222("--spec-ngram-mod-n-match, or the -size-n flag of its --spec-type"),
        "spec-ngram-size-m": _by_b9222("the -size-m flag of its --spec-type"),
        "spec-ngram-min-hits": _by_b9222("the -min-hits flag of its --spec-type"),
    },
    "vllm": {
        "rope-scaling": Dropped((0, 11, 1), "in 0.11.1", "use --hf-overrides"),
        "task": Dropped((0, 13), "by 0.13", "use --runner and --convert"),
        "guided-decoding-backend": Dropped((0, 13), "by 0.13", "use --structured-outputs-config"),
        "disable-log-requests": Dropped((0, 17), "in 0.17", "remove it, since --enable-log-requests is off by default"),
        "swap-space": Dropped(
            (0, 18), "in 0.18", "remove it; --kv-offloading-size moves cache to the CPU, and --cpu-offload-gb weights"
        ),
        "calculate-kv-scales": Dropped((0, 30), "by 0.30", "remove it"),
    },
    "sglang": {
        "mamba-scheduler-strategy": Dropped((1, 0), "by 1.0.1", "use --mamba-radix-cache-strategy"),
        "cuda-graph-max-bs": Dropped((1, 0), "by 1.0.1", "use --cuda-graph-max-bs-decode"),
        "stream-output": Dropped((1, 0), "by 1.0.1", "use --incremental-streaming-output"),
        "disable-cuda-graph": Dropped(
            (1, 0), "in 1.0", "use --disable-decode-cuda-graph and --disable-prefill-cuda-graph"
        ),
        "enable-dp-attention": Dropped((1, 0), "in 1.0", "use --attn-dp-size"),
    },
}
ADDED: dict[str, dict[str, Version]] = {
    "vllm": {
        "kv-offloading-size": (0, 11, 1),
        "nnodes": (0, 11, 1),
        "language-model-only": (0, 17),
        "shutdown-timeout": (0, 18),
    }
}
# The flags that decide memory. A slip in one of these would also spoil the prediction.
CENTRAL = {
    "llamacpp": (
        *("ctx-size", "gpu-layers", "n-gpu-layers", "parallel", "batch-size", "ubatch-size", "flash-attn"),
        *("cache-type-k", "cache-type-v", "kv-unified", "tensor-split", "split-mode", "override-tensor"),
    ),
    "vllm": (
        *("gpu-memory-utilization", "max-model-len", "kv-cache-dtype", "tensor-parallel-size", "max-num-seqs"),
        *("pipeline-parallel-size", "cpu-offload-gb", "language-model-only", "max-num-batched-tokens"),
    ),
    "sglang": ("mem-fraction-static", "context-length", "kv-cache-dtype", "tensor-parallel-size"),
}
