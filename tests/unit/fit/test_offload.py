"""What llama.cpp leaves on the CPU, and when a prediction is sure enough to block a deploy or fail a start."""

import pytest

from hostctl.check.rules.conflicts import need_mib
from hostctl.check.rules.run import check_fleet
from hostctl.engines import engine_named, memory
from hostctl.engines.memory.estimate import longest_context
from tests.unit.fit.files import CONFIG, DENSE, MIB, layers, write_checkpoint, write_gguf
from tests.unit.fit.fleets import entry, fleet_of
from tests.unit.fit.test_estimates import estimate, record_start, weights


@pytest.fixture
def small(tmp_path):
    return write_gguf(tmp_path / "small.gguf")


@pytest.fixture
def large(tmp_path):
    """It has 40,600 MiB of weights for a GPU."""
    return write_gguf(tmp_path / "large.gguf", tensors=layers(experts=10_000))


def misfit(*words, **keys):
    [finding] = [each for each in check_fleet(fleet_of(s=entry(*words, **keys))) if each.code == "does-not-fit"]
    return finding


@pytest.mark.parametrize("args", [{}, {"fit": "on"}, {"ngl": "auto"}, {"ngl": -1}, {"temp": 0.6, "jinja": True}])
def test_what_llamacpp_is_left_to_place_is_a_warning_with_its_share(large, args):
    finding = misfit("b9222", large, "rtx", {"c": 4096} | args, memory="20 GiB")
    assert finding.severity == "warning"
    assert "about 44% of it on the CPU" in finding.message
    assert not estimate("b9222", large, "rtx", {"c": 4096} | args).footprint.is_required


@pytest.mark.parametrize(
    ("gpus", "args"),
    [("rtx", {"ngl": 99}), ("rtx", {"fit": "off"}), ("rtx", {"n-cpu-moe": 1}), ("a b", {"tensor-split": [9, 1]})],
)
def test_flags_that_switch_its_placement_off_make_that_an_error(large, gpus, args):
    assert misfit("b9222", large, gpus, {"c": 4096, "top-k": 20} | args).severity == "error"


@pytest.mark.parametrize(
    ("keys", "named"),
    [
        ({"args": {"ngl": 99, "-mla": 3}}, "-mla"),
        ({"args": {"ngl": 99, "override-kv": "llama.block_count=int:1"}}, "--override-kv"),
        ({"args": {"ngl": 99}, "env": {"GGML_CUDA_ENABLE_UNIFIED_MEMORY": 1}}, "GGML_CUDA_ENABLE_UNIFIED_MEMORY"),
    ],
)
def test_a_flag_that_is_not_understood_is_named_and_blocks_nothing(large, keys, named):
    finding = misfit("b9222", large, "rtx", **keys)
    assert (finding.severity, named in finding.message) == ("warning", True)
    assert not estimate("b9222", large, "rtx", **keys).footprint.is_required


def test_so_is_a_tensor_or_an_architecture(tmp_path):
    odd = write_gguf(tmp_path / "odd.gguf", tensors=layers() | {"engram_table.weight": 30_000 * MIB})
    keys = {key.replace("llama", "novel"): value for key, value in DENSE.items()} | {"general.architecture": "novel"}
    novel = write_gguf(tmp_path / "novel.gguf", keys)
    for model, context, named, certain_mib in ((odd, 4096, "engram_table", 4216), (novel, 1 << 23, "novel", 4200)):
        finding = misfit("b9222", model, "rtx", {"ngl": 99, "c": context})
        assert (finding.severity, named in finding.message) == ("warning", True)
        assert estimate("b9222", model, "rtx", {"ngl": 99, "c": context}).footprint.model_mib == certain_mib


@pytest.mark.parametrize(("runtime", "flag"), [("vllm", "offload-group-size"), ("sglang", "kt-num-gpu-experts")])
def test_so_is_a_flag_of_the_other_engines(runtime, flag):
    assert misfit(runtime, "fp8", "rtx", {"tool-call-parser": "hermes", "trust-remote-code": True}).severity == "error"
    finding = misfit(runtime, "fp8", "rtx", {flag: 4})
    assert (finding.severity, flag in finding.message) == ("warning", True)


def test_vllm_divides_a_request_among_its_context_parallel_gpus(tmp_path):
    model = write_checkpoint(tmp_path, CONFIG | {"num_key_value_heads": 1})
    args = {"tp": 2, "max-model-len": 8192}
    assert estimate("vllm", model, "a b", args).need.part("kv_cache") == 256
    assert estimate("vllm", model, "a b", args | {"dcp": 2}).need.part("kv_cache") == 128


def test_input_tensors_stay_on_the_host_and_an_unused_draft_head_is_not_loaded(tmp_path):
    tensors = layers() | {"per_layer_token_embd.weight": 2000 * MIB, "position_embd.weight": 50 * MIB}
    model = write_gguf(tmp_path / "m.gguf", DENSE | {"llama.nextn_predict_layers": 1}, tensors)
    assert weights(estimate("llama", model)) == [3200]
    assert weights(estimate("llama", model, "rtx", {"spec-type": "draft-mtp"})) == [4200]
    assert weights(estimate("llama", model, "rtx", {"ot": "per_layer_token_embd=CUDA0"})) == [5200]


@pytest.mark.parametrize(
    ("args", "model_mib", "is_required", "margin_mib"),
    [
        ({"c": 8192}, 4232, True, 1024),
        ({}, 4216, True, 1024),
        ({"c": 8192, "ngl": 3}, 2216, True, 0),
        ({"c": 8192, "ngl": 0}, 0, True, 0),
        ({"c": 8192, "cpu-moe": True, "no-kv-offload": True}, 600, True, 0),
        ({"c": 8192, "fit-target": 4096}, 4232, False, 0),
    ],
)
def test_a_start_must_hold_what_its_own_flags_put_on_the_gpu(small, args, model_mib, is_required, margin_mib):
    footprint = estimate("llama", small, "rtx", args).footprint
    assert (footprint.model_mib, footprint.is_required, footprint.margin_mib) == (model_mib, is_required, margin_mib)


def test_a_size_from_the_inventory_fails_no_start():
    assert not estimate("llama", "q4", "a", {"c": 4096}).footprint.is_required


def test_the_longest_context_leaves_llamacpp_its_margin():
    service = fleet_of(s=entry("b9222", "q4")).service("s")
    at = lambda context: memory.predict(service, service.gpus, context=context)  # noqa: E731
    longest = longest_context(at(None), at)
    assert 1024 < 24576 - at(longest).need.total < 1600
    assert at(longest).cpu_share == 0
    assert at(longest + 32768).cpu_share > 0


def test_a_figure_from_a_start_on_the_cpu_is_not_used(tmp_path, small):
    def need():
        fleet = fleet_of(tmp_path, s=entry("llama", small, "rtx", {"c": 4096}))
        return need_mib(fleet.service("s"), fleet.hosts["h"].gpus["rtx"]), fleet

    predicted, fleet = need()
    record_start(tmp_path, fleet, "s", 700)
    assert need()[0] == predicted
    record_start(tmp_path, fleet, "s", 4800)
    assert need()[0] == 4800


@pytest.mark.parametrize(
    ("args", "tokens"),
    [
        ({"c": 65536, "np": 4}, 16384),
        ({"c": 65536, "np": 4, "kv-unified": True}, 65536),
        ({"c": 65536}, 65536),
        ({"c": 131072, "np": 1}, 65536),
        ({"kv-unified-per-slot": 2048}, 2048),
    ],
)
def test_the_context_of_one_request(small, args, tokens):
    assert estimate("llama", small, "rtx", args).request_context == tokens


def test_an_eight_bit_float_cache_and_a_numbered_release_are_known(small):
    assert estimate("llama", small, "rtx", {"c": 4096, "ctk": "f8_e4m3", "ctv": "f8_e4m3"}).need.part("kv_cache") == 8
    parse = engine_named("llamacpp").parse_version
    assert parse("b9222") < parse("v1.0.0") == parse("1.0.0") < parse("server-cuda-v1.2.0")
