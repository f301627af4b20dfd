"""`hostctl status` on the three simulated machines, where nothing was ever deployed."""

import json

import pytest

from tests.lab.lab import EXAMPLE_FLEET
from tests.lab.project import HOLD, Project, llama_service
from tests.lab.waiting import wait_until

WRITTEN_SINCE = (
    "find /etc /usr/local /opt /var/lib /var/tmp /tmp /home /root -xdev ! -path '/opt/lab*' -newer /run/mark"
)


@pytest.fixture(scope="module")
def hosts(module_lab):
    return module_lab.boot(*EXAMPLE_FLEET)


@pytest.fixture(scope="module")
def project(hosts, tmp_path_factory):
    project = Project(tmp_path_factory.mktemp("project"))
    project.inventory({host: {} for host in hosts})
    return project


@pytest.fixture(autouse=True)
def _back_to_health(hosts):
    yield
    healthy = {"driver": "ok", "lost": [], "amdsmi": "ok", "unattributed_mib": 0, "process_figures": True}
    for host in hosts:
        host.run(f"pids=$(pgrep -x hold) && kill $pids; /opt/lab/bin/gpu-sim '{json.dumps(healthy)}'")
        wait_until(lambda host=host: not any(host.holders().values()))


def status(project, *arguments, **options):
    return {host["name"]: host for host in project.json("status", *arguments, **options)["hosts"]}


def gpus(project, *arguments, **options):
    return {gpu["name"]: gpu for host in status(project, *arguments, **options).values() for gpu in host["gpus"]}


def test_an_idle_fleet_is_free_and_is_left_untouched(hosts, project):
    for host in hosts:
        host.run("touch /run/mark")
    found = gpus(project, "--free")
    assert {name: (gpu["state"], gpu["declared"]) for name, gpu in found.items()} == {
        "rtx3090": ("free", True),
        "r9700-a": ("free", True),
        "r9700-b": ("free", True),
        "0000:0e:00.0": ("free", False),
        "gb10": ("free", True),
    }
    assert [name for name, gpu in gpus(project, "donherm", "donherm:0e:00.0").items() if gpu["named"]] == [
        "0000:0e:00.0"
    ]
    figures = ("memory_total_mib", "memory_used_mib", "temperature_c", "power_w")
    assert [found["rtx3090"][key] for key in figures] == [24576, 0, 41, 21]
    assert [host.output(WRITTEN_SINCE) for host in hosts] == [""] * 3


def test_each_holder_has_its_owner_and_no_secret_is_shown(hosts, project):
    dankserver = hosts[0]
    dankserver.run(f"systemd-run --unit ollama --uid nobody {HOLD} 9000")
    dankserver.run(f"systemd-run --user --unit comfy {HOLD} 4000 --mps", root=False)
    loose = dankserver.hold(2000, "--graphics -- sh -c 'sleep 600; exit' --api-key hunter2")
    wait_until(lambda: sum(map(len, dankserver.holders().values())) == 3)
    dankserver.simulate(unattributed_mib=1000)

    gpu = gpus(project, "dankserver:rtx3090", "--free", expect=1)["rtx3090"]
    screen = project.hostctl("status", "--all", env={"NO_COLOR": "", "COLUMNS": "80"}).stdout
    dankserver.run(f"kill {loose}")

    assert [(each["memory_mib"], each["kind"], each["unit"], each["user"]) for each in gpu["holders"]] == [
        (9000, "unit", "ollama.service", "nobody"),
        (4000, "user-unit", "comfy.service", "ops"),
        (2000, "loose", None, "ops"),
    ]
    assert (gpu["state"], gpu["memory_used_mib"], gpu["memory_unattributed_mib"]) == ("busy", 16000, 1000)
    assert all(word in screen for word in ("ollama.service", "unattributed", "undeclared", "unified"))
    assert max(map(len, screen.splitlines())) <= 80
    assert "\x1b" not in screen
    assert "hunter2" not in screen + json.dumps(gpu)
    project.hostctl("status", "donherm", "spark:gb10", "--free")


def test_radeons_are_read_in_any_order_and_whatever_amdsmi_does(hosts, project):
    donherm = hosts[1]
    donherm.simulate(order=["0000:0e:00.0", "0000:07:00.0", "0000:03:00.0"])
    rocm, vulkan = (
        donherm.hold(9000, "--device ROCm2", root=True),
        donherm.hold(5000, "--graphics --device ROCm1", root=True),
    )
    for amdsmi in ("ok", "missing", "broken", "blind"):
        donherm.simulate(amdsmi=amdsmi)
        found = gpus(project, "donherm")
        held = {name: [(each["pid"], each["memory_mib"]) for each in gpu["holders"]] for name, gpu in found.items()}
        assert held == {"r9700-a": [(rocm, 9000)], "r9700-b": [(vulkan, 5000)], "0000:0e:00.0": []}, amdsmi
        assert (found["r9700-a"]["memory_used_mib"], found["r9700-a"]["temperature_c"]) == (9057, 38)


def test_the_spark_is_busy_only_with_what_gpu_processes_hold(hosts, project):
    spark = hosts[2]
    spark.simulate(system_mib=30000, gb10_lies=True)
    gpu = gpus(project, "spark")["gb10"]
    assert (gpu["state"], gpu["unified"], gpu["memory_total_mib"], gpu["memory_used_mib"]) == (
        "free",
        True,
        122570,
        30000,
    )
    spark.hold(60000)
    assert gpus(project, "spark")["gb10"]["state"] == "busy"
    spark.simulate(process_figures=False)
    assert gpus(project, "spark", "--free", expect=3)["gb10"]["state"] == "unknown"


def assert_only_dankserver_is_unknown(project, why):
    found = status(project, "--free", expect=3)
    assert why in " ".join(found["dankserver"]["problems"])
    assert [gpu["state"] for gpu in found["dankserver"]["gpus"]] == ["unknown"]
    assert found["spark"]["gpus"][0]["state"] == "free"
    return found["dankserver"]


@pytest.mark.parametrize(
    ("fault", "why"),
    [
        ({"driver": "mismatch"}, "version mismatch"),
        ({"driver": "absent"}, "not loaded"),
        ({"lost": ["0000:01:00.0"]}, "fallen off the bus"),
        pytest.param({"driver": "hang"}, "did not answer", marks=pytest.mark.exhaustive),
    ],
)
def test_a_driver_that_cannot_be_read_says_why(hosts, project, fault, why):
    hosts[0].simulate(**fault)
    host = assert_only_dankserver_is_unknown(project, why)
    assert (host["reachable"], host["gpus"][0]["memory_used_mib"]) == (True, None)


def test_one_lost_radeon_leaves_the_other_readable(hosts, project):
    hosts[1].simulate(lost=["0000:03:00.0"])
    assert gpus(project, "donherm", expect=3)["r9700-a"]["state"] == "unknown"
    project.hostctl("status", "donherm:r9700-b", "--free")


def test_an_edit_to_the_inventory_shows_at_once(hosts, project):
    status(project, "spark")
    project.host_vars(hosts[2], {"chat": llama_service(8000, ["gb10"])})
    (service,) = status(project, "spark")["spark"]["services"]
    project.host_vars(hosts[2], {})
    assert (service["wanted"], service["actual"], service["gpus"]) == ("enabled", "absent", ["gb10"])


def test_noise_no_sudo_no_python_and_a_host_that_is_off(hosts, project, tmp_path):
    dankserver = hosts[0]
    dankserver.run("sed -i '1i printf \"Welcome {\"; echo warning >&2' ~/.bashrc", root=False)
    project.hostctl("status", "dankserver", "--free")
    dankserver.run("sed -i 1d ~/.bashrc", root=False)

    project.host_vars(dankserver, {}, ansible_python_interpreter="/usr/bin/python2")
    assert_only_dankserver_is_unknown(project, "no Python")

    dankserver.run(
        "useradd -m guest && echo guest:sesame | chpasswd && cp -r ~ops/.ssh ~guest && chown -R guest ~guest"
    )
    dankserver.write("/etc/sudoers.d/guest", "guest ALL=(ALL) ALL\n", mode="440")
    project.host_vars(dankserver, {}, ansible_user="guest")
    assert assert_only_dankserver_is_unknown(project, "sudo")["gpus"][0]["memory_used_mib"] == 0
    assert "-K" in project.hostctl("free-gpu", "dankserver", expect=3).stderr
    project.run("setsid", "-w", "hostctl", "status", "dankserver", "--free", "-K", stdin="sesame\n")

    project.host_vars(dankserver, {"chat": llama_service(8000, ["rtx3090"])}, ansible_port=9)
    off = assert_only_dankserver_is_unknown(project, "unreachable")
    assert (off["reachable"], off["services"][0]["actual"]) == (False, "unknown")
    project.host_vars(dankserver, {})
