# The root disk has 20 GB free, so models live on /mnt/entropy.
hostctl_hf_home: /mnt/entropy/huggingface
hostctl_mounts: [/mnt/entropy]

hostctl_gpus:
  rtx3090: {vendor: nvidia, model: NVIDIA GeForce RTX 3090, arch: sm_86, memory: 24 GiB}

hostctl_runtimes_dankserver:
  # The notes say 0.19, which refuses cpu-offload-gb for a hybrid like Qwen3.6. Later releases need driver 580.
  vllm: {engine: vllm, pip: "vllm==0.35.0"}
  vllm-podman: {engine: vllm, image: "vllm/vllm-openai:v0.35.0", container_engine: podman}  # our choice

# Our choice: the notes name neither checkpoint.
hostctl_models_dankserver:
  qwen38: {path: /mnt/entropy/models/qwen3.8}
  qwen36-awq: {path: /mnt/entropy/models/qwen3.6-35b-a3b-awq, format: awq, shape: "{{ qwen36_shape }}"}

hostctl_services:
  qwen38-pp-worker:
    state: enabled
    page: Qwen3.8 PP Deployment
    runtime: vllm-pipeline
    model: qwen38
    gpus: [rtx3090]
    pipeline: {name: qwen38, rank: 1, interface: eth0}
    # It takes nearly the whole card: the notes saw 23.8 GiB held. The flags are our choice.
    args: {gpu-memory-utilization: 0.95, max-model-len: 32768, max-num-seqs: 16}

  frank-small:
    state: retired
    gpus: [rtx3090]
    reason: The RTX 3090 now runs the Qwen3.8 pipeline's worker.
    successor: qwen38-pp-worker

  # Research that never shipped. The notes' commands also pass --swap-space, which vLLM dropped in 0.18.
  vllm-qwen36:
    state: disabled
    page: Running Qwen3.6 35B A3B FP8 on Dankserver
    runtime: vllm
    model: qwen36-fp8
    gpus: [rtx3090]
    port: 8000
    args:
      language-model-only: true  # what makes it text-only; the notes leave it out
      cpu-offload-gb: 24  # 35 GiB of weights cannot fit on the card, so most stay in the host's 62 GB
      gpu-memory-utilization: 0.75
      kv-cache-dtype: fp8
      max-model-len: 131072
      max-num-batched-tokens: 2048
      max-num-seqs: 32
      reasoning-parser: qwen3
      dtype: auto

  vllm-qwen36-vision:
    state: disabled
    extends: vllm-qwen36
    args: {language-model-only: null, gpu-memory-utilization: 0.7, max-num-batched-tokens: 1024, max-num-seqs: 16}

  vllm-qwen36-yarn:
    state: disabled
    extends: vllm-qwen36
    env: {VLLM_ALLOW_LONG_MAX_MODEL_LEN: 1}
    args:
      max-model-len: 524288
      cpu-offload-gb: 28
      hf-overrides:
        text_config:
          rope_parameters:
            rope_type: yarn
            factor: 2.0  # twice the native length; the notes say 4
            original_max_position_embeddings: 262144
            rope_theta: 10000000
            partial_rotary_factor: 0.25
            mrope_interleaved: true
            mrope_section: [11, 11, 10]

  # The notes give its name and say that it runs on Podman. The rest is our choice.
  vllm-awq-qwen36:
    state: disabled
    runtime: vllm-podman
    model: qwen36-awq
    gpus: [rtx3090]
    port: 8000
    args:
      language-model-only: true
      cpu-offload-gb: 4
      gpu-memory-utilization: 0.92
      kv-cache-dtype: fp8
      max-model-len: 32768
      max-num-seqs: 32
      reasoning-parser: qwen3
