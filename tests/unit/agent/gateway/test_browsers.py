"""The headers are those that a browser sends. It adds Sec-Fetch-* only over HTTPS and to loopback."""

import base64

import pytest

from tests.unit.agent.gateway.fake_fleet import KEY

PASSWORD = {"Authorization": "Basic " + base64.b64encode(f"me:{KEY}".encode()).decode()}
ELSEWHERE = {"Origin": "http://news.example"}


async def send(host, headers, method="POST"):
    async with host.fleet.client.request(method, f"{host.url}/upstream/chat/x", headers=headers) as response:
        return response.status


@pytest.mark.parametrize("keys", [{}, {"webui": KEY}])
async def test_another_sites_page_loads_nothing_even_with_the_remembered_password(fleet, keys):
    host = await fleet.host()
    host.configure(keys=keys)
    engine = await host.add("chat", on_demand=True)

    for method, headers in (
        ("POST", ELSEWHERE),
        ("POST", {"Origin": "null"}),
        ("POST", {"Origin": "http://127.0.0.1:8080", "Sec-Fetch-Site": "same-site"}),
        ("POST", {"Sec-Fetch-Site": "cross-site", "Sec-Fetch-Dest": "document"}),
        ("GET", {"Sec-Fetch-Site": "cross-site", "Sec-Fetch-Dest": "image"}),
        ("OPTIONS", {**ELSEWHERE, "Access-Control-Request-Headers": "authorization"}),
    ):
        assert await send(host, {**PASSWORD, **headers}, method) == 403
    assert (host.loads, engine.requests) == ([], [])

    for method, headers in (
        ("POST", {"Origin": host.url}),
        ("POST", {"Origin": "https://proxy.example", "Sec-Fetch-Site": "same-origin"}),
        ("GET", {"Sec-Fetch-Site": "cross-site", "Sec-Fetch-Dest": "document"}),
        ("POST", {"Origin": "app://editor", "Authorization": f"Bearer {KEY}"}),
        ("POST", {"Origin": "app://editor", "x-api-key": KEY}),
    ):
        assert await send(host, {**PASSWORD, **headers}, method) == 200


async def test_a_services_own_page_works_through_another_open_gateway(fleet):
    near = await fleet.host("near")
    far = await fleet.host("far")
    await far.add("chat")
    far.configure(keys={}, is_open=True)
    near.configure(keys={}, is_open=True, peers=[far])

    assert await send(near, {"Origin": near.url}) == 200
    assert await send(near, ELSEWHERE) == 403


async def test_only_a_gateway_with_keys_or_an_open_one_answers_to_a_public_name(fleet):
    host = await fleet.host()
    await host.add("chat")
    public = {"Host": "llm.example:4000"}
    assert await host.ask("chat", headers=public) == "box/chat"
    host.configure(keys={}, is_open=True)
    assert await host.ask("chat", headers=public) == "box/chat"

    host.configure(keys={})

    status, message = await host.ask("chat", headers=public)
    assert status == 403
    assert "not to 'llm.example'. Give hostctl_gateway api_keys" in message
    for name in ("localhost:4000", "127.0.0.1", "[::1]:4000", "box", "Host.Docker.Internal:4000"):
        assert await host.ask("chat", headers={"Host": name}) == "box/chat"
