"""The whole of bench but SSH and systemd, against a stand-in for servers that the lab cannot run."""

import json
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest

from hostctl.agent.context import Context
from hostctl.agent.handlers import dispatch
from hostctl.agent.messages.bench import DESCRIBE_TARGET, WAKE_TARGET, RunningService, TargetState
from hostctl.agent.messages.codec import decode, encode
from hostctl.agent.state.paths import Paths
from hostctl.bench.workflow import bench
from hostctl.errors import HostctlError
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
