"""The whole of bench but SSH and systemd, against a stand-in for servers that the lab cannot run."""

import io
import json
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from types import SimpleNamespace

import pytest
from rich.cells import cell_len
from rich.console import Console, Group

from hostctl.agent.context import Context
from hostctl.agent.handlers import dispatch
from hostctl.agent.messages.bench import DESCRIBE_TARGET, WAKE_TARGET, RunningService, TargetState
from hostctl.agent.messages.codec import decode, encode
from hostctl.agent.state.paths import Paths
from hostctl.bench.answer_screen import answers_document, render_answers
from hostctl.bench.answers import AnswerSet, PromptAnswer, hash_prompt
from hostctl.bench.own_prompts import PromptReport
from hostctl.bench.services import require_running
from hostctl.bench.workflow import bench, run_bench
from hostctl.errors import HostctlError
from hostctl.folders import cache_folder
from hostctl.history import collect, record_files
from hostctl.history.benchmarks import tables
from hostctl.history.wiki.write import check
from hostctl.transport import calls
from tests.unit.history.samples import fleet_of, llama, snapshot

KEY = "s3cr3t-value"
QUICK = {"decode": (8,), "prefill": (200,), "concurrency": (2,), "repeats": 2}


class StrictThinker(BaseHTTPRequestHandler):
    """Like vLLM it refuses more than its context, and unlike it any key that OpenAI lacks. A word is two tokens."""

    def do_POST(self):
        body = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        tokens = 2 * len(body["messages"][0]["content"].split())
        if self.headers["Authorization"] != f"Bearer {KEY}":
            return self.reply(401, "{}")
        if "ignore_eos" in body or tokens + body.get("max_tokens", 0) > 1000:
            return self.reply(400, json.dumps({"message": f"too long for the key {KEY}"}))
        choices = [{"delta": {"reasoning": "5535?"}}] * 3 + [{"delta": {"content": "323"}, "finish_reason": "stop"}]
        usage = {"prompt_tokens": tokens, "completion_tokens": 8}
        chunks = [{"choices": [choice]} for choice in choices] + [{"usage": usage}]
        return self.reply(200, "".join(f"data: {json.dumps(chunk)}\n\n" for chunk in chunks) + "data: [DONE]\n\n")

    def reply(self, status, text):
        self.send_response(status)
        self.end_headers()
        self.wfile.write(text.encode())

    def log_message(self, *_):
        pass


@pytest.fixture(scope="module")
def port():
    with ThreadingHTTPServer(("127.0.0.1", 0), StrictThinker) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        yield server.server_port
        server.shutdown()


@pytest.fixture
def starts(monkeypatch, tmp_path_factory):
    """The services that run, and what identifies their start."""
    starts = {"chat": "1"}

    context = Context(Paths(tmp_path_factory.mktemp("host")))

    def ask(host, call, request, on_progress):
        if call is WAKE_TARGET:
            starts.clear()
            starts[request.manifest.name] = "woken"
        elif call is not DESCRIBE_TARGET:
            return decode(call.reply, dispatch(context, call.name, call.module, encode(request)))
        name = request.manifest.name
        if name not in starts:
            return TargetState("inactive")
        argv = ["/opt/server", "--model", name, "--api-key", "on-its-command-line"]
        running = RunningService(
            invocation_id=starts[name], revision=None, argv=argv, env={}, gpus=(), served_names=(), in_flight=0
        )
        return TargetState("active", running)

    monkeypatch.setattr(calls, "ask", ask)
    monkeypatch.setattr(collect, "collect", lambda *_: collect.Collection())
    return starts


@pytest.fixture
def run(tmp_path, port, starts):
    def run(name, against=None, key=KEY, progress=lambda *_: None, **chosen):
        fleet = fleet_of(tmp_path, box={name: llama(port=port, api_key=key) for name in ("chat", "big")})
        outcome = bench(fleet, name, against, chosen, None, progress)
        assert (outcome.warnings, check(fleet).problems) == ([], [])
        return outcome

    return run


def test_a_strict_thinking_server_is_measured_as_far_as_it_goes(run, tmp_path):
    result = run("chat", **QUICK | {"prefill": (200, 4096)}).result
    assert [one.test for one in result.runs] == ["decode 8", "prefill 200", "2 x 8 at once"]
    assert result.runs[1].prompt_tokens == 200
    assert tables.remarks(result) == ["prefill 4096 was not measured: too long for the key ********"]
    assert [answer.passed for answer in result.sanity] == [True, False, False, False, False]
    assert "1 of 5 passed" in (tmp_path / "Fleet.md").read_text()
    for secret in (KEY, "on-its-command-line"):
        assert not any(secret.encode() in data for data, _ in snapshot(tmp_path).values())


def test_against_uses_the_record_and_its_settings_where_the_two_cannot_run_together(run, starts, tmp_path):
    with pytest.raises(HostctlError, match="big cannot run together with chat, and no run of it is recorded"):
        run("chat", "big")
    earlier = run("chat", **QUICK).result
    starts["big"] = starts.pop("chat")

    outcome = run("big", "chat")

    assert (outcome.against, outcome.result.settings) == (earlier, earlier.settings)
    assert outcome.why_recorded == "chat cannot run together with big"
    assert "- --model chat\n+ --model big" in (tmp_path / "big on box.md").read_text()
    assert run("big", "big").against == outcome.result


def test_nothing_is_recorded_of_a_service_that_is_stopped_restarts_or_refuses_the_key(run, starts, tmp_path):
    with pytest.raises(HostctlError, match="hostctl switch box/big"):
        run("big")
    with pytest.raises(HostctlError, match="refused the key"):
        run("chat", key="wrong")
    with pytest.raises(HostctlError, match="restarted"):
        run("chat", progress=lambda *_: starts.update(chat="2"), **QUICK)
    assert record_files.read_events(tmp_path) == ([], [])


def test_on_demand_services_that_share_a_card_are_woken_and_measured_in_turn(starts, port, tmp_path):
    entries = {name: llama(port=port, api_key=KEY, start="on-demand") for name in ("chat", "big")}
    outcome = bench(fleet_of(tmp_path, box=entries), "big", "chat", QUICK, None, lambda *_: None)
    assert (outcome.why_recorded, starts) == (None, {"chat": "woken"})
    assert len(outcome.result.runs) == len(outcome.against.runs) == 3


def test_own_prompts_are_compared_with_kept_answers_and_stay_out_of_the_wiki(starts, port, tmp_path):
    fleet = fleet_of(tmp_path, box={name: llama(port=port, api_key=KEY) for name in ("chat", "big")})

    def ask(name, against, *prompts):
        outcome = run_bench(fleet, name, against, {}, list(prompts), None, lambda *_: None)
        assert outcome.measured is None
        return answers_document(outcome.answered)

    first = ask("chat", None, "my diary", "word " * 600)["prompts"]
    assert [(one["answer"]["text"], one["answer"]["error"]) for one in first] == [
        ("323", None),
        (None, "too long for the key ********"),
    ]
    starts["big"] = starts.pop("chat")
    with pytest.raises(HostctlError, match="none of its answers to these prompts"):
        ask("big", "chat", "new")

    compared = ask("big", "chat", "new", "my diary")

    assert compared["against"]["recorded"]
    assert [one["against"] for one in compared["prompts"]] == [None, first[0]["answer"]]
    assert record_files.read_events(tmp_path) == ([], [])
    kept = list((cache_folder() / "answers").iterdir())
    assert {(file.stat().st_mode & 0o777, "diary" in file.read_text()) for file in kept} == {(0o600, False)}


def test_answers_stay_text_and_within_the_width():
    prompt = "[red]why\x1b[2J"
    texts = {"a": "[/bold] :smile: \x1b]0;title\x07", "b": "\u6f22" * 100 + "\n\tx" + "y" * 100}
    sets = [
        AnswerSet("box", name, "", {hash_prompt(prompt): PromptAnswer(text=text, completion_tokens=1, duration_s=1)})
        for name, text in texts.items()
    ]
    screen = io.StringIO()

    Console(file=screen, width=80).print(Group(*render_answers(PromptReport([prompt], *sets))))

    lines = screen.getvalue().splitlines()
    assert lines[0] == "1 of 1: [red]why\\x1b[2J"
    assert any("[/bold] :smile: \\x1b]0;title\\x07" in line and "\u6f22" in line for line in lines)
    assert screen.getvalue().count("\u6f22") == 100
    assert max(map(cell_len, lines)) <= 80


def test_two_spellings_of_a_flag_are_no_difference():
    ours = SimpleNamespace(command=["/opt/server", "-c 2048", "-ngl 99", "--threads=4", "-b 1", "--jinja"])
    theirs = SimpleNamespace(command=["/opt/server", "--ctx-size 2048", "--n-gpu-layers 99", "-t 4", "--batch-size 2"])
    assert tables.command_diff(ours, theirs) == ["- --batch-size 2", "+ -b 1", "+ --jinja"]


@pytest.mark.parametrize(
    ("managed", "flags", "env"),
    [
        (True, "--embedding", {}),
        (True, "", {"LLAMA_ARG_EMBEDDINGS": "1"}),
        (False, "--reranking", {}),
        (False, "--runner pooling", {}),
        (False, "--is-embedding", {}),
    ],
)
def test_a_server_that_embeds_is_not_asked_to_chat(tmp_path, managed, flags, env):
    entry = llama(port=8000) if managed else {"state": "enabled", "managed": False, "port": 8000}
    service = fleet_of(tmp_path, box={"embed": entry}).service("embed")
    argv = ["server", *flags.split()]
    running = RunningService(
        invocation_id="1", revision=None, argv=argv, env=env, gpus=(), served_names=(), in_flight=0
    )
    remote = SimpleNamespace(service=service, read_state=lambda: TargetState("active", running))
    with pytest.raises(HostctlError, match="embeds or reranks"):
        require_running(remote)
