"""What units do by themselves, with the controller gone."""

import pytest

from tests.lab.project import llama_service
from tests.lab.scenes import GO, UNTIL_GO, await_state, declare, hurry_until, large, monitor_paused
from tests.lab.waiting import wait_until


def waiting_for(host, name, what):
    wait_until(lambda: what in host.output(f"journalctl -u {name} -o cat"), what=f"{name} to wait for {what}")
    assert host.unit(name)["MainPID"] == "0"


def test_a_boot_waits_for_the_driver_and_the_mount_and_not_for_the_load(host, project):
    mount = "mkdir -p /mnt/entropy && mount -t tmpfs tmpfs /mnt/entropy"
    host.run(f"{mount} && touch {GO}")
    services = {"first": large(before=UNTIL_GO), "second": llama_service(8001, ["rtx3090"], memory="1 GiB")}
    declare(project, host, services, hostctl_mounts=["/mnt/entropy"])
    project.hostctl("deploy")
    host.run(f"rm {GO}")
    host.simulate(driver="absent")

    host.power_cut()

    waiting_for(host, "first", "waiting: GPU rtx3090")
    host.simulate(driver="ok")
    waiting_for(host, "first", "waiting: /mnt/entropy is not mounted")
    host.run(mount)
    wait_until(lambda: host.unit("first")["SubState"] == "start-post")
    await_state(host, "multi-user.target", "active")
    assert host.unit("second")["MainPID"] == "0"  # It shares the card, so it loads afterwards.
    assert [service["actual"] for service in project.json("status")["hosts"][0]["services"]] == ["starting"] * 2
    host.run(f"touch {GO}")
    await_state(host, "second", "active")
    assert [service["actual"] for service in project.json("status")["hosts"][0]["services"]] == ["ready"] * 2
    assert sorted(host.holders()["0000:01:00.0"].values()) == [1000, 20000]


@pytest.mark.exhaustive
def test_an_engine_that_dies_after_each_slow_load_is_left_to_the_monitor(host, project):
    script = f"echo loading; test -e {GO} && sleep 600; sleep 5; exit 1"
    host.run(f"touch {GO}")
    declare(project, host, {"loop": {"state": "enabled", "runtime": "sh", "args": ["-c", script]}})
    project.hostctl("deploy")

    with monitor_paused(host):
        host.run(f"rm {GO}; systemctl restart loop")
        wait_until(lambda: "keeps crashing" in host.output("journalctl -u loop -o cat"))
        await_state(host, "loop", "inactive")
        assert host.output("journalctl -u loop -o cat").count("loading\n") == 1 + 2
        assert project.json("status")["hosts"][0]["services"][0]["actual"] == "failed"

    host.run(f"touch {GO}")
    hurry_until(host, lambda: host.unit("loop")["ActiveState"] == "active", "it to be healed")


@pytest.mark.exhaustive
def test_a_retry_after_a_time_out_works(host, project):
    declare(project, host, {"chat": large(before=UNTIL_GO, start_timeout=3)})
    assert "after 3 s" in project.hostctl("deploy", expect=1).stderr
    host.run(f"touch {GO}")
    declare(project, host, {"chat": large(before=UNTIL_GO)})

    project.hostctl("deploy")

    assert "Paris" in host.ask(8000)


@pytest.mark.exhaustive
def test_a_clean_reboot_in_mid_switch_brings_back_what_was_proved(host, project):
    declare(project, host, {"old": large(), "new": large("disabled", UNTIL_GO)})
    project.hostctl("deploy")
    switch = project.start("switch", "new", "--yes")
    await_state(host, "new", "activating")

    host.reboot()

    switch.communicate(timeout=120)
    await_state(host, "old", "active")
    assert host.unit("new")["ActiveState"] == "inactive"
    project.hostctl("wiki")
    changes = [event for event in project.json("history")["events"] if event["by"] != "hostctl"]
    assert changes[-1]["outcome"] == "rolled-back"
