from hostctl.agent.services.logs import without_frames, without_repeats


def test_logged_health_checks_do_not_bury_the_cause():
    checks = [f'INFO: 127.0.0.1:{40000 + number} - "GET /health HTTP/1.1" 503' for number in range(2000)]

    kept = without_repeats([*checks[:9], "NCCL timed out", *checks[9:], "Shutting down"])

    assert kept == ["NCCL timed out", f"{checks[-1]} (the last of 2000 like it)", "Shutting down"]


def test_a_line_for_each_of_a_few_cards_stays():
    lines = [f"device {card}: out of memory" for card in range(4)]

    assert without_repeats(lines) == lines


def test_a_parents_traceback_does_not_bury_its_childs_error():
    frames = ["Traceback (most recent call last):", *['  File "/a.py", line 9, in f', "    f()", "    ^^^"] * 9]
    child = [f"(EngineCore pid=7) ERROR [core.py:1] {line}" for line in [*frames, "ValueError: no room", "    for it"]]
    last = "RuntimeError: Engine core initialization failed. See root cause above."

    assert without_frames([*child, *frames, last]) == [*child[-2:], last]
