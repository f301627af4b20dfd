import asyncio
import os
from types import SimpleNamespace

from hostctl.agent.messages.failure import Failure, FailureCode
from hostctl.agent.routing.usage import claim_if_quiet, last_used
from hostctl.agent.state.documents import write_document
from hostctl.agent.state.start_status import StartOutcome, StartStatus
from hostctl.agent.state.trials import TrialEnding, forget_trial, write_ending
from tests.unit.agent.gateway.fake_fleet import until


async def on_demand(fleet, names, **keys):
    host = await fleet.host()
    for name in names:
        await host.add(name, on_demand=True, **keys)
    return host


async def test_nine_requests_for_three_models_take_three_loads(fleet):
    host = await on_demand(fleet, "abc")
    host.may_load.clear()
    asking = [host.ask_later(name) for name in "abc" * 3]
    await until(lambda: sum(map(host.waiting, "abc")) == 9)

    host.may_load.set()

    assert await asyncio.gather(*asking) == [f"box/{name}" for name in "abc" * 3]
    assert sorted(host.loads) == ["a", "b", "c"]
    assert host.metric("hostctl_wakes_total", service="b", outcome="loaded") == 1
    assert host.metric("hostctl_idles_total", service=host.loads[0], reason="room") == 1
    assert host.metric("hostctl_request_wait_seconds_count", service="c", key="webui") == 3


async def test_a_long_answer_is_not_displaced_and_a_steady_stream_starves_nobody(fleet, monkeypatch):
    host = await on_demand(fleet, "ab")
    long_answer = await host.post("a", "/slow")
    other = host.ask_later("b")
    await until(lambda: host.app.scheduler._wake_states["b"].blocked_by)
    assert await host.ask("a") == "box/a"

    monkeypatch.setattr("hostctl.agent.gateway.turns.LONGEST_TURN_S", 0)
    late = host.ask_later("a")
    await until(lambda: host.waiting("a"))
    assert host.loads == ["a"]
    host.engines["a"].finish.set()

    assert await long_answer.read() == b"first\nlast\n"
    assert (await other, await late) == ("box/b", "box/a")
    assert host.loads == ["a", "b", "a"]


async def test_two_models_that_are_answering_by_turns_do_not_starve_one_that_needs_the_room_of_both(fleet, monkeypatch):
    monkeypatch.setattr("hostctl.agent.gateway.turns.LONGEST_TURN_S", 0)
    host = await on_demand(fleet, ["a", "b", "big"])
    host.app.routes.refresh()
    for name in "ab":
        await host.engines[name].start()
        host.app.routes.services[name].note_loaded(True)
    long_answers = [await host.post(name, "/slow") for name in "ab"]
    big = host.ask_later("big")
    await until(lambda: host.app.scheduler._wake_states["big"].blocked_by)
    late = host.ask_later("a")
    await until(lambda: host.waiting("a"))

    host.engines["a"].finish.set()
    await until(lambda: host.last_busy == ("b",) and not host.app.scheduler._waking)
    host.engines["b"].finish.set()

    assert [await answer.read() for answer in long_answers] == [b"first\nlast\n"] * 2
    assert (await big, await late) == ("box/big", "box/a")
    assert host.loads == ["big", "a"]


async def test_a_failed_load_is_not_retried_until_a_change_and_the_others_work(fleet):
    host = await on_demand(fleet, "ab")
    host.failures["a"] = Failure("its process exited", FailureCode.EXITED, log_tail=("bad magic",))
    refusal = (503, "box/a is not available: its process exited\nbad magic")

    assert await asyncio.gather(host.ask("a"), host.ask("a")) == [refusal] * 2
    assert await host.ask("b") == "box/b"
    async with host.post("a") as response:
        assert 1 < int(response.headers["Retry-After"]) <= 30
    assert host.loads == ["a", "b"]

    host.failures.clear()
    host.publish()
    assert await host.ask("a") == "box/a"


async def test_the_rest_after_a_missing_mount_stays_short(fleet):
    host = await on_demand(fleet, "a")
    host.failures["a"] = Failure("/mnt/models is not mounted", FailureCode.NOT_MOUNTED)

    async with host.post("a") as response:
        assert 1 < int(response.headers["Retry-After"]) <= 15


async def test_requests_wait_for_the_end_of_a_trial_which_has_no_journal(fleet):
    host = await fleet.host()
    await host.add("a")
    trial = SimpleNamespace(id="1")
    write_ending(host.paths, trial, TrialEnding("me", "the trial was ended"))
    host.publish(paused=["a"])
    host.paths.journal.unlink()

    asking = host.ask_later("a")
    await until(lambda: host.waiting("a") or asking.done())
    assert not asking.done()

    forget_trial(host.paths, trial)
    assert await asking == "box/a"


async def test_a_shutdown_that_cuts_a_change_off_ends_the_wait_for_it(fleet):
    host = await fleet.host()
    await host.add("a")
    host.publish(paused=["a"])
    (host.paths.root / "run/nologin").touch()
    asking = host.ask_later("a")
    await until(lambda: host.waiting("a"))

    await host.stop()

    assert await asking == (503, "a is not available: its host is shutting down.")


async def test_a_missing_helper_is_an_error_and_not_a_wait(fleet):
    host = await on_demand(fleet, "a")
    host.files.helper_socket.unlink(missing_ok=True)

    assert "helper did not answer" in (await host.ask("a"))[1]
    async with host.post("a") as response:
        assert int(response.headers["Retry-After"]) <= 2


async def test_the_queue_is_limited_and_a_client_that_leaves_frees_its_place(fleet, monkeypatch):
    monkeypatch.setattr("hostctl.agent.gateway.scheduler.MOST_WAITING", 1)
    host = await on_demand(fleet, "a")
    host.may_load.clear()
    first = host.ask_later("a")
    await until(lambda: host.waiting("a"))
    assert (await host.ask("a"))[0] == 429

    first.cancel()
    await until(lambda: not host.waiting("a"))
    host.may_load.set()

    assert await host.ask("a") == "box/a"
    assert host.loads == ["a"]


async def test_polling_neither_wakes_a_model_nor_keeps_it_awake(fleet):
    host = await on_demand(fleet, "a")
    polled = ["/v1/models", "/health", "/metrics", "/upstream/a/health", "/upstream/a/metrics", "/metrics?model=a"]
    assert [(await host.get(path)).status for path in polled] == [200, 200, 200, 503, 503, 200]
    assert host.loads == []

    await host.ask("a")
    used = last_used(host.paths, "a")

    assert {(await host.get(path)).status for path in polled} == {200}
    assert last_used(host.paths, "a") == used


async def test_a_model_is_idled_only_after_its_last_answer(fleet):
    host = await on_demand(fleet, "a", idle_timeout=0.02)
    long_answer = await host.post("a", "/slow")
    await asyncio.sleep(0.05)
    await host.app.scheduler.idle_the_unused()
    host.engines["a"].finish.set()
    assert await long_answer.read() == b"first\nlast\n"

    await until(lambda: host.metric("hostctl_idles_total", service="a", reason="timeout"))

    assert host.engines["a"].server is None
    assert await host.ask("a") == "box/a"


async def test_a_model_that_was_stopped_unseen_is_woken_again(fleet):
    host = await on_demand(fleet, "a")
    await host.ask("a")

    host.engines["a"].stop()
    # A server that hangs up only after a request was sent may have been brought down by it, which is another case.
    await until(lambda: not host.engines["a"].http.connections)

    assert await host.ask("a") == "box/a"


async def test_requests_wait_through_a_switch_and_follow_the_name(fleet):
    host = await fleet.host()
    old = await host.add("old", aliases=("default",))
    running = await host.post("default", "/slow")
    host.publish(paused=["old"])
    held = host.ask_later("default")
    await until(lambda: host.waiting("old"))
    with claim_if_quiet(host.paths, "old") as is_quiet:
        assert not is_quiet

    old.finish.set()
    assert await running.read() == b"first\nlast\n"
    with claim_if_quiet(host.paths, "old") as is_quiet:
        assert is_quiet
    del host.routes["old"]
    await host.add("new", aliases=("default",))

    assert await held == "box/new"


async def test_a_request_waits_while_root_has_claimed_its_service_and_a_pause_ends_with_its_journal(fleet):
    host = await fleet.host()
    await host.add("chat")
    with claim_if_quiet(host.paths, "chat"):
        held = host.ask_later("chat")
        await until(lambda: host.waiting("chat"))
        host.publish(paused=["chat"])

    host.paths.journal.unlink()

    assert await held == "box/chat"


async def test_a_request_that_crashes_its_engine_is_not_sent_again(fleet):
    host = await on_demand(fleet, "a")

    assert (await host.ask("a", path="/crash"))[0] == 502

    assert len(host.engines["a"].requests) == 1
    assert await host.ask("a") == "box/a"


async def test_an_idle_that_meets_the_lock_is_tried_again_without_a_new_timeout(fleet, monkeypatch):
    monkeypatch.setattr("hostctl.agent.gateway.scheduler._IDLE_AGAIN_S", 0)
    host = await on_demand(fleet, "a", idle_timeout=1000)
    await host.ask("a")
    await until(lambda: host.metric("hostctl_wakes_total", service="a", outcome="loaded"))
    host.idle_refusals.append(Failure("busy with a deploy", FailureCode.BUSY))

    for file in (host.files.usage_file("a"), host.paths.starts / "a.json"):
        os.utime(file, (1, 1))

    await until(lambda: host.engines["a"].server is None)
    assert host.idle_refusals == []


async def test_a_program_that_takes_the_port_of_a_service_that_is_down_gets_nothing(fleet):
    host = await fleet.host()
    stranger = await host.add("chat", is_own=True, api_key="secret")
    start_file = host.paths.starts / "chat.json"
    no_such_pid = 2**22 + 1
    write_document(start_file, StartStatus(StartOutcome.PROVED, "proved", pid=no_such_pid))

    status, message = await host.ask("chat")
    polled = await host.get("/upstream/chat/health")

    assert (status, polled.status, stranger.requests) == (503, 503, [])
    assert "it is not running" in message
    write_document(start_file, StartStatus(StartOutcome.PROVED, "proved", pid=os.getpid()))
    assert await host.ask("chat") == "box/chat"
