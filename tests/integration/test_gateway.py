"""The gateway on two hosts with no route out, through the real OpenAI and Anthropic clients with their retries off."""

import hashlib
import json
import random
from concurrent.futures import ThreadPoolExecutor
from functools import partial

import anthropic
import openai
import pytest

from tests.lab.gateway import (
    GATEWAY,
    KEY,
    QUESTION,
    RUNTIMES,
    answer,
    install_light_server,
    light_service,
    openai_client,
    steady_traffic,
    with_a_newer_library,
)
from tests.lab.project import changes, llama_service
from tests.lab.scenes import await_state
from tests.lab.waiting import wait_until

ENGINE_KEY = "sk-lab-engine-0123456789"
NEW_KEY = "sk-lab-agent-0123456789"
# The small model's own template has no tools.
TEMPLATE = """\
{%- if tools %}<|im_start|>system
Call one of these tools: {{ tools | tojson }}<|im_end|>
{% endif %}
{%- for message in messages %}<|im_start|>{{ message.role }}
{{ message.content or '' }}
{%- for call in message.tool_calls or [] %}<tool_call>
{"name": "{{ call.function.name }}", "arguments": {{ call.function.arguments | tojson }}}
</tool_call>{% endfor %}<|im_end|>
{% endfor %}
{%- if add_generation_prompt %}<|im_start|>assistant
{% endif %}"""
CITY = {"type": "object", "properties": {"city": {"type": "string", "enum": ["Paris"]}}, "required": ["city"]}
WEATHER = {"type": "function", "function": {"name": "weather", "parameters": CITY}}
# So small a model calls a tool only once it has seen that done.
ASKED = {"role": "user", "content": "What is the weather in Paris?"}
CALL = {"id": "1", "type": "function", "function": {"name": "weather", "arguments": '{"city": "Paris"}'}}
SHOWN_HOW = [ASKED, {"role": "assistant", "tool_calls": [CALL]}, ASKED]
TAKING_TURNS = {name: light_service(name, 8100 + index, gpu_mib=15000) for index, name in enumerate("abc")}


def declare(project, services, gateway=GATEWAY):
    for host in services:
        install_light_server(host)
    project.inventory(services, hostctl_runtimes=RUNTIMES, hostctl_gateway=gateway)


def who_answers(client, model, **options):
    return answer(client, model, **options).model


def streamed(client, model):
    """The last piece says that the stream is whole."""
    pieces = list(answer(client, model, stream=True, max_tokens=4))
    assert pieces[-1].choices[0].finish_reason
    return pieces[-1].model


def metrics(host, path="/metrics"):
    text = host.output(f"curl -sf -H 'x-api-key: {KEY}' http://127.0.0.1:4000{path}")
    return {line.rpartition(" ")[0]: float(line.split()[-1]) for line in text.splitlines() if not line.startswith("#")}


def loads(host):
    return sum(count for name, count in metrics(host).items() if name.startswith("hostctl_wakes_total"))


def main_pid(host):
    return host.unit("hostctl-gateway")["MainPID"]


def test_one_address_for_two_hosts_and_nothing_is_cut(lab, project, tmp_path):
    near, far = lab.boot("near", "far", hardware="dankserver")
    near.write("/srv/tools.jinja", TEMPLATE)
    arguments = {"ctx-size": 1024, "chat-template-file": "/srv/tools.jinja"}
    chat = llama_service(8000, ["rtx3090"], aliases=["default"], served_name="smol", api_key=ENGINE_KEY, args=arguments)
    broken = light_service("broken", 8000, state="disabled", aliases=["default"])
    services = {
        near: {"chat": chat, "next": chat | {"state": "disabled", "served_name": "smol-2"}, "broken": broken},
        far: {
            "embed": llama_service(8000, args={"ctx-size": 256, "embeddings": True, "pooling": "mean"}),
            **TAKING_TURNS,
        },
    }
    near.run("touch /srv/broken.broken")
    declare(project, services)

    assert f"gateway  install it at http://{near.address}:4000" in project.hostctl("deploy").stdout
    assert project.hostctl("deploy").stdout.count("nothing to change") == 2
    assert near.output(f"ps -o user:20= -p {main_pid(near)}") == "hostctl-gateway"

    check_openai(openai_client(far), openai_client(near))
    check_anthropic(anthropic.Anthropic(base_url=f"http://{far.address}:4000", api_key=KEY, max_retries=0))
    with pytest.raises(openai.AuthenticationError):
        openai_client(near, "wrong").models.list()

    wait_until(lambda: metrics(far).get('hostctl_wakes_total{outcome="loaded",service="a"}'))
    before = loads(far)
    with ThreadPoolExecutor(9) as pool:
        assert "".join(pool.map(partial(who_answers, openai_client(near)), "abc" * 3)) == "abc" * 3
    wait_until(lambda: metrics(far).get('hostctl_idles_total{reason="room",service="a"}'))
    assert loads(far) - before <= 3

    asks = [partial(streamed, openai_client(near), "default"), partial(who_answers, openai_client(far), "default")]
    with steady_traffic(*asks) as answered_by:
        assert "the weights are damaged" in project.hostctl("switch", "broken", "--yes", expect=1).stderr
        assert "warning" not in project.hostctl("switch", "next", "--yes").stderr
        old_pid = main_pid(near)
        keys = {"api_keys": {"webui": KEY, "agent": NEW_KEY}}
        project.write("inventory/group_vars/gpu_hosts.yml", {"hostctl_gateway": GATEWAY | keys})
        upgraded = project.hostctl("deploy", env=with_a_newer_library(tmp_path / "newer"))
        assert "upgrade it, change its keys" in upgraded.stdout
        wait_until(lambda: not near.succeeds(f"test -e /proc/{old_pid}"), 120)
    assert (answered_by[0], answered_by[-1]) == ("smol", "smol-2")
    assert who_answers(openai_client(far, NEW_KEY), "default") == "smol-2"

    readable = "/etc /run /usr/local /var/lib/hostctl /var/cache /proc/[0-9]*/cmdline"
    assert near.output(f"grep -rlsD skip 'sk-[l]ab-' {readable}", root=False, check=False) == ""
    assert not near.succeeds("journalctl | grep -q -e 'sk-[l]ab-' -e 'capital of [F]rance'")
    assert "sk-lab-" not in project.hostctl("history", "--json").stdout
    assert not near.succeeds("test -w /run/hostctl/helper.sock", root=False)

    project.write("inventory/group_vars/gpu_hosts.yml", {"hostctl_gateway": None})
    assert "gateway  remove it" in project.hostctl("deploy", "near").stdout
    leftovers = "find /etc/systemd /usr/local /var/lib/hostctl /var/cache /run/hostctl -name '*gateway*' -prune"
    assert near.output(f"{leftovers} | grep -v /agent-", check=False) == ""
    with pytest.raises(openai.InternalServerError, match="its host is down, or its gateway"):
        answer(openai_client(far), "default")


def check_openai(to_chat, to_others):
    """Each client talks to the gateway of the host that does not have the model."""
    assert {"chat", "default", "smol", "embed", "a"} <= {model.id for model in to_chat.models.list()}
    assert "Paris" in answer(to_chat, "default").choices[0].message.content
    pieces = [piece.choices[0].delta.content or "" for piece in answer(to_chat, "near/chat", stream=True)]
    assert "Paris" in "".join(pieces)
    assert len(pieces) > 3
    called = to_chat.chat.completions.create(
        model="chat", messages=SHOWN_HOW, tools=[WEATHER], tool_choice="required", temperature=0, max_tokens=60
    )
    assert json.loads(called.choices[0].message.tool_calls[0].function.arguments) == {"city": "Paris"}
    assert (
        "Paris"
        in to_chat.responses.create(model="chat", input=QUESTION, temperature=0, max_output_tokens=10).output_text
    )
    assert len(to_others.embeddings.create(model="embed", input="Paris").data[0].embedding) == 576
    sound = random.Random(0).randbytes(3 << 20)
    heard = to_others.audio.transcriptions.create(model="a", file=("speech.wav", sound))
    assert heard.text == f"a-inside {hashlib.sha256(sound).hexdigest()}"
    with pytest.raises(openai.NotFoundError, match="Choose from: a, b, c, chat"):
        answer(to_chat, "gpt-5")


def check_anthropic(client):
    request = {"model": "default", "messages": QUESTION, "max_tokens": 10, "extra_body": {"temperature": 0}}
    assert "chat" in [model.id for model in client.models.list()]
    assert "Paris" in client.messages.create(**request).content[0].text
    with client.messages.stream(**request) as stream:
        assert "Paris" in "".join(stream.text_stream)
    with pytest.raises(anthropic.NotFoundError, match="Choose from"):
        client.messages.create(**request | {"model": "gpt-5"})


def assert_one_is_loaded(host, name):
    assert [pid for held in host.holders().values() for pid in held] == [int(host.unit(name)["MainPID"])]


@pytest.mark.exhaustive
def test_swaps_under_traffic_and_through_faults(host, project):
    declare(project, {host: TAKING_TURNS | {"c": TAKING_TURNS["c"] | {"idle_timeout": "2s"}}})
    assert changes(project.playbook().stdout)["dankserver"] > 0
    assert project.hostctl("deploy").stdout.count("nothing to change") == 1
    client = openai_client(host)

    with steady_traffic(partial(who_answers, client, "a"), partial(who_answers, client, "b")) as answered_by:
        wait_until(lambda: {"a", "b"} <= set(answered_by), 120)
        project.hostctl("restart", "a", "--yes")

    with ThreadPoolExecutor() as pool:
        long_answer = pool.submit(who_answers, client, "c", extra_body={"until": "/srv/go"})
        wait_until(lambda: host.succeeds("find /tmp -name c.answering | grep -q ."))
        waiting = pool.submit(who_answers, client, "a")
        wait_until(lambda: metrics(host)['hostctl_requests_waiting{service="a"}'])
        host.run("touch /srv/go")
        assert (long_answer.result(), waiting.result()) == ("c", "a")

    assert who_answers(client, "c") == "c"
    wait_until(lambda: not any(host.holders().values()))
    wait_until(lambda: metrics(host).get('hostctl_idles_total{reason="timeout",service="c"}'))

    host.run("touch /srv/b.broken")
    for _ in range(2):
        with pytest.raises(openai.InternalServerError, match="the weights are damaged"):
            answer(client, "b")
    assert metrics(host)['hostctl_wakes_total{outcome="failed",service="b"}'] == 1
    host.run("rm /srv/b.broken")

    for cut in (partial(host.run, "systemctl kill -s KILL hostctl-gateway"), host.power_cut):
        assert who_answers(client, "a") == "a"
        host.run("touch /srv/c.slow")
        host.run(f"""curl -s -H 'x-api-key: {KEY}' -d '{{"model": "c"}}' 127.0.0.1:4000/v1/x >/dev/null 2>&1 &""")
        await_state(host, "c", "activating")
        cut()
        host.run("rm /srv/c.slow")
        client = openai_client(host)
        assert who_answers(client, "b") == "b"
        assert_one_is_loaded(host, "b")

    project.hostctl("free-gpu", "dankserver", "--yes")
    with pytest.raises(openai.InternalServerError, match="is held by"):
        answer(client, "a")


@pytest.mark.exhaustive
def test_restarts_cancellation_and_a_new_port(host, project):
    services = {host: {"chat": llama_service(8000, ["rtx3090"], args={"ctx-size": 8192, "parallel": 1})}}
    declare(project, services)
    project.hostctl("deploy")
    client = openai_client(host)

    with steady_traffic(partial(streamed, client, "chat"), partial(who_answers, client, "chat")):
        assert "warning" not in project.hostctl("restart", "chat", "--yes").stderr
        host.run("systemctl restart hostctl-gateway")

    with answer(client, "chat", stream=True, max_tokens=8000, extra_body={"ignore_eos": True}) as stream:
        next(stream)
        assert metrics(host, "/upstream/chat/metrics")["llamacpp:requests_processing"] == 1
    wait_until(lambda: metrics(host, "/upstream/chat/metrics")["llamacpp:requests_processing"] == 0, 20)

    declare(project, services, GATEWAY | {"port": 22})
    assert "the gateway's port, 22, is taken" in project.hostctl("deploy", expect=1).stderr
    assert who_answers(client, "chat") == "small"
    declare(project, services, GATEWAY | {"port": 4001})
    assert "move it to 0.0.0.0, port 4001" in project.hostctl("deploy").stdout
    assert who_answers(openai_client(host, port=4001), "chat") == "small"

    host.run("systemctl stop hostctl-gateway.socket")
    assert "gateway  start it" in project.hostctl("deploy").stdout
    assert who_answers(openai_client(host, port=4001), "chat") == "small"
