"""GGUF files with random weights. They talk nonsense, with the memory and the speed of a real model of their shape.

The memory rule was fitted to none of these shapes but `mixtral`, which serves only as a model to switch to.
"""

import math
from dataclasses import dataclass

import gguf
import numpy as np

Q8_0 = gguf.GGMLQuantizationType.Q8_0
BLOCK_VALUES, BLOCK_BYTES = gguf.GGML_QUANT_SIZES[Q8_0]
SPECIAL_TOKENS = ["<unk>", "<s>", "</s>"]
BYTE_TOKENS = [f"<0x{byte:02X}>" for byte in range(256)]
# No card holds this much, so the context that `fit` recommends is the card's limit and not the model's.
TRAINED_CONTEXT = 1 << 22


@dataclass(frozen=True)
class Dimensions:
    architecture: str
    layers: int
    hidden: int
    feed_forward: int
    heads: int
    kv_heads: int
    head: int
    vocabulary: int
    experts: int = 0
    experts_used: int = 0
    is_tied: bool = False


MODELS = {
    # Mistral Nemo and Mixtral, each with fewer layers; Qwen3 4B; and Gemma 3 4B, which has sliding windows.
    "nemo": Dimensions("llama", 24, 5120, 14336, 32, 8, 128, 131072),
    "mixtral": Dimensions("llama", 5, 4096, 14336, 32, 8, 128, 32000, experts=8, experts_used=2),
    # Its experts are those of gpt-oss-20b.
    "sparse": Dimensions("llama", 7, 2880, 2880, 64, 8, 64, 201088, experts=32, experts_used=4),
    "qwen": Dimensions("qwen3", 36, 2560, 9728, 32, 8, 128, 151936, is_tied=True),
    "gemma": Dimensions("gemma3", 34, 2560, 10240, 8, 4, 256, 262144, is_tied=True),
}


def write_model(path, model):
    writer = gguf.GGUFWriter(path, model.architecture)
    _add_keys(writer, model)
    _add_vocabulary(writer, model.vocabulary)
    shapes = _tensor_shapes(model)
    random = np.random.default_rng(0)
    some_blocks = gguf.quantize(random.normal(0, 0.02, (10_007, BLOCK_VALUES)).astype(np.float32), Q8_0)
    blocks = np.resize(some_blocks, (max(map(math.prod, shapes.values())) // BLOCK_VALUES, BLOCK_BYTES))
    for name, shape in shapes.items():
        if len(shape) == 1:
            writer.add_tensor(f"{name}.weight", np.ones(shape, np.float32))
        elif name.endswith("ffn_gate_inp"):
            writer.add_tensor(f"{name}.weight", random.normal(0, 0.02, shape).astype(np.float32))
        else:
            rows = blocks[: math.prod(shape) // BLOCK_VALUES].reshape(*shape[:-1], -1)
            if name in ("token_embd", "output"):
                # These tokens are then never sampled, so no reply ends early or holds half a character.
                rows = rows.copy()
                rows[: len(SPECIAL_TOKENS + BYTE_TOKENS)] = 0
            writer.add_tensor(f"{name}.weight", rows, raw_dtype=Q8_0)
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()


def _add_keys(writer, model):
    writer.add_block_count(model.layers)
    writer.add_context_length(TRAINED_CONTEXT)
    writer.add_embedding_length(model.hidden)
    writer.add_feed_forward_length(model.feed_forward)
    writer.add_head_count(model.heads)
    writer.add_head_count_kv(model.kv_heads)
    writer.add_key_length(model.head)
    writer.add_value_length(model.head)
    writer.add_layer_norm_rms_eps(1e-5)
    if model.experts:
        writer.add_expert_count(model.experts)
        writer.add_expert_used_count(model.experts_used)
    if model.architecture == "gemma3":
        writer.add_sliding_window(1024)


def _add_vocabulary(writer, size):
    """No text is made of its words, so a prompt takes a token for each byte."""
    words = [f"▁word{number}" for number in range(size - len(SPECIAL_TOKENS + BYTE_TOKENS))]
    kinds = [gguf.TokenType.UNKNOWN, gguf.TokenType.CONTROL, gguf.TokenType.CONTROL]
    kinds += [gguf.TokenType.BYTE] * len(BYTE_TOKENS) + [gguf.TokenType.NORMAL] * len(words)
    writer.add_tokenizer_model("llama")
    writer.add_token_list(SPECIAL_TOKENS + BYTE_TOKENS + words)
    writer.add_token_scores([0.0] * size)
    writer.add_token_types(kinds)


def _tensor_shapes(model):
    hidden = model.hidden
    layer = {
        "attn_norm": (hidden,),
        "attn_q": (model.heads * model.head, hidden),
        "attn_k": (model.kv_heads * model.head, hidden),
        "attn_v": (model.kv_heads * model.head, hidden),
        "attn_output": (hidden, model.heads * model.head),
        "ffn_norm": (hidden,),
    }
    widening = (model.feed_forward, hidden)
    for name, shape in {"ffn_gate": widening, "ffn_up": widening, "ffn_down": widening[::-1]}.items():
        if model.experts:
            layer[f"{name}_exps"] = (model.experts, *shape)
        else:
            layer[name] = shape
    if model.experts:
        layer["ffn_gate_inp"] = (model.experts, hidden)
    if model.architecture != "llama":
        layer |= {"attn_q_norm": (model.head,), "attn_k_norm": (model.head,)}
    if model.architecture == "gemma3":
        layer |= {"post_attention_norm": (hidden,), "post_ffw_norm": (hidden,)}

    shapes = {"token_embd": (model.vocabulary, hidden), "output_norm": (hidden,)}
    if not model.is_tied:
        shapes["output"] = (model.vocabulary, hidden)
    for index in range(model.layers):
        shapes |= {f"blk.{index}.{name}": shape for name, shape in layer.items()}
    return shapes
