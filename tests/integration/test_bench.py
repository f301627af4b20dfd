import pytest

from tests.lab.project import llama_service

KEY = "s3cr3t-bench-key"
ONE_TEST = ("--decode", "8", "--prefill", "none", "--concurrency", "none", "--repeats", "1", "--no-sanity")


def test_a_keyed_service_on_loopback_is_measured_and_compared_with_the_one_it_replaced(host, project):
    small = llama_service(8000, ["rtx3090"], api_key=KEY)
    services = {"small": small, "long": small | {"state": "disabled", "args": {"ctx-size": 768}}}
    project.inventory({host: services})
    project.hostctl("deploy")
    # It would reach the other service, which has the same port.
    assert "is not running" in project.hostctl("bench", "long", expect=1).stderr

    tests = ("--decode", "8", "--prefill", "100,4096", "--concurrency", "2", "--repeats", "1", "--answer-tokens", "4")
    result = project.json("bench", "small", *tests)

    decode, prefill, at_once = result["runs"]
    assert (decode["completion_tokens"], at_once["test"]) == (8, "2 x 8 at once")
    assert prefill["prompt_tokens"] == pytest.approx(100, abs=5)
    assert prefill["cached_tokens"] < 30, "only the chat template's opening"
    for run in result["runs"]:
        assert min(run["decode_tokens_per_s"], run["prefill_tokens_per_s"], run["first_token_s"]) > 0
    assert ["context size" in skipped["error"] for skipped in result["skipped"]] == [True]
    assert [bool(answer["answer"]) for answer in result["sanity"]] == [True] * 5
    assert (result["driver"].split()[0], "--ctx-size 512" in result["command"]) == ("NVIDIA", True)

    project.write("prompts.txt", "What is the capital of France?\n")
    own = ("--prompts", "prompts.txt", "--answer-tokens", "12")
    (asked,) = project.json("bench", "small", *own)["prompts"]
    assert 0 < asked["answer"]["completion_tokens"] <= 12

    project.hostctl("switch", "long", "--yes")
    compared = project.hostctl("bench", "long", "--against", "small", *ONE_TEST)

    assert "small cannot run together with long, so this uses its last recorded run" in compared.stderr
    assert all(words in compared.stdout for words in ("decode 8, tokens/s", "%", "+ --ctx-size 768"))
    assert all(words in project.read("docs/wiki/long on dankserver.md") for words in ("Side by side", result["build"]))
    both = project.hostctl("bench", "long", "--against", "small", *own, "--decode", "8", env={"COLUMNS": "80"})
    assert both.stdout.count("tokens in") == 2
    assert max(map(len, both.stdout.splitlines())) <= 80
    assert "France" not in project.read("docs/wiki/history/dankserver.jsonl")
    assert KEY not in project.read("docs/wiki/history/dankserver.jsonl")
    assert project.json("wiki", "--check")["problems"] == []


@pytest.mark.exhaustive
def test_two_services_that_run_together_are_both_measured_and_one_may_be_hand_written(host, project):
    server = f"/opt/lab/bin/llama-server -m /opt/lab/models/small.gguf --port 8001 -c 512 -dev none --api-key {KEY}"
    host.write("/etc/systemd/system/hand.service", f"[Service]\nExecStart={server}\n")
    hand = {"state": "enabled", "managed": False, "port": 8001, "api_key": KEY, "health": "/health"}
    project.inventory({host: {"chat": llama_service(8000, ["rtx3090"]), "hand": hand}})
    project.hostctl("deploy")

    result = project.json("bench", "chat", "--against", "hand", *ONE_TEST)

    assert (result["against"]["recorded"], result["differences"][0]["test"]) == (False, "decode 8")
    assert "--api-key '********'" in result["against"]["command"]
    assert [event["action"] for event in project.json("history", "hand")["events"]][-1] == "bench"
