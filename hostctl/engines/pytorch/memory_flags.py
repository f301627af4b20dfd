"""Patterns for the flags of vLLM and SGLang that cannot make a model take less memory, without any `no-`."""

NEUTRAL_FLAGS = (
    # The server.
    "model(-path)?", "served-model-name", "host", "port", "uds", "root-path", ".*api-key", "hf-token", "ssl-.*",
    "allow.*", "middleware", "api-server-count", ".*log.*", ".*metrics.*", ".*timeout.*", "otlp-.*", "stream-.*",
    "download-dir", ".*revision", "trust-.*", "(random-)?seed", "load-format", "safetensors-.*", "config(-format)?",
    "nnodes", "node-rank", "master-.*", "dist-init-addr", "headless", "distributed-executor-backend", "sleep-on-idle",
    # Prompts and replies.
    "tokenizer.*", ".*chat-template.*", ".*parser.*", ".*tool.*", "reasoning-.*", ".*generation-config", "sampling-.*",
    "structured-outputs-config.*", "grammar-backend", "enable-(prompt-tokens-details|force-include-usage|cache-report)",
    "runner", "convert", "task", "is-embedding", "pooler-config.*", "media-io-kwargs.*", "mm-.*", "skip-.*",
    # These add to the weights and the cache, or change only what is left beside them.
    ".*lora.*", ".*cuda-?graph.*", "enforce-eager", "compilation-config.*", "O[0-3]?", "optimization-level",
    "performance-mode", "enable-torch-compile", "(attention|moe|moe-runner|mamba|linear|fp[48]-gemm)-backend",
    "attention-config.*", ".*all-reduce.*", ".*flashinfer.*", ".*schedul.*", "max-num-seqs", "max-running-requests",
    "enable-chunked-prefill", "chunked-prefill-size", "max-prefill-tokens", "enable-sleep-mode", "swap-space",
)  # fmt: skip
