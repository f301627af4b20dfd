"""The header readers, on sound, cut, foreign and absurd files."""

import io
import json
import os
import struct
from contextlib import suppress

import gguf as reference
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from safetensors.numpy import save_file

from hostctl.agent.headers import DamagedModel, gguf, safetensors
from hostctl.agent.headers.model import describe_path
from hostctl.agent.headers.reports import read_header
from hostctl.agent.messages.headers import ModelHeader, is_damaged
from hostctl.engines.memory.model_info import build_model_info
from tests.unit.fit.files import CONFIG, DENSE, MIB, gguf_header, safetensors_header, write_checkpoint, write_gguf


def whole(header, size):
    return header + bytes(size - len(header))


GGUF = whole(*gguf_header(DENSE | {"tokenizer.ggml.tokens": ["a", "bc"], "llama.x": [1, 2]}, {"a": 64, "b": 32}))
SAFETENSORS = whole(*safetensors_header({"a": 8, "visual.b": 4}))
SAMPLES = [(gguf.read_header, GGUF), (safetensors.read_parts, SAFETENSORS)]
ODD_NUMBERS = st.sampled_from([0, 1, 9, 255, 2**31, 2**32 - 1, 2**40, 2**63, 2**64 - 1])
JSON = st.recursive(
    st.none() | st.booleans() | st.integers(-1, 70) | ODD_NUMBERS | st.floats() | st.sampled_from(["", "M", "float32"]),
    lambda inner: st.lists(inner, max_size=4) | st.dictionaries(st.sampled_from(list(CONFIG)), inner, max_size=2),
    max_leaves=4,
)


def test_it_reads_what_the_formats_own_libraries_write(tmp_path):
    writer = reference.GGUFWriter(tmp_path / "m.gguf", "llama")
    writer.add_block_count(2)
    writer.add_token_list(["a", "b", "c"])
    writer.add_tensor("blk.0.q", np.zeros((4, 34), np.uint8), raw_dtype=reference.GGMLQuantizationType.Q8_0)
    writer.add_tensor("output.weight", np.zeros((3, 5), np.float16))
    for step in (writer.write_header_to_file, writer.write_kv_data_to_file, writer.write_tensors_to_file, writer.close):
        step()
    described = describe_path(tmp_path / "m.gguf")
    assert described.tensors == {"blk.0.q": 136, "output.weight": 30}
    assert (described.keys["llama.block_count"], described.keys["llama.vocab_size"]) == (2, 3)

    write_checkpoint(tmp_path, shards=())
    tensors = {name: np.zeros(4, np.float16) for name in ("model.w", "model.visual.w", "mtp.w", "lm_head.w")}
    save_file(tensors, tmp_path / "model.safetensors", metadata={"note": "{a}"})
    assert describe_path(tmp_path).tensors == {"text": 16, "vision": 8, "mtp": 8}


def test_the_sizes_of_tensor_types_are_those_of_the_reference():
    known = {kind.value: size for kind, size in reference.GGML_QUANT_SIZES.items() if kind.name != "Q8_1"}
    assert all(gguf.BLOCKS[kind] == size for kind, size in known.items() if kind in gguf.BLOCKS)


def test_a_split_gguf_is_read_whole_from_any_part(tmp_path):
    first = write_gguf(tmp_path / "m-00001-of-00002.gguf", DENSE | {"split.count": 2}, {"a": MIB})
    second = write_gguf(tmp_path / "m-00002-of-00002.gguf", {"split.count": 2}, {"b": 2 * MIB})
    assert describe_path(first).tensors == describe_path(second).tensors == {"a": MIB, "b": 2 * MIB}
    second.unlink()
    assert "m-00002-of-00002.gguf: this part of the model is missing" in read_header(str(first)).message
    assert "one of 2 parts" in read_header(str(first.rename(tmp_path / "m.gguf"))).message


def test_a_forks_tensors_are_sized_by_their_places_and_seen_to_be_cut(tmp_path):
    path = write_gguf(tmp_path / "m.gguf", tensors={"a": 4 * MIB, "b": 8 * MIB}, kind=100)
    described = describe_path(path)
    assert (described.tensors, described.foreign_types) == ({"a": 4 * MIB, "b": 8 * MIB}, (100,))
    os.truncate(path, 11 * MIB)
    assert "cut short" in read_header(str(path)).message


def test_a_vocabulary_is_passed_over_whatever_its_words_and_across_chunks(tmp_path):
    words = ["\0\n" * (number % 40) for number in range(30_000)]
    for index in range(0, len(words), 999):
        words[index] += "x" * 2000
    described = describe_path(write_gguf(tmp_path / "m.gguf", {"tokenizer.ggml.tokens": words} | DENSE))
    assert described.keys == DENSE


def test_the_weights_are_not_read(tmp_path):
    class Counting(io.FileIO):
        taken = 0

        def read(self, count):
            self.taken += count
            return super().read(count)

    with Counting(write_gguf(tmp_path / "m.gguf")) as source:
        gguf.read_header(source)
    assert source.taken <= MIB


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (b"", "it is empty"),
        (b"<!DOCTYPE html>", "a web page"),
        (b"\xef\xbb\xbf\r\n <html>", "a web page"),
        (b"version https://git-lfs.example/spec/v1", "Git LFS pointer"),
        (b"PK\3\4", "not a GGUF file"),
        (b"GGUF\0\0\0\3" + bytes(16), "version 50331648"),
        (b"GGUF" + struct.pack("<IQQ", 3, 2**60, 1), "which no model has"),
        (b"GGUF" + struct.pack("<IQQQ", 3, 0, 1, 2**62), "over 256 MiB"),
        (b"GGUF" + struct.pack("<IQQQcIIQ", 3, 0, 1, 1, b"k", 9, 8, 2**50), "strings, which no model has"),
        (gguf_header(DENSE, {"a": 2**62})[0], "absurd size"),
        (GGUF[:-1], "cut short"),
    ],
)
def test_a_bad_gguf_is_named_with_its_fault(tmp_path, content, message):
    path = tmp_path / "m.gguf"
    path.write_bytes(content)
    header = read_header(str(path))
    assert is_damaged(header)
    assert header.message.startswith(f"{path}: ")
    assert message in header.message


def test_a_pipe_is_not_waited_for(tmp_path):
    os.mkfifo(tmp_path / "m.gguf")
    assert "not a regular file" in read_header(str(tmp_path / "m.gguf")).message


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("config.json", b"<html>", "not JSON"),
        ("config.json", b"[]", "not a JSON object"),
        ("config.json", b"[" * 100_000, "nested too deeply"),
        ("config.json", b" " * (5 * MIB), "over the limit"),
        ("model-00002-of-00002.safetensors", None, "this part of the model is missing"),
        ("model-00002-of-00002.safetensors", SAFETENSORS[:-1], "cut short"),
        ("model-00002-of-00002.safetensors", b"<!DOCTYPE html>", "a web page"),
        ("model-00002-of-00002.safetensors", struct.pack("<Q", 2**60) + b"{", "the limit is"),
        ("model.safetensors.index.json", b'{"weight_map": {"a": "other.safetensors"}}', "other.safetensors: this part"),
    ],
    ids=lambda value: str(value)[:24],
)
def test_a_bad_checkpoint_is_named_with_its_fault(tmp_path, name, content, message):
    write_checkpoint(tmp_path, shards=({"a": 8}, {"b": 8}))
    if content is None:
        (tmp_path / name).unlink()
    else:
        (tmp_path / name).write_bytes(content)
    assert message in read_header(str(tmp_path)).message


def test_a_config_saved_on_windows_is_the_same(tmp_path):
    plain = describe_path(write_checkpoint(tmp_path))
    (tmp_path / "config.json").write_text(json.dumps(CONFIG, indent=2), encoding="utf-8-sig", newline="\r\n")
    assert describe_path(tmp_path) == plain


@pytest.mark.parametrize(("reader", "sample"), SAMPLES, ids=["gguf", "safetensors"])
def test_a_file_cut_at_any_byte_is_damaged(reader, sample):
    assert reader(io.BytesIO(sample))
    for length in range(len(sample)):
        with pytest.raises(DamagedModel):
            reader(io.BytesIO(sample[:length]))


@settings(max_examples=300)
@given(
    st.sampled_from(SAMPLES),
    st.lists(
        st.tuples(st.integers(0, 450), st.binary(max_size=4) | ODD_NUMBERS.map(struct.Struct("<Q").pack)), max_size=3
    ),
)
def test_a_mangled_header_is_refused_or_claims_no_more_than_the_file(case, edits):
    reader, sample = case
    content = bytearray(sample)
    for at, replacement in edits:
        content[at % len(content) : at % len(content) + len(replacement)] = replacement
    with suppress(DamagedModel):
        read = reader(io.BytesIO(content))
        assert 0 <= sum(getattr(read, "tensor_bytes", read).values()) <= len(content)


CONFIG_KEYS = (
    *(*CONFIG, "head_dim", "layer_types", "sliding_window", "sliding_window_pattern", "kv_lora_rank", "text_config"),
    *("full_attention_interval", "hybrid_override_pattern", "quantization_config", "num_kv_shared_layers"),
)
GGUF_KEYS = (
    *DENSE,
    *(f"llama.attention.{name}" for name in ("sliding_window", "sliding_window_pattern", "kv_lora_rank", "key_length")),
    *("llama.ssm.state_size", "llama.nextn_predict_layers", "llama.full_attention_interval"),
)


@settings(max_examples=120)
@given(st.dictionaries(st.sampled_from(CONFIG_KEYS + GGUF_KEYS), JSON, max_size=3))
def test_odd_keys_give_a_shape_or_a_reason(changes):
    for kind, keys in (("safetensors", CONFIG), ("gguf", DENSE)):
        info = build_model_info(ModelHeader(kind=kind, keys=keys | changes, tensors={"text": 1}))
        assert (info.shape is None) == bool(info.gaps)
