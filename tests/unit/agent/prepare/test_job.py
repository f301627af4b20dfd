from hostctl.agent.prepare.job import excerpt


def test_a_failed_build_is_shown_from_its_first_error():
    lines = [f"[{n}%] Building error.cpp.o" for n in range(40)]
    assert excerpt([*lines, "a.c:1: error: no", *lines])[0] == "a.c:1: error: no"
    assert excerpt(lines)[-1] == lines[-1]
