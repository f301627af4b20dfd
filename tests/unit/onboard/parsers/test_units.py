import pytest

from hostctl.errors import InvalidInput
from tests.unit.onboard.reading import read, stated, warns


def service(*lines):
    return "\n".join(["[Service]", *lines, ""])


@pytest.mark.parametrize(
    ("written", "words"),
    [
        ("-a \\\n  # a remark\n  -b", ["-a", "-b"]),
        ("""-a "one two" 'three "four"'""", ["-a", "one two", 'three "four"']),
        (r"-a x\sy -b \x41\n -c blk\.1", ["-a", "x y", "-b", "A\n", "-c", r"blk\.1"]),
        ("$MANY ${MANY} x$MANY $$MANY", ["-c", "8", "-c 8", "x$MANY", "$MANY"]),
        ("-a 100%% -b %h/x -c %N -d %i", ["-a", "100%", "-b", "/home/me/x", "-c", "chat@big", "-d", "big"]),
    ],
)
def test_a_command_line_is_split_as_systemd_does(written, words):
    text = service('Environment="MANY=-c 8"', f"ExecStart=/opt/llama-server {written}")
    assert stated(text, path="/here/chat@big.service")["engine_args"] == words


def test_a_file_beats_environment_and_a_drop_in_replaces_the_command():
    text = service("EnvironmentFile=/etc/llm", "Environment=PORT=1 KEPT=yes", "ExecStart=/opt/llama-server --port 2")
    drop_in = service("ExecStart=", "ExecStart=-/opt/llama-server -m ${MODEL} --port ${PORT}")
    files = {"/etc/llm": "# a remark\nPORT=9000\nMODEL='/srv/my model.gguf'\n"}

    document = stated(text, files=files, extras=[drop_in])

    assert (document["model"], document["port"]) == ("/srv/my model.gguf", 9000)
    assert document["env"] == {"PORT": "9000", "KEPT": "yes", "MODEL": "/srv/my model.gguf"}


def test_a_unit_does_not_see_the_variables_of_whoever_imports_it():
    document = stated(service("EnvironmentFile=/gone", "ExecStart=/x/vllm serve ${M}"), environ={"M": "org/mine"})
    assert document["unknown"] == ["${M}"]
    assert warns(document, "/gone", "could not be read")


def test_a_shell_wrapper_and_its_script_are_followed():
    text = service("WorkingDirectory=/srv", "Environment=N=4", "ExecStart=/bin/bash -lc 'cd app && exec ./run.sh $N'")
    files = {"/srv/app/run.sh": '#!/bin/bash\n. .venv/bin/activate\nexec vllm serve org/m --max-num-seqs "$1"\n'}

    document = stated(text, files=files)

    assert document["engine_args"] == ["org/m", "--max-num-seqs", "4"]
    assert document["env"]["PATH"].startswith("/srv/app/.venv/bin:")
    assert warns(document, "activate", "followed")


def test_a_quadlet_gives_the_published_port_and_only_the_containers_variables():
    text = (
        "[Container]\nImage=localhost/vllm/vllm-openai:v1\nPublishPort=127.0.0.1:9000:8000\nEnvironment=A=1 B='x y'\n"
        "Exec=org/m --max-model-len ${LEN}\nAutoUpdate=registry\n[Service]\nEnvironment=LEN=512\n"
    )
    document = stated(text)

    assert (document["container_engine"], document["port"], document["env"]) == ("podman", 9000, {"A": "1", "B": "x y"})
    assert document["engine_args"] == ["org/m", "--max-model-len", "512"]
    assert warns(document, "AutoUpdate")


def test_a_unit_that_only_mentions_an_engine_has_none():
    assert not read("[Unit]\nDescription=vllm proxy\n" + service("ExecStart=/opt/vllm/bin/proxy --port 1")).services


def test_a_unit_that_runs_compose_points_to_its_file():
    result = read(service("WorkingDirectory=/srv", "ExecStart=/usr/bin/docker compose -f llm.yml up"))
    assert (result.services, result.compose_files) == ((), ("/srv/llm.yml",))


def test_an_open_quote_is_refused():
    with pytest.raises(InvalidInput, match="never closed"):
        read(service('ExecStart=/opt/llama-server -m "/srv/x.gguf'))
