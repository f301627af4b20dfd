"""The page and the metrics, from real gateways."""

import re
import time

from aiohttp import web
from prometheus_client.parser import text_string_to_metric_families

from hostctl.agent.messages.holds import Hold
from hostctl.agent.messages.observation import Actual
from hostctl.agent.messages.snapshot import GpuFigures, HolderFigures, HostSnapshot, RecentEvent, ServiceFigures
from hostctl.agent.state.documents import write_document
from hostctl.agent.state.holds import save_hold
from tests.unit.agent.gateway.fake_fleet import KEY, until

MARKUP = '<img src=x onerror="alert(1)">'
HOLDERS = (HolderFigures(unit="chat.service", memory_mib=2048), HolderFigures(unit="", programs=(MARKUP,)))
CARD = GpuFigures(name="card", total_mib=8192, used_mib=3072, temperature_c=61, holders=HOLDERS)


def write_snapshot(host, age_s=0, **states):
    services = tuple(ServiceFigures(name=name, actual=Actual(actual)) for name, actual in states.items())
    events = (RecentEvent(time="2026-01-02T03:04:05Z", text=MARKUP),)
    snapshot = HostSnapshot(taken_at=time.monotonic() - age_s, gpus=(CARD,), services=services, events=events)
    write_document(host.files.snapshot, snapshot)


async def read_page(host):
    """The page's words, without its tags."""
    main = (await (await host.get("/")).text()).partition("<main>")[2].partition("</main>")[0]
    return " ".join(re.sub("<[^>]*>", " ", main).split())


async def read_metrics(host):
    families = text_string_to_metric_families(await (await host.get("/metrics")).text())
    return {(each.name, *each.labels.values()): each.value for family in families for each in family.samples}


async def test_the_page_needs_a_key_keeps_names_as_text_and_wakes_nothing(fleet):
    host = await fleet.host()
    engine = await host.add("chat", aliases=("default",))
    await host.add("coder", on_demand=True)
    assert "No figures yet" in await read_page(host)
    write_snapshot(host, chat="ready", coder="idle", worker="failed")
    host.files.cache.mkdir(parents=True, exist_ok=True)

    assert [(await host.get(path, {})).status for path in ("/", "/hostctl/view")] == [401, 401]
    assert not host.files.last_look.exists()
    page = await read_page(host)
    await read_metrics(host)

    assert "3.0 of 8.0 GiB chat.service 2.0 GiB &lt;img" in page
    assert "size unknown 61 °C chat default ready open coder idle load and open worker down it is failed" in page
    assert page.count("&lt;img src=x") == 2
    assert (engine.requests, host.loads) == ([], [])
    assert host.files.last_look.exists()


async def test_a_models_state_does_not_wait_for_the_next_snapshot(fleet):
    host = await fleet.host()
    engine = await host.add("coder", on_demand=True, gpus=("card",))
    write_snapshot(host, coder="idle")
    host.may_load.clear()

    asking = host.ask_later("coder")
    await until(lambda: host.loads)
    assert "coder loading" in await read_page(host)
    host.may_load.set()
    await asking
    assert "coder ready" in await read_page(host)
    async with host.post("coder", "/slow"):
        assert "coder answering" in await read_page(host)
        engine.finish.set()
    save_hold(host.paths, Hold(gpu="card", pci=None, by="ada", time="2026-01-02T03:04:05Z", reason=None))
    assert "coder held" in await read_page(host)


async def test_another_host_is_shown_until_it_is_unreachable_and_then_with_its_age(fleet):
    near, far = await fleet.host("near"), await fleet.host("far")
    near.configure(peers=[far])
    await far.add("chat")
    write_snapshot(far, age_s=30, chat="ready")
    assert "chat ready" in await read_page(near)
    assert not any("far" in sample for sample in await read_metrics(near))

    far.configure(keys={"other": "another-key"})
    page = await read_page(near)
    assert "does not take your key" in page
    assert "chat" not in page

    await far.stop()
    page = await read_page(near)
    assert re.search(rf"Unreachable: its gateway at {far.url} does not answer. These figures are \d+ s old", page)
    assert "chat unknown" in page
    assert KEY not in page


async def test_a_figure_that_is_unknown_or_stale_is_absent(fleet):
    host = await fleet.host()
    assert await read_metrics(host) == {}

    write_snapshot(host, chat="ready", coder="idle", broken="failed", unread="unknown")
    metrics = await read_metrics(host)
    up = {labels[-1]: value for (name, *labels), value in metrics.items() if name == "hostctl_service_up"}
    assert up == {"chat": 1, "coder": 1, "broken": 0}
    assert {sample: value for sample, value in metrics.items() if "card" in sample} == {
        ("hostctl_gpu_up", "card", "box"): 1,
        ("hostctl_gpu_held", "card", "box"): 0,
        ("hostctl_gpu_memory_total_bytes", "card", "box"): 8 << 30,
        ("hostctl_gpu_memory_used_bytes", "card", "box"): 3 << 30,
        ("hostctl_gpu_temperature_celsius", "card", "box"): 61,
        ("hostctl_gpu_holder_memory_bytes", "card", "box", "chat.service"): 2 << 30,
    }

    write_snapshot(host, age_s=600, chat="ready")
    assert list(await read_metrics(host)) == [("hostctl_snapshot_age_seconds", "box")]
    assert "These figures are 10 min old" in await read_page(host)


async def test_tokens_and_the_first_token_are_counted_by_key_where_they_are_served(fleet):
    near, far = await fleet.host("near"), await fleet.host("far")
    near.configure(peers=[far])
    engine = await far.add("chat", on_demand=True)

    async def stream(request):
        response = web.StreamResponse(headers={"Content-Type": "text/event-stream"})
        await response.prepare(request)
        await response.write(b'data: {"timings":{"prompt_n":3,"predicted_n":20,"predicted_per_second":41.5}}\n\n')
        return response

    engine.handle = stream
    async with near.post("chat") as response:
        await response.read()
    await until(lambda: far.app.metrics.speeds)

    labels = {"service": "chat", "key": "webui"}
    assert far.metric("hostctl_tokens_total", kind="prompt", **labels) == 3
    assert far.metric("hostctl_tokens_total", kind="completion", **labels) == 20
    assert far.metric("hostctl_time_to_first_token_seconds_count", **labels) == 1
    assert near.metric("hostctl_tokens_total", kind="prompt", **labels) is None
    assert "41.5 tokens/s" in await read_page(near)
