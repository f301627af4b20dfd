# What several hosts share. The services follow their owners' notes; "our choice" marks where those are silent.
#
# Each api_key is vault_llm_key, which only a deploy needs. Define it here with what this prints:
#   ansible-vault encrypt_string --stdin-name vault_llm_key
hostctl_version: 1

# Our choice: each host runs a gateway, and any of them serves the whole fleet. `hostctl endpoints` lists the names.
hostctl_gateway:
  listen: 0.0.0.0
  api_keys: {home: "{{ vault_llm_key }}"}

hostctl_runtimes:
  # Our choice: the notes do not name the pipeline's engine. Every rank must run the same release.
  vllm-pipeline: {engine: vllm, pip: "vllm==0.35.0"}

# With size and shape, `hostctl check` and `hostctl fit` work before anything is downloaded.
qwen36_shape:
  model_type: qwen3_5_moe_text
  num_hidden_layers: 40
  full_attention_interval: 4
  hidden_size: 2048
  vocab_size: 248320
  num_attention_heads: 16
  num_key_value_heads: 2
  head_dim: 256
  linear_num_key_heads: 16
  linear_num_value_heads: 32
  linear_key_head_dim: 128
  linear_value_head_dim: 128
  linear_conv_kernel_dim: 4
  num_experts: 256
  num_experts_per_tok: 8
  moe_intermediate_size: 512
  max_position_embeddings: 262144
  mamba_ssm_dtype: float32

hostctl_models:
  qwen36-fp8:
    hf: Qwen/Qwen3.6-35B-A3B-FP8
    format: fp8
    size: 37.5 GB  # FP8 is a byte a parameter; the 18 GB in dankserver's notes counts half of one
    shape: "{{ qwen36_shape }}"
