"""What the guard settles for a command at each start."""

import json
import resource
import shlex
from dataclasses import replace

import pytest

from hostctl.agent.messages.cards import Card
from hostctl.agent.messages.service import HandOver, Launch, Ownership
from hostctl.agent.services.start_variables import write_start_variables
from hostctl.agent.state.paths import Paths
from hostctl.agent.system import docker_gpus
from tests.unit.agent.fake_host import own

RADEON = Card("amd", "0000:07:00.0", rocm_ordinal=2)


def variables(root, files=(), **launch):
    record = replace(own("a"), launch=Launch(argv=["x"], user="root", **launch), files=files)
    write_start_variables(Paths(root), record, [RADEON], [RADEON])
    return dict(word.split("=", 1) for word in shlex.split(Paths(root).device_variables("a").read_text()))


def options(root, *words):
    return shlex.split(variables(root, host_options=list(words))["HOSTCTL_RUN_OPTIONS"])


def test_a_link_gives_its_file_and_only_an_optional_one_may_be_missing(tmp_path):
    links = [str(tmp_path / name) for name in ("model", "projector", "draft", "elsewhere")]
    (tmp_path / "model").symlink_to('snapshot/Q8 "0"/m-00001-of-00002.gguf')
    (tmp_path / "elsewhere").symlink_to("../other")
    found = variables(tmp_path, files=(links[0], links[2]), links=links)
    files = [found[f"HOSTCTL_FILE_{number}"] for number in range(4)]
    assert files == [f'{tmp_path}/snapshot/Q8 "0"/m-00001-of-00002.gguf', "", links[2], links[3]]


def test_a_unit_that_was_handed_over_keeps_its_variables(tmp_path):
    launch = Launch(argv=["docker"], user="root", host_options=["--device", "/dev/kfd"])
    hand_over = HandOver(agent_paths=(), secrets=None, pin_by_index=True, launch=launch)
    record = replace(own("a"), launch=None, ownership=Ownership.HAND_WRITTEN, hand_over=hand_over)
    write_start_variables(Paths(tmp_path), record, [RADEON], [RADEON])
    assert 'HOSTCTL_RUN_OPTIONS="--device /dev/kfd"' in Paths(tmp_path).device_variables("a").read_text()


def test_vulkan_is_shown_one_card_by_its_address(tmp_path):
    assert variables(tmp_path, pins_vulkan=True)["DRI_PRIME"] == "pci-0000_07_00_0!"
    assert "DRI_PRIME" not in variables(tmp_path)


def test_a_container_gets_its_own_render_node_and_counts_from_that(tmp_path):
    assert options(tmp_path, "--device", "/dev/dri") == ["--device", "/dev/dri"]
    for name, pci in {"renderD128": "0000:0e:00.0", "renderD130": RADEON.pci}.items():
        (tmp_path / "sys/class/drm" / name).mkdir(parents=True)
        (tmp_path / "sys/class/drm" / name / "device").symlink_to(tmp_path / pci)
    found = variables(tmp_path, host_options=["--device", "/dev/dri"])
    assert (found["HOSTCTL_RUN_OPTIONS"], found["ROCR_VISIBLE_DEVICES"]) == ("--device /dev/dri/renderD130", "0")


def test_only_what_the_host_has_is_mounted(tmp_path):
    (tmp_path / "a b").touch()
    there, absent = (f"{tmp_path}/{name}:{tmp_path}/{name}:ro" for name in ("a b", "absent"))
    assert options(tmp_path, "--volume", absent, "--volume", there) == ["--volume", there]


@pytest.mark.parametrize(("may_raise", "settled"), [(True, "memlock=4096:-1"), (False, "memlock=4096:8192")])
def test_a_limit_is_lowered_only_on_a_host_that_cannot_grant_it(tmp_path, monkeypatch, may_raise, settled):
    def setrlimit(*_):
        if not may_raise:
            raise ValueError("not allowed to raise maximum limit")

    monkeypatch.setattr(resource, "getrlimit", lambda _: (1024, 8192))
    monkeypatch.setattr(resource, "setrlimit", setrlimit)
    assert options(tmp_path, "--ulimit", "memlock=4096:-1") == ["--ulimit", settled]


@pytest.mark.parametrize(
    ("is_on", "specification", "uses_cdi"),
    [
        (True, "kind: nvidia.com/gpu\nmounts:\n  - hostPath: /bin/sh\n", True),
        (True, '{"kind": "nvidia.com/gpu", "mounts": [{"hostPath": "/usr/lib/libcuda.so.1.2.3"}]}', False),
        (True, "kind: nvidia.com/gpu-other\n", False),
        (False, "kind: nvidia.com/gpu\n", False),
    ],
)
def test_docker_uses_cdi_only_with_a_specification_that_works(tmp_path, monkeypatch, is_on, specification, uses_cdi):
    (tmp_path / "nvidia.yaml").write_text(specification)
    monkeypatch.setattr(docker_gpus, "_ask_docker", lambda *_: json.dumps([str(tmp_path)] if is_on else None))
    expected = ["--device", "nvidia.com/gpu=all"] if uses_cdi else ["--gpus", "all"]
    assert options(tmp_path, "--gpus", "all") == expected


@pytest.mark.parametrize(("cgroup_driver", "names"), [("systemd", ["hooked"]), ("cgroupfs", [])])
def test_only_foreign_containers_whose_cards_come_from_the_hook_are_at_risk(monkeypatch, cgroup_driver, names):
    def container(name, driver, labels=None):
        return {"Name": name, "HostConfig": {"DeviceRequests": [{"Driver": driver}]}, "Config": {"Labels": labels}}

    containers = [container("/hooked", ""), container("/cdi", "cdi"), container("/own", "", {"hostctl.unit": "a"})]
    answers = {"ps": "1 2 3", "container": json.dumps(containers), "info": cgroup_driver}
    monkeypatch.setattr(docker_gpus, "_ask_docker", lambda verb, *_: answers[verb])
    assert docker_gpus.containers_at_risk() == names
