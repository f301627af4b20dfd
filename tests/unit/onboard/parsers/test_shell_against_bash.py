"""The reader of scripts beside bash itself.

The scripts only set variables. bash runs them in an empty folder, with no program on its PATH, and with a function
in the engine's place that prints its arguments.
"""

import shutil
import subprocess

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from hostctl.onboard.parsers.unknown import is_known
from tests.unit.onboard.reading import read, stated, warns

BASH = shutil.which("bash")
STAND_IN = """vllm() { shift; printf '%s\\0' "$@"; }\n"""

NAMES = st.sampled_from(["A", "B"])
LITERALS = st.sampled_from(["x", "a/b.c.d", "'p q'", '"p  q"', "''", r"p\ q", r"$'p\tq'", "$((N * 2 + 1))"])
PARAMETERS = st.builds(
    lambda form, name: form.replace("NAME", name),
    st.sampled_from(
        [
            *("$NAME", "x${NAME}y", "${NAME:-d e}", "${NAME:+d}", "${#NAME}", "${NAME^^}"),
            *("${NAME%.*}", "${NAME%%.*}", "${NAME#*/}", "${NAME##*.}", "${NAME/p/r}", "${NAME//./-}"),
        ]
    ),
    NAMES,
)
WORDS = LITERALS | PARAMETERS | PARAMETERS.map('"{}"'.format)
CONDITIONS = st.sampled_from(['[ -n "$A" ]', '[ "$A" = x ]', "[[ $B == p* ]]", '! [ "$N" -lt 2 ]', "false"])
ASSIGNMENTS = st.one_of(
    st.builds("{}={}".format, NAMES, WORDS),
    st.builds("{}+={}".format, NAMES, WORDS),
    st.builds("L+=({})".format, WORDS),
    st.just("N=$((N + 1))"),
)
STATEMENTS = st.one_of(
    ASSIGNMENTS,
    st.builds("if {}; then {}; else {}; fi".format, CONDITIONS, ASSIGNMENTS, ASSIGNMENTS),
    st.builds("{} && {} || {}".format, CONDITIONS, ASSIGNMENTS, ASSIGNMENTS),
    st.builds("for {} in x 'p q'; do {}; done".format, NAMES, ASSIGNMENTS),
    st.builds('case "$A" in p*) {};; *) {};; esac'.format, ASSIGNMENTS, ASSIGNMENTS),
    st.builds('f() {{ local {}="$1"; {}; }}; f x'.format, NAMES, ASSIGNMENTS),
    st.builds("( {} )".format, ASSIGNMENTS),
)


@pytest.fixture(scope="module")
def run_bash(tmp_path_factory):
    folder = tmp_path_factory.mktemp("empty")

    def run(script):
        """Return the arguments that bash gives the engine."""
        command = [BASH, "--noprofile", "--norc", "-c", STAND_IN + script]
        done = subprocess.run(
            command, cwd=folder, env={"PATH": str(folder)}, capture_output=True, text=True, check=True, timeout=30
        )
        assert not done.stderr
        return done.stdout.split("\0")[:-1]

    return run


@settings(max_examples=40)
@given(st.lists(STATEMENTS, min_size=1, max_size=6), st.lists(WORDS, max_size=3))
def test_the_engine_gets_the_arguments_that_bash_gives_it(run_bash, statements, words):
    command = f'vllm serve org/m "$A" $B $N "${{L[@]}}" {" ".join(words)}'
    script = "\n".join(["#!/bin/bash", "A=a/b.c.d B='p q' N=1 L=()", *statements, command, ""])

    (service,) = read(script).services

    assert is_known(*service.args)
    assert list(service.args) == run_bash(script)


@pytest.mark.parametrize(
    ("script", "port"),
    [
        ("P=9000; f() { local P=1; }; f", 9000),
        ("P=9000; f() { declare P=1; g() { local P=2; }; g; }; f", 9000),
        ("P=1; f() { declare -g P=9000; }; f", 9000),
        ("P=1; f() { local Q; P=${Q:-9000}; }; Q=2; f", 9000),
        ("P=9000; ((P > 1))", 9000),
        ("P=9000; ((P++))", None),
        ("P=9000; let P+=1", None),
    ],
)
def test_a_variable_is_what_bash_would_make_it_or_else_unknown(run_bash, script, port):
    script = f"#!/bin/bash\n{script}\nvllm serve org/m --port $P\n"
    document = stated(script)

    assert document["port"] == port
    assert warns(document, "arithmetic") == (port is None)
    if port is None:
        assert run_bash(script)[-1] != "9000"
    else:
        assert document["engine_args"] == run_bash(script)
