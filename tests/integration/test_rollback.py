"""`rollback` on a real host, with no git. The breadth is in tests/unit/deploy/rollback."""

import pytest

from tests.integration.test_change_cuts import SYSTEMCTL, cut_short
from tests.lab.scenes import CRASH, assert_alone, await_state, declare, large, outcomes

FILE = "inventory/host_vars/dankserver.yml"


def edit(project, old, new):
    text = project.read(FILE)
    assert old in text
    project.write(FILE, text.replace(old, new, 1))
    return project.read(FILE)


def context_size(host):
    return host.output("ps -C llama-server -o args=").rpartition("--ctx-size ")[2]


def test_a_flag_a_failed_deploy_and_a_switch_are_undone(host, project):
    declare(project, host, {"a": large(), "b": large("disabled")})
    first = edit(project, "ctx-size: 512", "ctx-size: 512  # enough")
    project.hostctl("deploy")
    edit(project, "512", "1024")
    project.hostctl("deploy", "--yes")

    done = project.hostctl("rollback", "a", "--yes")

    assert "a.args.ctx-size: 1024 -> 512" in done.stdout
    assert (project.read(FILE), context_size(host)) == (first, "512")

    edit(project, "BEFORE: ''", f"BEFORE: '{CRASH}'")
    project.hostctl("deploy", "--yes", expect=1)
    said = " ".join(project.hostctl("status").stdout.split())
    assert "were tried (deploy by " in said
    assert "and rolled back: its process exited" in said
    assert f"env ({FILE}:" in said
    process = host.unit("a")["MainPID"]
    project.hostctl("rollback", "a", "--yes")
    assert (project.read(FILE), host.unit("a")["MainPID"]) == (first, process)

    project.hostctl("switch", "b", "--yes")
    report = project.json("rollback", "b", "--yes")

    assert report["states"] == {"dankserver/a": "enabled", "dankserver/b": "disabled"}
    assert report["hosts"] == {"dankserver": "done"}
    assert project.read(FILE) == first
    assert_alone(host, "a", "b")
    assert {("a", "rollback", "done"), ("b", "rollback", "done")} <= set(outcomes(project))


@pytest.mark.exhaustive
def test_a_cut_leaves_one_outcome_and_the_inventory_agrees_or_status_names_the_line(host, project):
    host.write("/usr/local/bin/systemctl", SYSTEMCTL, "755")
    declare(project, host, {"a": large()})
    project.hostctl("deploy")
    edit(project, "512", "1024")
    project.hostctl("deploy", "--yes")

    # Each gives what then runs, and what the inventory says.
    for fault, step, runs, written in [
        ("kill", "proof", "1024", "1024"),
        ("power", "proof", "1024", "512"),
        ("link", "load", "512", "512"),
        ("power", "committed", "1024", "1024"),
        ("kill", "committed", "512", "512"),
    ]:
        cut_short(host, project, fault, step, "rollback", "a")

        await_state(host, "a", "active")
        assert_alone(host, "a")
        assert context_size(host) == runs
        assert f"ctx-size: {written}\n" in project.read(FILE)
        said = " ".join(project.hostctl("status").stdout.split())
        assert (f"args ({FILE}:" in said) == (runs != written)
