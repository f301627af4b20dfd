hostctl_gpus:
  gb10: {vendor: nvidia, model: NVIDIA GB10, arch: sm_121, memory: 121 GiB, unified: true}

hostctl_runtimes_spark:
  # The GB10 needs CUDA 13. This is the base of the owner's image, whose own entrypoint ignores arguments.
  sglang:
    engine: sglang
    image: "lmsysorg/sglang:v0.5.14-cu130"
    container_engine: docker
    env: {TRITON_PTXAS_PATH: /usr/local/cuda/bin/ptxas}
  vllm-nightly: {engine: vllm, image: "vllm/vllm-openai:cu130-nightly", container_engine: docker}

hostctl_models_spark:
  qwen38: {path: /srv/models/qwen3.8}  # our choice: the notes do not name the checkpoint
  qwen36-nvfp4:
    hf: sakamakismile/Qwen3.6-35B-A3B-NVFP4  # the card's owner; its commands say Lna-Lab
    format: nvfp4
    size: 21.9 GB
    shape: "{{ qwen36_shape }}"

# The GPU's memory is the host's too, so each service states its share.
hostctl_services:
  # Our choice: the notes name only the worker, on dankserver.
  qwen38-pp-head:
    state: enabled
    page: Qwen3.8 PP Deployment
    runtime: vllm-pipeline
    model: qwen38
    gpus: [gb10]
    port: 8000
    listen: 0.0.0.0
    api_key: "{{ vault_llm_key }}"
    pipeline: {name: qwen38, rank: 0, interface: eth0}
    args: {gpu-memory-utilization: 0.4, max-model-len: 32768, max-num-seqs: 16, reasoning-parser: qwen3}

  # Our choice: either of these fits beside the pipeline's head, and not both, so they take turns as requests name them.
  qwen36-chat:
    state: enabled
    start: on-demand
    aliases: [chat]
    runtime: vllm-pipeline
    model: qwen36-nvfp4
    gpus: [gb10]
    args: {gpu-memory-utilization: 0.3, max-model-len: 32768, reasoning-parser: qwen3}

  qwen36-coder:
    state: enabled
    extends: qwen36-chat
    idle_timeout: 1 h
    aliases: [coder]
    model: qwen36-fp8
    args: {gpu-memory-utilization: 0.4, enable-auto-tool-choice: true, tool-call-parser: qwen3_coder}

  # The owner's defaults leave no room for a second model: `hostctl switch sglang-qwen36` stops all the above.
  # Containers on llm-net reach it at sglang-qwen36:30000, and the host on loopback.
  sglang-qwen36:
    state: disabled
    runtime: sglang
    model: qwen36-fp8
    gpus: [gb10]
    port: 30000
    container: {network: llm-net, ipc: host, shm_size: 32 GiB}
    args:
      quantization: fp8
      context-length: 262144
      mem-fraction-static: 0.85
      max-running-requests: 4
      kv-cache-dtype: auto
      attention-backend: triton
      reasoning-parser: qwen3
      tool-call-parser: qwen3_coder

  sglang-qwen36-mtp:
    state: disabled
    extends: sglang-qwen36
    args:
      speculative-algorithm: EAGLE
      speculative-num-steps: 3
      speculative-eagle-topk: 1
      speculative-num-draft-tokens: 4
      mamba-radix-cache-strategy: extra_buffer

  # The card's Docker command repeats `vllm serve`, which is already the image's entrypoint.
  vllm-nvfp4-qwen36:
    state: disabled
    runtime: vllm-nightly
    model: qwen36-nvfp4
    gpus: [gb10]
    port: 8016
    container: {shm_size: 16 GiB}
    args:
      gpu-memory-utilization: 0.35  # our choice: it fits beside the pipeline's head
      max-model-len: 32768
      kv-cache-dtype: fp8
      reasoning-parser: qwen3
      enable-auto-tool-choice: true
      tool-call-parser: qwen3_coder
