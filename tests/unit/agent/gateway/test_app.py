import asyncio
import base64
import io
import logging

import aiohttp
import pytest

from hostctl.agent.messages.holds import Hold
from hostctl.agent.state.holds import save_hold
from tests.unit.agent.gateway.fake_fleet import KEY, until

HEAD = f"POST /v1/chat/completions HTTP/1.1\r\nHost: x\r\nx-api-key: {KEY}\r\n"


async def send_raw(host, text):
    """The first line of the answer, which is empty if the gateway hangs up."""
    reader, writer = await asyncio.open_connection("127.0.0.1", host.port)
    writer.write(text.encode(errors="surrogateescape"))
    line = await reader.readline()
    writer.close()
    return line.decode()


async def test_without_a_valid_key_nothing_is_listed_loaded_or_proxied(fleet):
    host = await fleet.host()
    engine = await host.add("chat", on_demand=True)

    for path in ("/v1/models", "/v1/models/chat", "/metrics", "/hostctl/offers", "/upstream/chat/", "/x?model=chat"):
        for headers in ({}, {"x-api-key": "wrong"}, {"Authorization": "Basic !"}, {"X-Hostctl-Forwarded": "1"}):
            assert (await host.get(path, headers)).status == 401

    assert (await host.get("/health", {})).status == 200
    assert (host.loads, engine.requests) == ([], [])
    password = base64.b64encode(f"me:{KEY}".encode()).decode()
    for headers in ({"Authorization": f"bearer {KEY}"}, {"X-API-Key": KEY}, {"Authorization": f"Basic {password}"}):
        assert (await host.get("/v1/models", headers)).status == 200


async def test_new_keys_hold_from_the_next_request(fleet):
    host = await fleet.host()
    await host.add("chat")
    assert await host.ask("chat") == "box/chat"

    host.configure(keys={"agent": "new"})

    assert (await host.ask("chat"))[0] == 401
    assert await host.ask("chat", key="new") == "box/chat"
    assert host.metric("hostctl_requests_total", service="chat", key="agent", code="200") == 1


async def test_only_the_name_and_the_key_are_changed(fleet):
    host = await fleet.host()
    engine = await host.add("chat", aliases=("gpt-4o",), served_name="org/real", api_key="its-own", prefix="/llm")
    body = b'{ "n": 1.10, "tools": [{"model": "x"}],\n"model" : "%b", "s": "\\u00e9"}'
    headers = {"x-api-key": KEY, "anthropic-version": "1", "Host": "elsewhere.example"}

    await fleet.client.post(f"{host.url}/v1/messages?a=%2B&model=gpt-4o", data=body % b"gpt-4o", headers=headers)

    ((path, sent_headers, sent),) = engine.requests
    assert (path, sent) == ("/llm/v1/messages?a=%2B&model=org%2Freal", body % b"org/real")
    assert (sent_headers["Authorization"], sent_headers["anthropic-version"]) == ("Bearer its-own", "1")
    assert sent_headers["Host"] == f"127.0.0.1:{engine.port}"
    assert KEY not in str(sent_headers)


async def test_a_large_body_passes_whole_with_its_length(fleet):
    host = await fleet.host()
    engine = await host.add("chat", served_name="real")
    body = b'{"image": "' + b"x" * (2 << 20) + b'", "model": "%b"}'

    await fleet.client.post(f"{host.url}/v1/x", data=io.BytesIO(body % b"chat"), headers={"x-api-key": KEY})

    ((_, headers, sent),) = engine.requests
    assert sent == body % b"real"
    assert headers["Content-Length"] == str(len(sent))


async def test_an_engine_that_the_inventory_does_not_name_is_asked_once(fleet):
    host = await fleet.host()
    engine = await host.add("mine", served_name=None)

    await host.ask("mine")
    await host.ask("mine")

    assert [body for _, _, body in engine.requests] == [b"", *[b'{"model": "its-own-name"}'] * 2]


async def test_an_unknown_model_is_told_the_names(fleet):
    host = await fleet.host()
    await host.add("chat", aliases=("default",), served_name="org/real")

    assert await host.ask("nope") == (404, "There is no model named 'nope'. Choose from: chat, default, org/real.")
    assert (await (await host.get("/v1/models/org/real")).json())["id"] == "org/real"
    assert (await host.get("/v1/models/nope")).status == 404


async def test_upstream_reaches_the_services_own_paths_and_nothing_else(fleet):
    host = await fleet.host()
    engine = await host.add("chat")
    other = await host.add("other")

    assert (await host.get("/upstream/chat")).headers["Location"] == "/upstream/chat/"
    assert (await host.get("/upstream/box/chat/moved")).headers["Location"] == "/upstream/box/chat/there"
    elsewhere = f"127.0.0.1:{other.port}"
    for target in (f"/upstream/chat//{elsewhere}/a", f"http://{elsewhere}/upstream/chat/../other/b"):
        assert " 200 " in await send_raw(
            host, f"GET {target} HTTP/1.1\r\nHost: {elsewhere}\r\nx-api-key: {KEY}\r\n\r\n"
        )
    assert (await host.get(f"/upstream/{elsewhere}/")).status == 404

    assert [path for path, _, _ in engine.requests] == ["/moved", f"//{elsewhere}/a", "/../other/b"]
    assert other.requests == []


async def test_a_stream_is_not_buffered_and_a_client_that_leaves_cancels_it(fleet):
    host = await fleet.host()
    engine = await host.add("chat")

    response = await host.post("chat", "/slow")
    assert await response.content.readline() == b"first\n"
    response.close()

    await until(lambda: engine.cancelled == 1)
    assert host.app.routes.services["chat"].answering == 0
    assert host.metric("hostctl_requests_total", service="chat", key="webui", code="499") == 1


async def test_half_an_answer_does_not_end_like_a_whole_one(fleet):
    host = await fleet.host()
    engine = await host.add("chat")
    response = await host.post("chat", "/slow")

    engine.stop()

    with pytest.raises(aiohttp.ClientPayloadError):
        await response.read()


async def test_a_service_that_is_down_gives_the_cause(fleet):
    host = await fleet.host()
    (await host.add("chat", gpus=("rtx3090",))).stop()
    assert "nothing answers on its port" in (await host.ask("chat"))[1]

    save_hold(host.paths, Hold(gpu="rtx3090", pci=None, by="alice", time="2026-01-01T00:00:00Z", reason="training"))

    async with host.post("chat") as response:
        assert (response.status, response.headers["Retry-After"]) == (503, "5")
        assert "GPU rtx3090 is held" in (await response.json())["error"]["message"]


async def test_bad_requests_get_a_quick_refusal_and_leave_nothing_behind(fleet, monkeypatch, caplog):
    monkeypatch.setattr("hostctl.agent.gateway.bodies.PATIENCE_S", 0.02)
    monkeypatch.setattr("hostctl.agent.gateway.bodies.MOST_BYTES_HELD", 30)
    host = await fleet.host()
    engine = await host.add("chat")
    refusals = {
        f"Content-Length: {101 << 20}\r\n\r\n": 413,
        "Content-Length: 100\r\n\r\n{": 408,
        f"Content-Length: 40\r\n\r\n{'x' * 40}": 429,
        "Content-Length: 2\r\n\r\n{}": 400,
        'Content-Length: 15\r\n\r\n{"model":"chat"': 400,
        "Content-Encoding: gzip\r\nContent-Length: 2\r\n\r\nxx": 415,
        "Transfer-Encoding: chunked\r\n\r\nmy secret prompt\r\n": 400,
        "my secret prompt\r\n\r\n": 400,
    }

    with caplog.at_level(logging.DEBUG, "aiohttp.server"):
        for rest, status in refusals.items():
            assert f" {status} " in await send_raw(host, HEAD + rest), rest

        for line, status in {"GET /upstream/chat/\udcff": 400, "CONNECT 127.0.0.1:1": 405}.items():
            assert f" {status} " in await send_raw(host, HEAD.replace("POST /v1/chat/completions", line) + "\r\n")

    assert "secret" not in caplog.text
    assert engine.requests == []
    assert await host.ask("chat") == "box/chat"


async def test_a_body_of_unknown_length_is_refused_at_the_limit(fleet, monkeypatch):
    monkeypatch.setattr("hostctl.agent.gateway.bodies.LARGEST_BODY", 8)
    host = await fleet.host()

    assert " 413 " in await send_raw(host, f"{HEAD}Transfer-Encoding: chunked\r\n\r\n9\r\n123456789\r\n")
    assert " 100 " in await send_raw(host, f"{HEAD}Expect: 100-continue\r\nContent-Length: 5\r\n\r\n")


async def test_dribbled_headers_are_refused_and_a_long_answer_is_not(fleet, monkeypatch):
    host = await fleet.host()
    engine = await host.add("chat")
    reader, writer = await asyncio.open_connection("127.0.0.1", host.port)
    writer.write(f"{HEAD.replace('/v1/chat/completions', '/slow?model=chat')}\r\n".encode())
    await reader.readuntil(b"first\n")
    monkeypatch.setattr("hostctl.agent.gateway.connections.HEADER_TIMEOUT_S", 0.02)

    assert " 408 " in await send_raw(host, HEAD)
    engine.finish.set()
    await reader.readuntil(b"last\n\r\n0\r\n\r\n")
    writer.write(HEAD.encode())
    assert b" 408 " in await reader.readline()
    writer.close()


async def test_connections_without_a_key_give_way_and_those_with_one_do_not(fleet, monkeypatch):
    monkeypatch.setattr("hostctl.agent.gateway.connections.MOST_CONNECTIONS", 1)
    host = await fleet.host()
    engine = await host.add("chat")
    reader, writer = await asyncio.open_connection("127.0.0.1", host.port)
    writer.write(b"GET /health HTTP/1.1\r\nHost: x\r\n\r\n")
    await reader.readuntil(b"}")

    long_answer = await host.post("chat", "/slow")

    assert b" 429 " in await reader.readline()
    assert await host.ask("chat") == (429, "1 connections are open already. Try again shortly.")
    engine.finish.set()
    assert await long_answer.read() == b"first\nlast\n"
    writer.close()


async def test_a_gateway_that_is_leaving_finishes_its_answers(fleet):
    host = await fleet.host()
    engine = await host.add("chat")
    response = await host.post("chat", "/slow")

    stopping = asyncio.create_task(host.stop())
    await until(lambda: host.listener.fileno() == -1)
    engine.finish.set()

    assert await response.read() == b"first\nlast\n"
    await stopping
