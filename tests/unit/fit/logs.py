"""What real engines logged, beside what hostctl predicts from the same model and flags.

logs.jsonl holds the facts of 40 public logs, each with its address. For each, a model file is written with the logged
shape and size, and read as any other; the settings become the engine's flags.
"""

import json
from dataclasses import dataclass
from pathlib import Path

from hostctl.agent.headers.model import describe_path
from hostctl.check.rules.evidence import found_on
from hostctl.engines import memory
from hostctl.inventory.model.fleet import MAIN_MODEL, Evidence, Gpu, Model, Runtime, Service
from tests.unit.fit.files import MIB, write_checkpoint, write_gguf

LOGS = [json.loads(line) for line in Path(__file__).with_name("logs.jsonl").read_text().splitlines()]
CACHE_LIMIT_PERCENT = {"llamacpp": 1, "ik_llamacpp": 1, "vllm": 3, "sglang": 3}
COMPUTE_LIMIT_MIB, TOTAL_LIMIT_PERCENT = 128, 3


@dataclass(frozen=True)
class Errors:
    """Predicted less logged. None where the log has no such figure."""

    cache_percent: float
    compute_mib: float | None = None
    total_percent: float | None = None


def need_of(engine, path, args, version=None, gpus=1):
    cards = tuple(Gpu(name=str(index), vendor="nvidia", memory=49152) for index in range(gpus))
    evidence = Evidence(headers={MAIN_MODEL: found_on("disk", describe_path(path))})
    runtime = Runtime(engine=engine, version=version)
    service = Service(state="enabled", runtime=runtime, model=Model(), gpus=cards, args=args, evidence=evidence)
    return memory.predict(service, cards).need


def errors_of(log, folder):
    return {"vllm": _vllm, "sglang": _sglang}.get(log["engine"], _llamacpp)(log, Path(folder, log["id"]))


def _percent(predicted, logged):
    return (predicted - logged) / logged * 100


def _llamacpp(log, path):
    settings, logged = log["settings"], log["logged"]
    embedding = logged.get("embedding_mib", 0) * MIB
    tensors = {"token_embd.weight": embedding, "blk.0.weight": logged["file_size_gib"] * 1024 * MIB - embedding}
    is_tied = log["shape"]["architecture"].startswith("gemma")
    write_gguf(path, gguf_keys(log["shape"]), tensors | ({} if is_tied else {"output.weight": 32}))
    args = {
        "ctx-size": settings["context"],
        "parallel": settings["parallel"],
        "kv-unified": settings["kv_unified"],
        "cache-type-k": settings["cache_type_k"],
        "cache-type-v": settings["cache_type_v"],
        "batch-size": settings["batch"],
        "ubatch-size": settings["ubatch"],
        "flash-attn": settings["flash_attn"],
    }
    if drafts := settings.get("rollback_states"):
        args |= {"spec-type": "draft-mtp", "spec-draft-n-max": drafts}
    gpus = logged.get("gpus", 1)
    need = need_of("llamacpp", path, args, log["version"], gpus)
    caches = [_percent(need.part("kv_cache"), logged["kv_cache_mib"])]
    if state := logged.get("recurrent_state_mib"):
        caches.append(_percent(need.part("state"), state))
    compute = need.part("compute") - logged["compute_mib"] if "compute_mib" in logged else None
    total = None
    if "fit_projection_mib" in logged and gpus == 1:
        context = settings.get("projected_context", settings["context"])
        whole = need_of("llamacpp", path, args | {"ctx-size": context}, log["version"])
        total = _percent(whole.total - whole.part("overhead"), logged["fit_projection_mib"])
    return Errors(max(caches, key=abs), compute, total)


def gguf_keys(shape):
    """As llama.cpp's converter writes them."""
    count, architecture = shape["layers"], shape["architecture"]
    keys = {
        "block_count": count + shape.get("mtp_layers", 0),
        "nextn_predict_layers": shape.get("mtp_layers"),
        "context_length": shape["trained_context"],
        "embedding_length": shape["hidden_size"],
        "vocab_size": shape["vocab"],
        "attention.head_count": shape["attention_heads"],
        "attention.head_count_kv": shape.get("header_kv_heads", shape["kv_heads"]),
        "attention.key_length": shape.get("header_head_dim_k", shape["head_dim_k"]),
        "attention.value_length": shape.get("header_head_dim_v", shape["head_dim_v"]),
        "attention.sliding_window": shape.get("sliding_window"),
        "attention.shared_kv_layers": shape.get("shared_kv_layers"),
        "attention.kv_lora_rank": shape.get("mla_kv_lora_rank"),
        "rope.dimension_count": shape.get("mla_rope_dim"),
        "full_attention_interval": shape.get("full_attention_interval"),
        "ssm.conv_kernel": shape.get("ssm_conv_kernel"),
        "ssm.inner_size": shape.get("ssm_inner_size"),
        "ssm.state_size": shape.get("ssm_state_size"),
        "ssm.group_count": shape.get("ssm_groups"),
    }
    if architecture == "gemma4":
        slides = [int((index + 1) % shape["sliding_window_pattern"] > 0) for index in range(count)]
        keys |= {
            "attention.sliding_window_pattern": slides,
            "attention.head_count_kv": [shape["sliding_kv_heads" if each else "kv_heads"] for each in slides],
            "attention.key_length_swa": shape["sliding_head_dim_k"],
            "attention.value_length_swa": shape["sliding_head_dim_v"],
        }
    if architecture.startswith("nemotron_h"):
        full, recurrent = shape["full_attention_layers"], shape["recurrent_layers"]
        keys["attention.head_count_kv"] = [shape["kv_heads"]] * full + [0] * (count - full)
        keys["feed_forward_length"] = [0] * (full + recurrent) + [1856] * (count - full - recurrent)
    named = {f"{architecture}.{name}": value for name, value in keys.items() if value is not None}
    return {"general.architecture": architecture, **named}


def config_of(shape, ssm_dtype=None):
    config = {
        "num_hidden_layers": shape["layers"],
        "num_attention_heads": shape.get("attention_heads"),
        "num_key_value_heads": shape["kv_heads"],
        "head_dim": shape["head_dim_k"],
        "hidden_size": shape.get("hidden_size"),
        "vocab_size": shape.get("vocab"),
        "max_position_embeddings": shape.get("trained_context"),
        "sliding_window": shape.get("sliding_window"),
        "sliding_window_pattern": shape.get("sliding_window_pattern"),
        "mtp_num_hidden_layers": shape.get("mtp_layers"),
        "mamba_ssm_dtype": "float32" if ssm_dtype == "f32" else None,
    }
    if "recurrent_layers" in shape:
        config |= {
            "full_attention_interval": shape["full_attention_interval"],
            "linear_conv_kernel_dim": shape["ssm_conv_kernel"],
            "linear_num_key_heads": shape["ssm_groups"],
            "linear_num_value_heads": shape["ssm_value_heads"],
            "linear_key_head_dim": shape["ssm_state_size"],
            "linear_value_head_dim": shape["ssm_inner_size"] // shape["ssm_value_heads"],
        }
    return {key: value for key, value in config.items() if value is not None}


def _vllm(log, folder):
    """vLLM logs its pool, and how many full-length requests that holds."""
    settings, logged, gpus = log["settings"], log["logged"], log["settings"]["tensor_parallel"]
    write_checkpoint(folder, config_of(log["shape"], settings.get("ssm_dtype")))
    args = {
        "max-model-len": settings["context"],
        "tensor-parallel-size": gpus,
        "kv-cache-dtype": "fp8" if settings["kv_cache_dtype"] == "fp8" else "auto",
        "enable-prefix-caching": settings["prefix_caching"],
        "max-num-batched-tokens": settings.get("max_num_batched_tokens", 8192),
    }
    if drafts := settings.get("speculative_tokens"):
        args["speculative-config"] = {"method": "mtp", "num_speculative_tokens": drafts}
    need = need_of("vllm", folder, args, log["version"], gpus)
    request = (need.part("kv_cache") + need.part("state")) / gpus
    return Errors(_percent(request, logged["kv_pool_gib"] * 1024 / logged["max_concurrency"]))


def _sglang(log, folder):
    """SGLang logs the size of so many tokens, and of its state slots and one spare."""
    settings, logged = log["settings"], log["logged"]
    write_checkpoint(folder, config_of(log["shape"]))
    args = {
        "context-length": logged["kv_tokens"],
        "kv-cache-dtype": settings["kv_cache_dtype"].replace("fp8", "fp8_e4m3"),
    }
    need = need_of("sglang", folder, args)
    pools = need.part("kv_cache") + need.part("state") * (settings.get("max_mamba_cache_size", 0) + 1)
    return Errors(_percent(pools, 1024 * sum(size for name, size in logged.items() if name.endswith("_gib"))))
