import shlex

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from hostctl.errors import InvalidInput
from tests.unit.onboard.reading import read, stated, warns

CLEAN = 'vllm serve org/m \\\n  --port 9000 \\\n  --hf-overrides \'{"a": "b c"}\'\n'
WORDS = ["org/m", "--port", "9000", "--hf-overrides", '{"a": "b c"}']


@pytest.mark.parametrize(
    "text",
    [
        "$ " + CLEAN,
        f"`{CLEAN}`",
        "> " + CLEAN.replace("\n  ", "\n>   "),
        "me@box:~/x$ " + CLEAN.replace("\n  ", "\n> "),
        f"# A model\n\nIt's quick (really).\n\n```bash\n{CLEAN}```\n\n```python\nprint('vllm serve x')\n```\n",
        f"It's quick (really).\n\n    {CLEAN}\nThat is all.\n",
        CLEAN.replace("'{", "\u2018{").replace("}'", "}\u2019"),
        CLEAN.replace('"a": "b c"', "\u201ca\u201d: \u201cb c\u201d").replace("--port ", "\u2013port\u00a0"),
        f"sudo tee /etc/systemd/system/a.service <<'EOF'\n[Service]\nExecStart=/bin/{CLEAN}EOF\n",
        f'#!/bin/sh\ncase "$1" in\nstart) nohup {CLEAN};;\n*) exit 1;;\nesac\n',
    ],
    ids=[
        "prompt",
        "inline",
        "quoted",
        "session",
        "fences",
        "prose",
        "curly",
        "curly-json",
        "here-document",
        "start-script",
    ],
)
def test_a_command_is_the_same_however_it_was_pasted(text):
    assert stated(text)["engine_args"] == WORDS


@pytest.mark.parametrize(
    "text",
    [
        CLEAN.replace("\\\n", "\\  "),
        CLEAN.replace("9000 \\", "9000"),
        CLEAN.replace("9000 \\", "9000 \\ # the port"),
        CLEAN.replace("9000 \\\n", "9000 \\\n\n"),
        "docker run -p 9000:9000 vllm/vllm-openai " + CLEAN,
        CLEAN.replace("--port 9000", "'--port 9000'"),
    ],
    ids=["flattened", "no-backslash", "remark", "empty-line", "doubled", "one-word"],
)
def test_a_mistake_is_reported_as_it_is_and_its_repair_offered(text):
    document = stated(text)
    assert document["engine_args"] != WORDS
    assert document["repaired_engine_args"] == WORDS
    assert warns(document, "repaired")


def test_variables_arrays_functions_and_conditions_are_worked_out():
    script = """#!/bin/bash
        BIN=/opt/fork/bin/llama-server LOCAL=1
        export LD_LIBRARY_PATH=$(dirname "$BIN")
        flags=(-c $((4 * 1024)) --alias "${NAME:-my model}")
        [[ $LOCAL == 1 ]] && flags+=(--jinja)
        serve() { FAST=1 "$BIN" -m ~/m.gguf "${flags[@]}" --port "$1" & }
        for port in 1 2; do serve 800$port; done
    """
    first, second = read(script).services

    assert first.args == ("-m", "/home/me/m.gguf", "-c", "4096", "--alias", "my model", "--jinja", "--port", "8001")
    assert second.args[-1] == "8002"
    assert first.env == {"LD_LIBRARY_PATH": "/opt/fork/bin", "FAST": "1"}


@pytest.mark.parametrize(
    ("text", "unknown"),
    [
        ("vllm serve org/m --port $PORT", "${PORT}"),
        ("vllm serve org/m --seed $(date +%s)", "$(date +%s)"),
        ("vllm serve <your model>", "<your model>"),
        ('[ -z "$M" ] && exit 1\nvllm serve "$M"', "${M}"),
        ("N=1; if [ -e /dev/kfd ]; then N=2; fi; vllm serve org/m -tp $N", "${N} (set by a condition or loop)"),
    ],
)
def test_what_only_running_it_would_tell_is_named(text, unknown):
    document = stated(text)
    assert document["unknown"] == [unknown]
    assert warns(document, unknown)


def test_nothing_is_run(tmp_path):
    mark = tmp_path / "ran"
    document = stated(f"touch {mark}\nconda activate llm\nnumactl -N0 vllm serve org/m --seed `touch {mark}` >{mark}")

    assert not mark.exists()
    for remark in ("also runs touch", "conda activate", "numactl", "output to"):
        assert warns(document, remark)


@pytest.mark.parametrize(
    ("script", "cause"),
    [
        ("f() { f; }; f", "nests too deeply"),
        ("a=xxxxxxxx\n" + "a=$a$a\n" * 40, "past 1 MB"),
        ("echo a\n" * 20_000, "more than 30,000 words"),
        ("vllm serve 'org/m", "line 1 is not valid shell"),
    ],
    ids=["recursion", "growth", "long", "quote"],
)
def test_a_script_without_end_or_sense_is_refused(script, cause):
    with pytest.raises(InvalidInput, match=cause):
        read(script)


@settings(max_examples=20)
@given(st.lists(st.text(st.sampled_from([*"ab \t\n'\"\\$`#*;&|(){}[]<>~=!%é"]), min_size=1), max_size=5))
def test_any_quoted_words_come_back(words):
    (found,) = read("#!/bin/sh\n" + shlex.join(["llama-server", *words])).services
    assert list(found.args) == words


def test_popd_goes_back():
    (found,) = read("cd /opt; pushd /tmp; popd; ./llama-server -m m.gguf").services
    assert found.cwd == "/opt"


def test_a_page_gives_its_indented_commands_and_names_a_block_that_it_skips():
    result = read("```python\nrun('vllm serve org/a')\n```\n\nOr:\n\n    vllm serve org/b\n")
    assert [found.args for found in result.services] == [("org/b",)]
    assert any("line 1 is not marked as shell" in warning for warning in result.warnings)


def test_flags_lost_to_a_remark_are_named():
    assert warns(
        stated("[Service]\nExecStart=/bin/vllm serve org/m # long --max-model-len=9"), "--max-model-len, after"
    )
