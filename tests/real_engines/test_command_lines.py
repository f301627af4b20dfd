"""Every command line of the example fleet and of the unit tests, judged by the real vLLM and SGLang."""

import json
import os
import re
import sys
from dataclasses import replace

import pytest

from hostctl.engines.launch import engine_arguments
from hostctl.engines.sglang.engine import ENGINE as SGLANG
from hostctl.inventory.reading.load import load_fleet
from hostctl.inventory.reading.options import InventoryOptions
from tests.lab.example import EXAMPLE
from tests.lab.system import REPOSITORY, run
from tests.real_engines.environments import Release
from tests.real_engines.lines import MODEL, CommandLine, command_line, write_checkpoint

RELEASES = [("vllm", "0.35.0"), ("vllm", "newest"), ("sglang", "0.5.14"), ("sglang", "newest")]
GENERATING_TESTS = (
    "tests/unit/engines",
    "tests/unit/deploy/plan/test_ranks.py",
    "tests/unit/deploy/units",
    "--ignore=tests/unit/engines/test_one_folder.py",
)
# These are no one's real `args`: the tests of quoting, mounts and ports make them up.
MADE_UP = re.compile(r'--flag |--no-thing|--seed 1|"/d"|--nnodes 2 --headless')
LAB_ONLY = {"vllm": [["--chat-template", "{{ messages }} {% if x %}"], ["--trust-remote-code"]], "sglang": []}
# hostctl's checks call these errors. They also show that a judge can say no.
REFUSED = {
    "vllm": {
        "--swap-space 4": "unrecognized arguments",
        "--enable-auto-tool-choice": "requires --tool-call-parser",
        "--enable-log-outputs": "requires --enable-log-requests",
        "--max-num-batched-tokens 64 --max-num-seqs 128": "greater than or equal to max_num_seqs",
        "--no-enable-chunked-prefill --max-num-batched-tokens 512 --max-model-len 4096": "smaller than max_model_len",
        "--max-model-len 524288": "greater than the derived max_model_len",
        "--tensor-parallel-size 3": "must be divisible by tensor parallel size",
    },
    "sglang": {
        "--ssl-certfile /etc/hostname": "requires --ssl-keyfile",
        "--chunked-prefill-size 1000 --page-size 64": "divisible by page_size",
        "--enable-torch-compile --disable-cuda-graph-padding": "incompatible with --enable-torch-compile",
        "--mamba-radix-cache-strategy no_buffer --page-size 64": "only supports page_size=1",
    },
}


@pytest.fixture(scope="session")
def example_fleet():
    return load_fleet(InventoryOptions(sources=(str(EXAMPLE),)))


@pytest.fixture(scope="session")
def lines(example_fleet, tmp_path_factory):
    file = tmp_path_factory.mktemp("lines") / "lines.jsonl"
    recording = (sys.executable, "-m", "pytest", "-q", "-p", "tests.real_engines.record_lines", *GENERATING_TESTS)
    run(*recording, cwd=REPOSITORY, env=os.environ | {"RECORDED_LINES": str(file)})
    recorded = [CommandLine(**json.loads(text)) for text in sorted(set(file.read_text().splitlines()))]
    example = [
        command_line(service, engine_arguments(example_fleet, service))
        for service in example_fleet.services()
        if service.runtime and service.runtime.engine in REFUSED
    ]
    return example + [line for line in recorded if line not in example and not MADE_UP.search(" ".join(line.words))]


@pytest.fixture(scope="session")
def checkpoint(tmp_path_factory):
    return write_checkpoint(tmp_path_factory.mktemp("checkpoint"))


def with_flags(engine, words):
    model = [MODEL] if engine == "vllm" else ["--model-path", MODEL]
    return CommandLine(engine, [*model, *words], {})


def test_the_releases_are_the_example_fleets(example_fleet):
    runtimes = {service.runtime.pip or service.runtime.image for service in example_fleet.services() if service.runtime}
    pinned = [runtime for runtime in runtimes if runtime and "nightly" not in runtime]
    assert pinned
    for runtime in pinned:
        assert any(engine in runtime and version in runtime for engine, version in RELEASES)


@pytest.mark.parametrize(("engine", "version"), RELEASES)
def test_the_engine_takes_each_line_and_refuses_what_check_does(engine, version, lines, checkpoint, tmp_path):
    release = Release(engine, version)
    sound = [line for line in lines if line.engine == engine] + [with_flags(engine, each) for each in LAB_ONLY[engine]]
    if engine == "sglang":
        key_file = tmp_path / SGLANG.key_file.name
        key_file.write_text(run("printf", SGLANG.key_file.template, "a: key"))
        sound.append(replace(sound[0], words=[*sound[0].words, SGLANG.key_file.flag, str(key_file)]))
    unsound = [with_flags(engine, text.split()) for text in REFUSED[engine]]

    errors = release.errors(sound + unsound, checkpoint, tmp_path)

    print(f"{engine} {release.version}: {len(sound)} command lines to take, and {len(unsound)} to refuse")
    assert len(sound) > 10
    assert {" ".join(line.words): error for line, error in zip(sound, errors, strict=False) if error} == {}
    for (text, words), error in zip(REFUSED[engine].items(), errors[len(sound) :], strict=True):
        assert words in (error or ""), text
