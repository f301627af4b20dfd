"""`hostctl fit` and `hostctl check`, on the example fleet, on pasted commands and on a stand-in for the hub."""

import json
from pathlib import Path

import pytest
from click.testing import CliRunner

from hostctl.cli import check, fit
from hostctl.errors import HostctlError
from hostctl.fit.placement import fit_service
from hostctl.inventory.reading.load import load_fleet
from hostctl.inventory.reading.options import InventoryOptions
from tests.lab import hub
from tests.unit.fit.files import CONFIG, DENSE, MIB, gguf_header, safetensors_header, write_checkpoint, write_gguf
from tests.unit.fit.fleets import MODELS, entry, fleet_of

FP8_ON_A_3090 = (
    "vllm serve Qwen/Qwen3.6-35B-A3B-FP8 --gpu-memory-utilization 0.75 --swap-space 32 --max-model-len 131072"
)


@pytest.fixture(scope="module")
def example():
    return load_fleet(InventoryOptions(sources=(str(Path(__file__).parents[3] / "inventory"),)))


@pytest.fixture(autouse=True)
def run(example, monkeypatch, tmp_path):
    monkeypatch.setenv("HF_HOME", str(tmp_path / "hf"))
    monkeypatch.delenv("HF_TOKEN", raising=False)
    monkeypatch.delenv("HF_HUB_CACHE", raising=False)
    for module in (check, fit):
        monkeypatch.setattr(module, "load_fleet", lambda access: example)
    return lambda module, *words: CliRunner().invoke(module.command, list(map(str, words)), catch_exceptions=False)


@pytest.fixture
def fitted(run):
    return lambda *words: json.loads(run(fit, "--offline", "--json", *words).stdout)


def verdicts(document):
    return {",".join(each["gpus"]): each["verdict"] for each in document["placements"]}


def test_the_example_fleet_has_only_its_emulated_fp8_to_mention(run):
    result = run(check, "--json")
    assert result.exit_code == 0
    assert {(each["host"], each["code"]) for each in json.loads(result.stdout)["findings"]} == {
        ("dankserver", "format-emulated")
    }


def test_the_q6_needs_both_cards_and_stops_both_copies(fitted):
    document = fitted("qwen36-q6")
    assert [gpus for gpus, verdict in verdicts(document).items() if verdict != "no"] == ["r9700-a,r9700-b"]
    assert document["placements"][0]["must_stop"] == ["qwen36-q4-a", "qwen36-q4-b"]
    assert document["need"]["kv_cache_mib"] == 2720


def test_a_pipeline_stops_as_a_whole_and_only_for_what_does_not_fit_beside_it(fitted):
    pipeline = ["qwen38-pp-head", "dankserver/qwen38-pp-worker"]
    on_demand = ["qwen36-chat", "qwen36-coder"]
    assert fitted("sglang-qwen36")["placements"][0]["must_stop"] == pipeline + on_demand
    assert fitted("vllm-nvfp4-qwen36")["placements"][0]["must_stop"] == on_demand
    assert fitted("qwen36-coder")["placements"][0]["must_stop"] == []


def test_what_is_unknown_is_null_and_said(run):
    result = run(fit, "--offline", "--json", "qwen38-pp-worker")
    document = json.loads(result.stdout)
    assert (result.exit_code, document["need"]["weights_mib"], document["need"]["total_mib"]) == (3, None, None)
    assert (document["placements"][0]["verdict"], document["placements"][0]["claims_mib"]) == ("unknown", 23348)


def test_a_pasted_command_is_read_in_any_form(fitted):
    plain = fitted("--", *FP8_ON_A_3090.split())
    assert (verdicts(plain)["rtx3090"], verdicts(plain)["gb10"]) == ("no", "fits")
    assert [each["code"] for each in plain["findings"]] == ["flag-removed"]
    assert fitted("--", "HF_TOKEN=x", *FP8_ON_A_3090.split()) == plain
    assert fitted("$ " + FP8_ON_A_3090.replace(" --", " \\\r\n  --")) == plain
    boxed = fitted("--", "docker", "run", "--gpus", "all", "vllm/vllm-openai", *FP8_ON_A_3090.split())
    assert boxed["placements"] == plain["placements"]


def test_a_pasted_command_finds_its_files_here(fitted, tmp_path, monkeypatch):
    write_gguf(tmp_path / "m.gguf")
    monkeypatch.chdir(tmp_path)
    native = fitted("--", "llama-server", "-m", "m.gguf", "-c", "4096")
    assert (native["need"]["weights_mib"], native["need"]["kv_cache_mib"]) == (4200, 16)
    boxed = ["podman", "run", "-v", f"{tmp_path}:/m", "llama.cpp:server", "-m", "/m/m.gguf", "-c", "4096"]
    assert fitted("--", *boxed)["need"] == native["need"]
    write_checkpoint(tmp_path / "hf/hub/models--org--mine/snapshots/abc")
    assert fitted("--", "vllm", "serve", "org/mine", "--revision", "abc")["need"]["weights_mib"] == 15000


def test_the_report_draws_the_parts_and_shows_text_as_text(run, tmp_path):
    model = write_gguf(tmp_path / "\x1b[2Jm.gguf", tensors={"blk.0.w": 200 * 1024 * MIB})
    text = run(fit, "--offline", "--", "llama-server", "-m", model, "--api-key", "hunter2-secret").output
    assert "\x1b" not in text
    assert "hunter2" not in text
    assert "█]█" in text
    assert "Assumed:" in text


@pytest.mark.parametrize(
    ("words", "message"),
    [(["ls", "-l"], "starts no engine"), (["llama-server", "-c", "9"], "names no model"), (["frank-small"], "retired")],
)
def test_what_cannot_be_fitted_is_refused(run, words, message):
    with pytest.raises(HostctlError, match=message):
        run(fit, "--offline", "--", *words)


@pytest.mark.parametrize("faults", [{}, {"no_ranges": True}])
def test_headers_are_read_from_the_hub_in_pieces(tmp_path, faults):
    def whole(header, size):
        return header + bytes(size - len(header))

    shard = whole(*safetensors_header({"w": 2 * MIB}))
    hub.publish(tmp_path, "org/dense", {"config.json": json.dumps(CONFIG).encode(), "model.safetensors": shard})
    hub.publish(tmp_path, "org/unseen", {"m.gguf": whole(*gguf_header(DENSE, {"blk.0.w": 3 * MIB}))})
    (tmp_path / "faults.json").write_text(json.dumps(faults))
    servers = hub.serve(tmp_path)
    settings = {"hostctl_hf_endpoint": f"http://127.0.0.1:{servers[0].server_port}"}
    services = {"dense": entry("vllm", "dense"), "gguf": entry("llama", "unseen"), "lost": entry("vllm", "fp8")}
    fleet = fleet_of(settings=settings, **services)
    try:
        fits = {name: fit_service(fleet, fleet.service(name), offline=False).estimate for name in services}
    finally:
        for server in servers:
            server.shutdown()
            server.server_close()
    assert (fits["dense"].need.part("weights"), fits["gguf"].need.part("weights")) == (2, 3)
    assert "the shape is from the GGUF header on the hub" in fits["gguf"].assumptions
    assert (MODELS["fp8"]["size"], round(fits["lost"].need.part("weights"))) == ("37.5 GB", 35763)
    assert "answers 401" in fits["lost"].assumptions[0]
    asked = [json.loads(line) for line in (tmp_path / "requests.jsonl").read_text().splitlines()]
    assert max(int(each["range"].partition("-")[2]) for each in asked if "/bytes/" in each["path"]) < MIB
