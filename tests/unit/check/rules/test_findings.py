"""Each finding that needs no host: when it is given, when it is not, and that `ignore` silences it."""

import os
import re
from pathlib import Path

import pytest

from hostctl.agent.headers.reports import model_damage
from hostctl.agent.messages.flags import FlagQuery
from hostctl.agent.services.flag_answers import flags_in, unlisted_flags
from hostctl.check.rules.boot import BootUnit, boot_conflicts
from hostctl.check.rules.flags import intended_flag
from hostctl.check.rules.run import check_fleet
from hostctl.deploy.plan.manifest import build_manifest
from hostctl.engines import engine_named
from hostctl.engines.flag_probe import flag_query_for
from hostctl.inventory.model.finding_codes import FINDING_CODES
from tests.lab.standins.common import flags_of
from tests.unit.fit.files import CONFIG, write_checkpoint, write_gguf
from tests.unit.fit.fleets import RUNTIMES, entry, fleet_of

SHORT = {"max-model-len": 4096}
SHARE = {"gpu-memory-utilization": 0.5}


def found(**services):
    own_build = {"vllm-own": {"engine": "vllm", "path": "/opt/venv/bin/vllm", "version": "0.19.0"}}
    return check_fleet(fleet_of(settings={"hostctl_runtimes": RUNTIMES | own_build}, **services))


@pytest.mark.parametrize(
    ("service", "code", "severity", "words"),
    [
        (entry("llama", "q6", "a", {"c": 262144, "ngl": 99}), "does-not-fit", "error", "32.0 GiB; take a smaller"),
        (entry("llama", "q6", "a", {"c": 262144}), "does-not-fit", "warning", "about 17% of it on the CPU"),
        (entry("llama", "q6", "a", {"c": 262144, "fit": "on"}), "does-not-fit", "warning", "on the CPU"),
        (entry("llama", "q4", "a", {"c": 4000000, "ngl": 99}), "does-not-fit", "error", "lower c (ctx-size) to "),
        (entry("vllm", "dense"), "does-not-fit", "error", "lower max-model-len to 45"),
        (entry("vllm", "dense", "rtx", SHORT | SHARE), "does-not-fit", "error", "raise gpu-memory-utilization"),
        (entry("vllm", "dense", state="disabled"), "does-not-fit", "warning", "15.0 GiB of weights"),
        (entry("comfy", "unseen", memory="30 GiB"), "does-not-fit", "error", "its `memory` is 30.0 GiB"),
        (entry("llama", "rocm", "a"), "format-unsupported", "error", "formats: [rocmfpx]"),
        (entry("fork", "rocm"), "format-unsupported", "error", "no AMD card"),
        (entry("llama", "fp8", "spark"), "format-unsupported", "error", "only GGUF"),
        (entry("vllm-own", "nvfp4", "a", SHORT), "format-unsupported", "error", "no NVFP4 kernels"),
        (entry("sglang", "nvfp4"), "format-unsupported", "error", "sm_86"),
        (entry("vllm", "nvfp4", "rtx", SHORT), "format-emulated", "warning", "NVFP4"),
        (entry("vllm-new", "fp8", "rtx", SHORT | {"cpu-offload-gb": 20}), "format-emulated", "warning", "FP8"),
        (entry("vllm", "dense", "rtx", SHORT | {"swap-space": 4}), "flag-removed", "warning", "in 0.18"),
        (entry("llama", "q4", "a", {"no-mmap": True}), "flag-removed", "warning", "--load-mode none"),
        (entry("b9222", "q4", "a", {"draft-max": 4}), "flag-removed", "warning", "--spec-draft-n-max"),
        (entry("b9222", "q4", "a", ["-fa", "--jinja"]), "flag-removed", "warning", "write -fa on"),
        (entry("vllm-old", "nvfp4", "spark", SHARE | {"language-model-only": True}), "flag-unknown", "warning", "0.17"),
        (entry("llama", "q4", "a", {"ctx-sizee": 9}), "flag-unknown", "warning", "write --ctx-size"),
        (entry("llama", "q4", "a", ["--ctx-size=4096"]), "flag-unknown", "warning", "takes no ="),
        (entry("llama", "q4", "a", {"fa": False, "ctv": "q8_0"}), "flag-conflict", "error", "without flash attention"),
        (entry("llama", "q4", "a", {"context-shift": True}), "flag-conflict", "warning", "cannot shift"),
        (entry("llama", "q4", "a", {"ts": "1,1"}), "flag-conflict", "warning", "2 parts"),
        (entry("vllm", "dense", "rtx", {"gpu-memory-utilization": 13.5}), "flag-conflict", "error", "at most 1"),
        (entry("vllm", "dense", "rtx", SHORT | {"tp": 2}), "flag-conflict", "error", "take 2 GPUs"),
        (entry("vllm", "fp8", "spark", SHARE | {"max-model-len": 524288}), "flag-conflict", "error", "trained for"),
        (entry("vllm", "dense", "rtx", SHORT | {"enable-auto-tool-choice": True}), "flag-conflict", "error", "parser"),
        (entry("llama", "q4", "a", listen="0.0.0.0"), "open-endpoint", "warning", "set api_key"),
        (entry("sglang", "fp8", "spark"), "unified-share-unset", "warning", "mem-fraction-static"),
        (entry("vllm-new", "fp8", "spark"), "unified-share-unset", "error", "take all"),
    ],
)
def test_a_mistake_is_found_with_its_fix_and_can_be_ignored(service, code, severity, words):
    (finding,) = found(s=service)
    assert (finding.code, finding.severity) == (code, severity)
    assert words in str(finding)
    assert found(s=service | {"ignore": [code]}) == []


@pytest.mark.parametrize(
    "service",
    [
        entry("fork", "rocm", "a", {"no-mmap": True}),
        entry(
            "b9222", "q4", "a", {"no-mmap": True, "fa": True, "ctk": "q8_0", "ctv": "q8_0", "cache-type-k-draft": "f16"}
        ),
        entry("llama", "q6", "a", {"c": 262144, "ngl": 99}, memory="30 GiB"),
        entry("llama", "q6", "", {"c": 262144}),
        entry("llama", "unseen", listen="0.0.0.0", api_key="k"),
        entry("llama", "q6", "rtx", {"c": 262144}, state="retired"),
        entry("llama", "q6", "rtx", managed=False),
        entry("vllm-old", "dense", "rtx", SHORT | {"swap-space": 4}),
        entry("vllm-own", "fp8", "a b"),
        entry("vllm", "fp8", "spark", SHARE | {"max-model-len": 524288}, env={"VLLM_ALLOW_LONG_MAX_MODEL_LEN": 1}),
        entry("sealed", "fp8", "spark", listen="0.0.0.0", container={"publish": False}),
    ],
)
def test_what_is_sound_has_no_finding(service):
    assert found(s=service) == []


def test_the_files_own_header_wins(tmp_path):
    quantised = write_checkpoint(tmp_path / "m", CONFIG | {"quantization_config": {"quant_method": "fp8"}})
    assert [each.code for each in found(s=entry("vllm", quantised, "rtx", SHORT))] == ["format-emulated"]
    forked = write_gguf(tmp_path / "m.gguf", kind=100)
    assert "type 100" in found(s=entry("llama", forked))[0].message
    forked.write_text("<html>")
    assert [each.code for each in found(s=entry("llama", forked))] == ["model-damaged"]


def test_the_host_refuses_a_cut_model_or_projector_before_a_stop(tmp_path):
    model, projector = write_gguf(tmp_path / "m.gguf"), write_gguf(tmp_path / "p.gguf")

    def faults(**keys):
        fleet = fleet_of(s=entry("llama", model, "rtx", {"mmproj": str(projector)}, **keys))
        service = fleet.service("s")
        return [
            failure.summary for failure in model_damage(build_manifest(fleet, service), flag_query_for(fleet, service))
        ]

    assert faults() == []
    for path in (model, projector):
        os.truncate(path, 9000)
    assert [fault.split(": it is cut short")[0] for fault in faults()] == [str(model), str(projector)]
    assert faults(ignore=["model-damaged"]) == []


def test_ports_and_gpus_are_shared_only_where_they_can_be():
    half = entry("vllm-own", "dense", "a", SHORT | {"gpu-memory-utilization": 0.6})
    assert [(each.code, each.severity) for each in found(one=half, two=half)] == [
        ("port-conflict", "error"),
        ("gpu-conflict", "error"),
    ]
    assert [each.severity for each in found(one=half, two=entry("llama", "unseen", "a", port=1))] == ["warning"]
    assert found(one=half, two=entry("llama", "unseen", "a", port=1, memory="8 GiB")) == []


def test_the_ranks_of_a_pipeline_must_agree():
    head = entry("vllm-own", "dense", "a", pipeline={"name": "p", "rank": 0})
    worker = entry("vllm-own", "dense", "b", pipeline={"name": "p", "rank": 1}, port=None)
    assert found(head=head, worker=worker) == []
    split = found(head=head, worker=worker | {"state": "disabled"})
    assert [(each.code, each.severity) for each in split] == [
        ("pipeline-split", "error"),
        ("pipeline-split", "warning"),
    ]
    assert "runs 0.19.0" in found(head=head, worker=worker | {"runtime": "vllm-new"})[0].message


@pytest.mark.parametrize("release", ["vllm-0.19.0", "vllm-0.35.0", "sglang-0.5.14", "sglang-1.0.1"])
def test_no_real_flag_is_taken_for_a_slip(release):
    engine = engine_named(release.partition("-")[0])
    assert [flag for flag in flags_of(release) if intended_flag(engine, flag)] == []


def test_a_help_lists_the_flags_that_it_defines():
    listed = flags_in(
        "usage: serve [--usage-only]\n"
        "  --size SIZE, -s SIZE  replaces --prose\n"
        "                        --wrapped is gone\n"
        "  \x1b[36m--cache\x1b[0m, --no-cache\n"
        "  --config CONFIG\n"
        "-c,    --ctx-size N                     size\n"
        "--draft, --draft-max N       the argument has been removed. use --other\n"
    )
    working = ["--size", "-s", "--cache", "--no-cache", "--config", "-c", "--ctx-size"]
    assert listed == dict.fromkeys(working, True) | {"--draft": False, "--draft-max": False}
    flags = dict.fromkeys(["--siz", "--no_cache", "--config.key", "-s3", "--c", "--draft", "--prose"])
    query = FlagQuery(
        command=["serve"],
        cleanup=None,
        help_flag="--help",
        flags=flags,
        other_models=[],
        abbreviates=True,
        dry_run=None,
        timeout_s=1,
        as_in_unit=True,
    )
    objections = unlisted_flags(query, listed, "it").values()
    assert [(each.message.split()[-1], each.code) for each in objections] == [
        ("--c", "flag-unknown"),
        ("--draft", "flag-removed"),
        ("--prose", "flag-unknown"),
    ]


@pytest.mark.parametrize(
    ("memory", "running", "severities"),
    [("20 GiB", False, ["error"]), (None, False, ["warning"]), ("2 GiB", False, []), (None, True, [])],
)
def test_units_fight_for_a_card_at_boot_unless_they_are_known_to_fit(memory, running, severities):
    fleet = fleet_of(own=entry("comfy", "unseen", memory="8 GiB"), old=entry("comfy", "unseen", port=1, memory=memory))
    units = [BootUnit(service, running, service.name == "own") for service in fleet.services()]
    assert [each.severity for each in boot_conflicts(fleet.hosts["h"], units)] == severities


def test_every_code_has_a_section_in_the_manual():
    manual = Path(__file__).parents[4].joinpath("docs/reference/findings.md").read_text()
    assert sorted(re.findall(r"^### `(.+)`$", manual, re.MULTILINE)) == sorted(FINDING_CODES)


def test_an_orphan_that_would_fight_at_boot_is_to_be_retired_by_name():
    own = entry("comfy", "unseen", memory="8 GiB")
    with_orphan = fleet_of(own=own, old=entry("comfy", "unseen", port=1, memory="20 GiB"))
    units = [
        BootUnit(with_orphan.service("own"), False, True),
        BootUnit(with_orphan.service("old"), False, False, is_orphan=True),
    ]

    [finding] = boot_conflicts(fleet_of(own=own).hosts["h"], units)

    assert finding.fix == "run `hostctl retire h/old`"
