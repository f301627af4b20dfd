"""A real llama.cpp, deployed on this machine's own card: `make test-gpu`. machine.py says what it needs."""

import re

import pytest

from tests.lab.system import run
from tests.real_gpu.machine import PORT, PREFIX, complete, longest_gap_s, this_machine

pytestmark = pytest.mark.real_gpu
LONG_PROMPT = "x" * 3800
Q8 = {"cache-type-k": "q8_0", "cache-type-v": "q8_0"}
# The rule was fitted to none of these models.
UNSEEN = [
    ("nemo", {"ctx-size": 16384}),
    ("nemo", {"ctx-size": 49152, "cache-type-k": "q4_0", "cache-type-v": "q4_0", "ubatch-size": 1024}),
    ("nemo", {"ctx-size": 12288, "gpu-layers": 10}),
    ("nemo", {"ctx-size": 12288, "n-cpu-ffn": 8}),
    ("qwen", {"ctx-size": 24576, "parallel": 3}),
    ("qwen", {"ctx-size": 12288, "flash-attn": "off"}),
    ("qwen", {"ctx-size": 65536, "ubatch-size": 256} | Q8),
    ("gemma", {"ctx-size": 98304}),
    ("gemma", {"ctx-size": 20480, "swa-full": True, "ubatch-size": 1024}),
    ("sparse", {"ctx-size": 16384}),
    ("sparse", {"ctx-size": 49152, "ubatch-size": 1024} | Q8),
    ("sparse", {"ctx-size": 16384, "n-cpu-moe": 3}),
]
MOST_UNDER_PERCENT = 0.5
MOST_OVER_PERCENT = 3
CHAT = {"model": "qwen", "args": {"ctx-size": 8192}}
KEY = "the-real-gpu-test-key"


@pytest.fixture(scope="module")
def machine():
    with this_machine() as machine:
        if machine is None:
            pytest.skip("this machine has no GPU")
        yield machine


def model_mib(fit):
    return sum(fit["need"][f"{part}_mib"] for part in ("weights", "kv_cache", "state"))


def tokens_per_s(port=PORT):
    return complete(port, tokens=16)["predicted_per_second"]


@pytest.mark.parametrize(("model", "args"), UNSEEN, ids=str)
def test_fit_agrees_with_the_driver(machine, model, args):
    machine.deploy(chat={"model": model, "args": args})
    assert complete(prompt=LONG_PROMPT, tokens=8)["prompt_n"] > len(LONG_PROMPT)

    predicted = machine.fit("chat")["need"]["total_mib"]
    held = machine.held_mib("chat")

    error_percent = (predicted - held) / held * 100
    print(f"FIT {model} {args}: predicted {predicted:.0f} MiB, held {held} MiB, {error_percent:+.2f}%")
    assert -MOST_UNDER_PERCENT <= error_percent <= MOST_OVER_PERCENT


def test_two_services_share_the_card(machine):
    machine.deploy(chat=CHAT, other={"model": "gemma", "port": PORT + 1, "args": {"ctx-size": 8192}})

    for name, port in (("chat", PORT), ("other", PORT + 1)):
        assert complete(port)
        assert machine.held_mib(name) > model_mib(machine.fit(name))
    assert machine.project.json("check", "--live")["findings"] == []


def test_a_spill_is_refused_or_else_rolled_back(machine):
    machine.deploy()
    machine.declare(chat=CHAT)
    before = machine.fit("chat")
    need = round(before["need"]["total_mib"])

    with machine.leaving_free(need + 200):
        assert "moves part of it to the CPU" in machine.hostctl("deploy", "--yes", expect=1)
    with machine.leaving_free(need - 500):
        machine.declare(chat=CHAT | {"memory": "2 GiB"})
        assert "of it runs on the CPU" in machine.hostctl("deploy", "--yes", expect=1)

    assert complete() is None
    assert machine.fit("chat")["measured"] == before["measured"]


def test_a_start_with_no_layer_on_the_card_is_rolled_back(machine):
    machine.deploy(chat=CHAT)
    wrapper = machine.folder / "llama-server"
    wrapper.write_text(f'#!/bin/sh\nLLAMA_ARG_N_GPU_LAYERS=0 exec {machine.server} "$@"\n')
    wrapper.chmod(0o755)
    machine.runtimes["wrapped"] = machine.runtimes["llama"] | {"path": str(wrapper)}
    machine.declare(chat=CHAT | {"runtime": "wrapped"})

    assert "of it runs on the CPU" in machine.hostctl("deploy", "--yes", expect=1)

    machine.declare(chat=CHAT)
    assert complete()
    assert machine.held_mib("chat") > model_mib(machine.fit("chat"))


@pytest.mark.parametrize("placement", [{}, {"gpu-layers": 999}], ids=str)
def test_the_context_that_fit_recommends_loads_whole(machine, placement):
    machine.declare(chat={"model": "nemo", "args": {"ctx-size": 4096} | placement})
    longest = machine.fit("chat")["placements"][0]["longest_context"]

    machine.deploy(chat={"model": "nemo", "args": {"ctx-size": longest} | placement})

    assert complete(prompt=LONG_PROMPT)
    predicted = machine.fit("chat")["need"]["total_mib"]
    held = machine.held_mib("chat")
    print(f"FIT {longest} tokens: predicted {predicted:.0f} MiB, held {held} MiB, {tokens_per_s():.0f} tokens/s")
    # One layer on the CPU would be 4% of it.
    assert held > predicted * 0.99


def test_a_model_that_does_not_fit_says_what_share_is_on_the_cpu(machine):
    machine.declare(chat={"model": "nemo", "args": {"ctx-size": 4096}})
    too_long = machine.fit("chat")["placements"][0]["longest_context"] * 5 // 4

    plan = machine.deploy(chat={"model": "nemo", "args": {"ctx-size": too_long}})

    service = machine.service("chat")
    planned = int(re.search(r"about (\d+)% of it on the CPU", plan)[1])
    reported = int(re.search(r"about (\d+)% of its model is on the CPU", " ".join(service["remarks"]))[1])
    print(f"SHARE planned {planned}%, status {reported}%")
    assert service["actual"] == "ready"
    assert reported == pytest.approx(planned, abs=6)


def test_a_start_that_runs_out_of_memory_is_rolled_back(machine):
    machine.deploy(chat=CHAT)
    huge = {"state": "disabled", "model": "nemo", "args": {"ctx-size": 4096, "gpu-layers": 999}}
    machine.declare(chat=CHAT, huge=huge)
    huge["args"]["ctx-size"] = machine.fit("huge")["placements"][0]["longest_context"] * 5 // 4
    machine.declare(chat=CHAT, huge=huge)
    assert "[does-not-fit]" in machine.hostctl("switch", f"{PREFIX}huge", "--yes", expect=None)
    assert machine.service("huge")["actual"] != "ready"
    machine.declare(chat=CHAT, huge=huge | {"memory": "4 GiB"})

    def switch():
        assert "out of memory" in machine.hostctl("switch", f"{PREFIX}huge", "--yes", expect=1)

    print(f"ROLLBACK a client had no answer for {longest_gap_s(switch):.1f} s")
    assert machine.service("chat")["actual"] == "ready"


def test_a_service_with_a_key_has_the_card_again_after_a_trial_a_rollback_and_a_loan(machine):
    chat = CHAT | {"api_key": KEY}
    other = {"state": "disabled", "model": "gemma", "args": {"ctx-size": 8192}}
    machine.deploy(chat=chat, other=other)
    written = machine.project.read("inventory/host_vars/here.yml")
    held = machine.held_mib("chat")
    unit = run("systemctl", "cat", f"{PREFIX}chat")
    assert "\nGroup=" in unit
    assert "\nTemporaryFileSystem=" in unit
    assert held > model_mib(machine.fit("chat"))

    def assert_chat_is_as_it_was():
        assert machine.held_mib("chat") == pytest.approx(held, rel=0.02)
        assert complete(key=KEY)
        assert complete() is None
        assert machine.project.read("inventory/host_vars/here.yml") == written
        machine.hostctl("status", "--check")

    assert_chat_is_as_it_was()

    machine.hostctl("try", f"{PREFIX}other", "--yes")
    assert complete()
    assert machine.held_mib("other") > model_mib(machine.fit("other"))
    assert machine.held_mib("chat") == 0
    machine.hostctl("try", "--end", f"{PREFIX}other", "--yes")
    assert machine.held_mib("other") == 0
    assert_chat_is_as_it_was()

    machine.deploy(chat=chat | {"args": {"ctx-size": 32768}}, other=other)
    assert machine.held_mib("chat") > held * 1.3
    machine.hostctl("rollback", f"{PREFIX}chat", "--yes")
    assert_chat_is_as_it_was()

    with machine.lending(free_mib=1024):
        machine.hostctl("status", expect=None)
        (borrower,) = (holder for holder in machine.status()["gpus"][0]["holders"] if not holder["desktop"])
        assert borrower["memory_mib"] > machine.card["memory_total_mib"] - held
        assert complete(key=KEY) is None
    assert machine.status()["gpus"][0]["hold"] is None
    assert_chat_is_as_it_was()
