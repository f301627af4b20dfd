"""`check --live` and `fit` on one host that serves the real model. A test undoes whatever it does to that host."""

import shutil
from contextlib import ExitStack

import pytest

from tests.lab.project import LLAMA_SERVER, MODEL, Project, llama_service
from tests.lab.waiting import wait_until

GPU = ["rtx3090"]
CHAT = llama_service(8000, GPU)
DEPLOYED = {"chat": CHAT, "spare": llama_service(8005, state="disabled")}
MODELS = {"lost": {"path": "/srv/lost.gguf"}, "huge": {"hf": "example/huge", "file": "huge.gguf", "size": "900 TB"}}
OLD_UNIT = f"""[Service]
ExecStart={LLAMA_SERVER} -m {MODEL} --port 8000 -c 512
[Install]
WantedBy=multi-user.target
"""


@pytest.fixture(scope="module")
def host(module_lab):
    return module_lab.host("dankserver")


@pytest.fixture(scope="module")
def deployed_project(host, tmp_path_factory):
    project = Project(tmp_path_factory.mktemp("deployed"))
    project.inventory({host: DEPLOYED}, hostctl_models=MODELS)
    project.hostctl("deploy")
    return project


@pytest.fixture
def project(deployed_project, tmp_path):
    """A copy of the project that was deployed, with its history, for the test to edit."""
    return Project(shutil.copytree(deployed_project.folder, tmp_path / "copy", ignore=shutil.ignore_patterns(".*")))


@pytest.fixture
def afterwards():
    """Call it with a function and its arguments, to have that run when the test ends."""
    with ExitStack() as stack:
        yield stack.callback


def check(project, *, expect):
    """Return the findings by service and code."""
    findings = project.json("check", "--live", expect=expect)["findings"]
    return {(finding["service"], finding["code"]): finding for finding in findings}


def severities(findings):
    return {key: finding["severity"] for key, finding in findings.items()}


def unread_hosts(project):
    return project.json("check", "--live", expect=3)["unread_hosts"]


def chat_ignoring(*codes):
    return DEPLOYED | {"chat": CHAT | {"ignore": list(codes)}}


def test_a_host_that_is_as_deployed_has_no_findings(project):
    assert check(project, expect=0) == {}


def test_the_program_is_asked_about_a_new_flag(host, project):
    project.host_vars(host, DEPLOYED | {"chat": CHAT | {"args": {"ctx-size": 1024, "draft-max": 4}}})

    assert severities(check(project, expect=1)) == {("chat", "flag-removed"): "error", ("chat", "drift"): "warning"}


def test_a_unit_that_the_inventory_no_longer_names_is_an_orphan(host, project):
    project.host_vars(host, {"chat": CHAT})
    assert severities(check(project, expect=0)) == {("spare", "orphan-unit"): "warning"}

    project.host_vars(host, {"chat": CHAT | {"ignore": ["orphan-unit"]}})
    assert check(project, expect=0) == {}


def test_an_edit_by_hand_is_drift(host, project, afterwards):
    afterwards(host.run, "rm -r /etc/systemd/system/chat.service.d; systemctl daemon-reload")
    host.write("/etc/systemd/system/chat.service.d/override.conf", "[Service]\nNice=5\n")
    host.run("systemctl daemon-reload")
    assert "override.conf" in check(project, expect=1)["chat", "drift"]["message"]

    project.host_vars(host, chat_ignoring("drift"))
    assert check(project, expect=0) == {}


def test_a_service_that_was_never_deployed_would_not_boot(host, project):
    project.host_vars(host, DEPLOYED | {"next": llama_service(8001)})

    assert "would not start at the next boot" in check(project, expect=0)["next", "drift"]["message"]


def test_a_foreign_holder_is_an_error_for_the_service_that_it_crowds_out(host, project, afterwards):
    pid = host.hold(20000)
    afterwards(wait_until, lambda: not any(pid in held for held in host.holders().values()))
    afterwards(host.run, f"kill {pid}")
    project.host_vars(host, DEPLOYED | {"next": llama_service(8001, GPU, memory="8 GiB", ignore=["drift"])})

    assert severities(check(project, expect=1)) == {("next", "foreign-holder"): "error"}


def test_a_download_that_the_disk_cannot_hold_is_an_error(host, project):
    project.host_vars(host, DEPLOYED | {"download": llama_service(8002, model="huge", ignore=["drift"])})

    assert severities(check(project, expect=1)) == {("download", "disk-space"): "error"}


def test_a_model_that_is_not_at_its_path_is_an_error(host, project):
    project.host_vars(host, DEPLOYED | {"lost": llama_service(8003, model="lost", ignore=["drift"])})

    assert severities(check(project, expect=1)) == {("lost", "model-damaged"): "error"}


def test_a_mount_that_is_missing_is_an_error(host, project, afterwards):
    host.run("mkdir /mnt/lost")
    afterwards(host.run, "rmdir /mnt/lost")
    project.host_vars(host, DEPLOYED, hostctl_mounts=["/mnt/lost"])

    assert severities(check(project, expect=1)) == {(None, "not-mounted"): "error"}


def test_a_mount_that_the_next_boot_would_forget_is_a_warning(host, project, afterwards):
    host.run("mkdir /mnt/by-hand; mount -t tmpfs none /mnt/by-hand")
    afterwards(host.run, "umount /mnt/by-hand; rmdir /mnt/by-hand")
    project.host_vars(host, DEPLOYED, hostctl_mounts=["/mnt/by-hand"])

    assert severities(check(project, expect=0)) == {(None, "not-mounted"): "warning"}


def test_a_hand_written_unit_would_fight_for_the_port_and_the_card(host, project, afterwards):
    host.write("/etc/systemd/system/old.service", OLD_UNIT)
    afterwards(host.run, "systemctl disable old; rm /etc/systemd/system/old.service; systemctl daemon-reload")
    host.run("systemctl enable old")
    report = project.hostctl("check", "--live", expect=1).stdout
    assert "error: dankserver/chat: at the next boot it would fight old.service for port 8000" in report
    assert "old.service for rtx3090" in report

    project.host_vars(host, chat_ignoring("boot-conflict"))
    assert check(project, expect=0) == {}


def test_a_driver_that_needs_a_reboot_is_an_error_and_leaves_the_host_unread(host, project, afterwards):
    afterwards(host.simulate, driver="ok")
    host.simulate(driver="mismatch")
    found = check(project, expect=1)
    assert found.keys() == {("chat", "gpu-missing")}
    assert "reboot" in str(found["chat", "gpu-missing"]).lower()

    project.host_vars(host, chat_ignoring("gpu-missing"))
    assert "reboot" in unread_hosts(project)["dankserver"].lower()


def test_without_root_the_host_is_not_read_in_full(host, project, afterwards):
    host.run("cp -a /etc/sudoers.d /root/sudoers.d")
    afterwards(host.enter, "cp -a /root/sudoers.d/. /etc/sudoers.d")
    host.run("sed -i 's/NOPASSWD: *//' /etc/sudoers.d/*")

    assert "without root" in unread_hosts(project)["dankserver"]


def test_fit_reads_the_model_on_the_host(project):
    fit = project.json("fit", "chat")

    assert fit["need"]["kv_cache_mib"] == 11.25
    assert "the shape is from the GGUF header on dankserver" in fit["assumptions"]


def test_fit_goes_by_the_measurement_until_the_settings_change(host, project):
    fit = project.json("fit", "chat")
    assert fit["measured"]["mib"] == {"rtx3090": 1000}
    assert [(each["basis"], each["claims_mib"]) for each in fit["placements"]] == [("measured", 1000)]

    project.host_vars(host, DEPLOYED | {"chat": CHAT | {"args": {"ctx-size": 1024}}})
    assert project.json("fit", "chat")["placements"][0]["basis"] == "predicted"


def test_a_host_that_is_off_is_unread(host, project, afterwards):
    afterwards(wait_until, lambda: host.unit("chat")["SubState"] == "running", 120)
    afterwards(host.power_on)
    host.power_off()
    impatient = {"ansible_timeout": 1, "ansible_ssh_args": "-o ControlPath=none"}
    project.write("inventory/group_vars/gpu_hosts.yml", impatient)

    assert list(unread_hosts(project)) == ["dankserver"]
