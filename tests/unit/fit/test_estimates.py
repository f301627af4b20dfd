"""Each engine's rule, from flags to a verdict."""

import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from hostctl.check.rules.conflicts import must_stop, need_mib
from hostctl.engines import memory
from hostctl.engines.launch import service_revision
from hostctl.engines.memory.estimate import longest_context
from tests.unit.fit.files import CONFIG, DENSE, MIB, layers, write_checkpoint, write_gguf
from tests.unit.fit.fleets import entry, fleet_of

Q8 = {"cache-type-k": "q8_0", "cache-type-v": "q8_0", "parallel": 3, "kv-unified": True}


def estimate(*words, **keys):
    service = fleet_of(s=entry(*words, **keys)).service("s")
    return memory.predict(service, service.gpus)


def weights(result):
    return [share.need.part("weights") for share in result.per_gpu]


@pytest.mark.parametrize(
    ("runtime", "model", "gpus", "args", "verdict"),
    [
        ("llama", "q4", "a", Q8 | {"ctx-size": 262144}, "fits"),
        ("llama", "q4", "a", Q8 | {"ctx-size": 524288}, "fits"),
        ("llama", "q6", "a", Q8 | {"ctx-size": 262144}, "no"),
        ("llama", "q6", "a b", Q8 | {"ctx-size": 262144}, "fits"),
        ("llama", "q4", "a", {"ctx-size": 524288, "flash-attn": "off"}, "no"),
        ("llama", "q4", "rtx", {}, "tight"),
        ("llama", "q4", "rtx", {"fit": "off"}, "no"),
        ("llama", "unseen", "rtx", {}, "unknown"),
        ("vllm", "fp8", "rtx", {"max-model-len": 1}, "no"),
        ("vllm", "fp8", "rtx", {"cpu-offload-gb": 20, "max-model-len": 8192}, "fits"),
        ("vllm", "fp8", "spark", {"cpu-offload-gb": 20, "gpu-memory-utilization": 0.25}, "no"),
        ("vllm", "nvfp4", "rtx", {"max-model-len": "32K", "kv-cache-dtype": "fp8"}, "tight"),
        ("vllm", "nvfp4", "spark", {"gpu-memory-utilization": 0.98}, "tight"),
        ("vllm", "dense", "rtx", {}, "no"),
        ("vllm", "dense", "rtx", {"max-model-len": "auto"}, "tight"),
        ("vllm", "dense", "rtx", {"max-model-len": 8192, "kv-cache-memory-bytes": "2G"}, "fits"),
        ("vllm", "dense", "rtx", {"max-model-len": 32768, "kv-cache-memory-bytes": "2G"}, "no"),
        ("vllm", "dense", "rtx", {"config": "/etc/vllm.yml"}, "unknown"),
        ("vllm", "dense", "spark", {}, "fits"),
        ("vllm", "dense", "spark", {"hf-overrides": {"max_position_embeddings": 9_000_000}}, "unknown"),
        ("vllm", "dense", "spark", {"num-gpu-blocks-override": 9}, "unknown"),
        ("sglang", "dense", "rtx", {"mem-fraction": 0.5, "torchao-config": "int4wo-128"}, "unknown"),
        ("sglang", "fp8", "spark", {"mem-fraction-static": 0.85}, "fits"),
        ("sglang", "dense", "rtx", {"mem-fraction": 0.8}, "tight"),
        ("sglang", "dense", "rtx", {"mem-fraction": 0.5}, "no"),
        ("sealed", "fp8", "spark", {}, "unknown"),
        ("sealed", "fp8", "rtx", {}, "no"),
        ("comfy", "dense", "rtx", {}, "unknown"),
    ],
)
def test_verdicts(runtime, model, gpus, args, verdict):
    assert estimate(runtime, model, gpus, args).verdict == verdict


@pytest.mark.parametrize(
    ("gpus", "args", "expected", "on_host"),
    [
        ("rtx", {}, [4200], 200),
        ("rtx", {"ngl": 3}, [2200], 2200),
        ("rtx", {"cpu-moe": True}, [600], 3800),
        ("rtx", {"n-cpu-moe": 1}, [3300], 1100),
        ("rtx", {"ot": r"blk\.[01]\.ffn=CUDA0,exps=CPU"}, [2400], 2000),
        ("a b", {}, [3000, 1200], 200),
        ("a b", {"tensor-split": [1, 4]}, [1000, 3200], 200),
        ("a b", {"split-mode": "none", "main-gpu": 1}, [0, 4200], 200),
        ("spark", {"cpu-moe": True}, [4400], 0),
    ],
)
def test_llamacpp_places_each_tensor(tmp_path, gpus, args, expected, on_host):
    result = estimate("llama", write_gguf(tmp_path / "m.gguf"), gpus, {"c": 256} | args)
    assert weights(result) == expected
    assert result.host_mib == pytest.approx(on_host, abs=1)


def test_a_tied_embedding_is_on_the_gpu_too_and_counts_once_in_unified_memory(tmp_path):
    model = write_gguf(tmp_path / "m.gguf", tensors=layers(output=0))
    assert weights(estimate("llama", model)) == weights(estimate("llama", model, "spark")) == [4200]


def test_the_cache_follows_the_final_flags_however_they_are_spelt(tmp_path):
    model = write_gguf(tmp_path / "m.gguf")

    def cache(args, **keys):
        return estimate("llama", model, "rtx", args, **keys).need.part("kv_cache")

    assert cache({"ctx-size": 4096}) == 16
    assert cache(["-c", "99", "--ctx_size", "4096"]) == cache({}, env={"LLAMA_ARG_CTX_SIZE": 4096}) == 16
    assert cache({"c": 4096, "np": 4}, env={"LLAMA_ARG_CTX_SIZE": 99}) == 16
    assert cache({"c": 4096, "ctk": "q8_0", "ctv": "q4_0"}) == 6.5
    assert cache({"c": 4096, "no-kv-offload": True}) == 0
    assert cache({"c": 0}) == 256
    assert cache({"c": "4k"}) is cache({"ctk": "turbo3"}) is None


def test_a_projector_and_a_draft_are_added_or_make_the_sum_unknown(tmp_path):
    model, draft = write_gguf(tmp_path / "m.gguf"), write_gguf(tmp_path / "d.gguf", DENSE, layers(experts=0))
    projector = write_gguf(tmp_path / "p.gguf", {"general.architecture": "clip"}, {"v.w": 800 * MIB})
    need = estimate("llama", model, "rtx", {"c": 4096, "mmproj": str(projector), "md": str(draft)}).need
    assert (need.part("weights"), need.part("kv_cache")) == (4200 + 800 + 600, 32)
    unread = estimate("llama", model, "rtx", {"mmproj": "/no/such.gguf"})
    assert (unread.need.total, unread.verdict) == (None, "unknown")
    assert "/no/such.gguf" in unread.gaps[0]


def test_vllm_loads_only_the_parts_that_it_uses(tmp_path):
    parts = {"model.w": 9000 * MIB, "model.visual.w": 900 * MIB, "mtp.w": 90 * MIB}
    model = write_checkpoint(tmp_path, {"text_config": CONFIG}, [parts])
    assert weights(estimate("vllm", model)) == [9900]
    assert weights(estimate("vllm", model, "rtx", {"language-model-only": True})) == [9000]
    assert weights(estimate("vllm", model, "rtx", ["--speculative-config.method", "mtp"])) == [9990]
    assert weights(estimate("vllm", model, "a b")) == [4950, 4950]
    assert weights(estimate("vllm", model, "a b", {"dp": 2})) == [9900, 9900]
    staged = estimate("vllm", model, "a b", {"pp": 2}, env={"VLLM_PP_LAYER_PARTITION": "8,24"})
    assert weights(staged) == [2475, 7425]
    assert weights(estimate("vllm", model, "rtx", {"quantization": "fp8"})) == [None]


def test_a_latent_cache_is_one_row_on_each_gpu(tmp_path):
    model = write_checkpoint(tmp_path, CONFIG | {"kv_lora_rank": 512, "qk_rope_head_dim": 64})
    shares = estimate("vllm", model, "a b", {"max-model-len": 1024}).per_gpu
    assert [share.need.part("kv_cache") for share in shares] == [32 * 1024 * 576 * 2 / MIB] * 2


def test_an_encoder_keeps_no_cache(tmp_path):
    need = estimate("llama", write_gguf(tmp_path / "m.gguf", DENSE | {"llama.attention.causal": 0})).need
    assert (need.part("kv_cache"), need.part("compute")) == (0, None)


def test_a_missing_key_makes_the_cache_unknown_and_is_named(tmp_path):
    config = {key: value for key, value in CONFIG.items() if key != "num_key_value_heads"}
    result = estimate("vllm", write_checkpoint(tmp_path, config))
    assert (result.need.part("weights"), result.need.part("kv_cache"), result.verdict) == (15000, None, "unknown")
    assert "num_key_value_heads is missing" in result.gaps[0]


@pytest.mark.parametrize(
    ("runtime", "model", "flag", "args"),
    [("b9222", "q4", "ctx-size", {"ngl": 99}), ("vllm", "dense", "max-model-len", {})],
)
def test_the_longest_context_fits_and_a_much_longer_one_does_not(runtime, model, flag, args):
    service = fleet_of(s=entry(runtime, model, "rtx", args)).service("s")
    at = lambda context: memory.predict(service, service.gpus, context=context)  # noqa: E731
    longest = longest_context(at(None), at)
    contexts = (longest, longest * 5 // 4)
    assert [estimate(runtime, model, "rtx", args | {flag: context}).verdict for context in contexts] == ["tight", "no"]


FLAGS = st.sampled_from(
    [
        "-c",
        "-np",
        "-ngl",
        "-ub",
        "-ts",
        "-ot",
        "-ncmoe",
        "-sm",
        "-mg",
        "-ctk",
        "-fa",
        "--spec-type",
        "-tp",
        "-pp",
        "--pp-size",
        "--nnodes",
        "--node-rank",
        "--block-size",
        "--max-model-len",
        "--gpu-memory-utilization",
        "--cpu-offload-gb",
        "--speculative-config",
        "--context-length",
        "--dtype",
    ]
)
VALUES = st.sampled_from(["0", "1", "-1", "3", "0.5", "0,0", "9" * 15, "", "auto", "none", "(", "{}", "nan", "1K", "²"])


@given(st.lists(st.tuples(FLAGS, VALUES), max_size=6), st.sampled_from(["rtx", "a b", ""]))
def test_any_flags_give_figures_or_a_reason(pairs, gpus):
    for runtime in ("llama", "vllm", "sglang"):
        result = estimate(runtime, "q4", gpus, [word for pair in pairs for word in pair])
        assert all(mib >= 0 for share in result.per_gpu for mib in share.need.mib.values())
        assert (result.need.total is None) == bool(result.gaps)


def record_start(wiki, fleet, name, mib):
    event = {"id": str(mib), "time": "2026-08-16T09:00:00Z", "host": "h", "service": name, "action": "deploy"}
    event |= {"outcome": "done", "revision": service_revision(fleet, fleet.service(name)), "memory_mib": {"rtx": mib}}
    (wiki / "history").mkdir(exist_ok=True)
    with (wiki / "history/h.jsonl").open("a") as file:
        file.write(json.dumps(event) + '\n{"cut off": "memory_mib", "s\n')


def test_the_need_is_memory_then_the_last_measurement_then_the_prediction(tmp_path):
    def need(runtime="vllm", share=0.5, **keys):
        service = fleet_of(tmp_path, s=entry(runtime, "dense", "rtx", {"gpu-memory-utilization": share}, **keys))
        return need_mib(service.service("s"), service.hosts["h"].gpus["rtx"]), service

    predicted, fleet = need()
    assert predicted == 12288
    record_start(tmp_path, fleet, "s", 11000)
    record_start(tmp_path, fleet, "s", 13000)
    assert need()[0] == 13000
    assert need(memory="2 GiB")[0] == 2048
    assert need(share=0.25)[0] == 6144
    record_start(tmp_path, need("comfy")[1], "s", 300)
    assert need("comfy")[0] is None


def test_services_share_a_gpu_by_their_predictions():
    def stopped_for(share):
        old = entry("llama", "q4", "a", {"c": 4096}, port=1)
        fleet = fleet_of(old=old, new=entry("vllm", "dense", "a", {"gpu-memory-utilization": share}, state="disabled"))
        return [service.name for service in must_stop(fleet.hosts["h"], [fleet.service("new")])]

    assert (stopped_for(0.3), stopped_for(0.5)) == ([], ["old"])
