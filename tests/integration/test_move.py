"""`rename` and `move` on two hosts, with clients of both gateways connected."""

import signal
from functools import partial

import pytest

from tests.lab.gateway import (
    GATEWAY,
    RUNTIMES,
    answer,
    install_light_server,
    light_service,
    openai_client,
    steady_traffic,
)
from tests.lab.scenes import await_no_change, await_state
from tests.lab.waiting import wait_until

WEIGHTS = "/srv/models/weights.bin"
CHAT = light_service("chat", 8100, gpu_mib=15000, start="boot", model="weights", aliases=["default"])


@pytest.fixture
def hosts(lab, project):
    near, far = lab.boot("near", "far", hardware="twins")
    near.run(f"mkdir -p /srv/models && head -c 20M /dev/urandom >{WEIGHTS}")
    for host in (near, far):
        install_light_server(host)
    project.inventory({near: {}, far: {}}, hostctl_runtimes=RUNTIMES, hostctl_gateway=GATEWAY)
    project.host_vars(near, {"chat": CHAT}, hostctl_models_near={"weights": {"path": WEIGHTS}})
    project.hostctl("deploy")
    return near, far


def test_a_service_is_renamed_and_moved_and_no_client_notices(hosts, project):
    near, far = hosts
    with (project.folder / "docs/wiki/chat on near.md").open("a") as note:
        note.write("\nMy own words.\n")
    project.write("docs/wiki/Diary.md", "See [[chat on near]].\n")

    with steady_traffic(*(partial(answer, openai_client(host), "default") for host in hosts)):
        plan = project.hostctl("rename", "chat", "talk", "--yes").stdout
        assert "this restarts it" in plan
        assert "the gateway loses the name chat" in plan

        far.run("touch /srv/chat.broken")
        process = near.unit("talk")["MainPID"]
        failed = project.hostctl("move", "talk", "far", "--yes", expect=1)
        assert "(100%)" in failed.stderr
        assert near.unit("talk")["MainPID"] == process
        assert "talk" in project.read("inventory/host_vars/near.yml")

        far.run("rm /srv/chat.broken")
        project.hostctl("move", "talk", "far:rtx3090", "--yes")
        assert project.json("move", "talk", "far", "--yes")["to"]["gpus"] == ["rtx4090"]

    assert far.output(f"sha256sum {WEIGHTS}") == near.output(f"sha256sum {WEIGHTS}")
    assert not near.succeeds("systemctl cat talk || systemctl cat chat")
    assert far.succeeds("test -s /var/lib/hostctl/generations/talk/-1.json")
    assert project.hostctl("deploy", "--dry-run").stdout.count("nothing to change") == 2
    done = [event for event in project.json("history", "talk")["events"] if event["outcome"] == "done"]
    assert [event["action"] for event in done] == ["deploy", "rename", "rename", "move", "move", "move"]
    assert "My own words." in project.read("docs/wiki/talk on far.md")
    assert project.read("docs/wiki/Diary.md") == "See [[talk on far]].\n"
    project.hostctl("wiki", "--check")


@pytest.mark.exhaustive
def test_a_move_that_is_cut_loses_nothing_and_the_same_command_finishes_it(hosts, project):
    near, far = hosts
    move = ("move", "chat", "far:rtx3090", "--yes")

    def close_the_laptop_while_it_loads():
        far.run("touch /srv/chat.slow")
        controller = project.start(*move)
        await_state(far, "chat", "activating")
        controller.send_signal(signal.SIGKILL)
        controller.communicate()

    close_the_laptop_while_it_loads()
    far.power_cut()
    wait_until(lambda: not far.succeeds("test -e /var/lib/hostctl/change.json"))
    assert not far.succeeds("systemctl cat chat")
    assert near.unit("chat")["ActiveState"] == "active"
    assert "nothing to change" in project.hostctl("deploy", "near", "--dry-run").stdout

    close_the_laptop_while_it_loads()
    far.run("rm /srv/chat.slow")
    await_no_change(far)
    status = project.hostctl("status", expect=None)
    assert "host_vars/near.yml:" in status.stdout + status.stderr
    project.hostctl("status", "--check", expect=1)
    process = far.unit("chat")["MainPID"]

    project.hostctl(*move)

    assert far.unit("chat")["MainPID"] == process
    assert not near.succeeds("systemctl cat chat")
    assert near.succeeds(f"test -s {WEIGHTS}")
    project.hostctl("status", "--check")
    assert [path.name for path in project.folder.glob("docs/wiki/chat*")] == ["chat on far.md"]
