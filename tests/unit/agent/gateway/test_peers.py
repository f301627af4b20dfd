import asyncio

from hostctl.agent.messages.failure import Failure
from tests.unit.agent.gateway.fake_fleet import KEY, until


async def two_hosts(fleet):
    one, two = await fleet.host("one"), await fleet.host("two")
    one.configure(keys={"only-here": "local", "webui": KEY}, peers=[two])
    two.configure(peers=[one])
    return one, two


async def listed(host):
    return [model["id"] for model in (await (await host.get("/v1/models")).json())["data"]]


async def test_any_gateway_serves_the_fleet_with_the_clients_own_key(fleet):
    one, two = await two_hosts(fleet)
    await one.add("near")
    await two.add("far", on_demand=True, aliases=("default",))

    assert await one.ask("default") == "two/far"
    assert await listed(one) == await listed(two) == ["default", "far", "near"]
    assert (await one.get("/upstream/far/props")).status == 200
    status, message = await one.ask("far", key="local")
    assert (status, message[:50]) == (401, "From the gateway of two: That key is not one of th")
    assert one.metric("hostctl_requests_total", service="far", key="webui", code="200") is None
    assert two.metric("hostctl_requests_total", service="far", key="webui", code="200") == 2


async def test_a_host_that_is_down_is_remembered_through_a_restart(fleet):
    one, two = await two_hosts(fleet)
    await two.add("far")
    await listed(one)

    await two.stop()
    await one.stop()
    await one.start()

    assert await listed(one) == ["far"]
    status, message = await one.ask("far")
    assert (status, "its host is down" in message) == (503, True)


async def test_replicas_share_the_load_and_stand_in_for_each_other(fleet):
    one, two = await two_hosts(fleet)
    near = await one.add("chat", model="m")
    await two.add("chat", model="m")
    await listed(one)
    long_answer = await one.post("chat", "/slow")

    assert await one.ask("chat") == "two/chat"
    assert await one.ask("one/chat") == "one/chat"
    await two.stop()
    assert await one.ask("chat") == "one/chat"
    near.finish.set()
    await long_answer.read()


async def test_a_replica_stands_in_for_one_that_fails_to_load(fleet):
    one, two = await two_hosts(fleet)
    for host in (one, two):
        await host.add("chat", model="m", on_demand=True)
    one.failures["chat"] = Failure("it exited")
    await listed(one)

    assert await one.ask("chat") == "two/chat"


async def test_a_replica_stands_in_for_one_that_is_loading_again(fleet):
    one, two = await two_hosts(fleet)
    near = await one.add("chat", model="m")
    far = await two.add("chat", model="m")
    await listed(one)
    long_answer = await one.post("chat", "/slow")

    far.is_loading = True
    assert await one.ask("chat") == "one/chat"
    assert len(far.requests) == 1
    near.finish.set()
    await long_answer.read()

    near.is_loading = True
    assert await one.ask("chat") == (503, "Loading model")
    far.is_loading = False
    assert await one.ask("chat") == "two/chat"


async def test_gateways_that_each_think_the_other_has_a_model_do_not_loop(fleet):
    one, two = await two_hosts(fleet)
    for host in (one, two):
        await host.add("gone")
    await asyncio.gather(listed(one), listed(two))
    for host in (one, two):
        host.routes.clear()
        host.publish()

    assert (await one.ask("gone"))[0] == 404
    assert two.metric("hostctl_requests_total", service="", key="webui", code="404") == 1


async def test_an_address_that_leads_back_offers_nothing(fleet):
    one, two = await two_hosts(fleet)
    await one.add("chat")
    two.url = one.url
    one.configure(peers=[two])
    await listed(one)

    assert (await one.ask("two/chat"))[0] == 404


async def test_a_gateway_that_has_never_been_heard_is_soon_asked_again(fleet, monkeypatch):
    monkeypatch.setattr("hostctl.agent.gateway.peers._UNHEARD_PEER_S", 0.01)
    one = await fleet.host("one")
    two = await fleet.host("two")
    await two.add("far")
    await two.stop()
    one.configure(peers=[two])
    await until(lambda: "two" in one.app.peers.down)

    await two.start()

    await asyncio.wait_for(until(lambda: one.app.peers.offers({"two": two.url})), 10)
