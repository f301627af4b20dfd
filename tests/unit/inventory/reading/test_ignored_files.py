"""What Ansible would pass over in silence, and what must not be cached."""

import pytest
from ansible.parsing.dataloader import DataLoader

from hostctl.deploy.state_edits import StateEditor
from hostctl.errors import HostctlError, InvalidInput
from hostctl.folders import cache_folder
from hostctl.inventory.editing.state_edit import StateEdit
from hostctl.inventory.reading.load import load_fleet
from hostctl.inventory.reading.play_hosts import play_pattern
from tests.unit.inventory.folder import CHAT, LOCKED, chat_with, errors, read, write


@pytest.mark.parametrize(
    ("name", "advice"),
    [
        ("host_vars/A.yml", "call it a.yml"),
        ("host_vars/a.YML", "call it a.yml"),
        ("host_vars/a.yml.txt", "call it a.yml"),
        ("host_vars/A/main.yml", "call it a"),
        ("host_vars/a/main.YAML", "call it main.yaml"),
        ("group_vars/GPU_hosts.yml", "call it gpu_hosts.yml"),
    ],
)
def test_a_misnamed_vars_file_is_an_error(name, advice):
    write(name, CHAT)

    (error,) = errors()
    assert error.endswith(f"Ansible ignores this because of its name; {advice}")


def test_a_backup_and_the_file_of_another_host_are_not():
    write("hosts.yml", "gpu_hosts: {hosts: {a: }}\nothers: {hosts: {A: }}\n")
    for name in ("a.yml", "a.yml.bak", "A.yml", "gone.yml"):
        write(f"host_vars/{name}", CHAT)

    assert [service.label for service in read().services()] == ["a/chat"]


def test_the_playbook_refuses_a_broken_hosts_file_beside_a_good_one_and_an_empty_fleet():
    groups = {"all": ["a"], "gpu_hosts": ["a"]}
    assert play_pattern(["inventory"], groups, DataLoader()) == "gpu_hosts"
    with pytest.raises(InvalidInput, match="has no host"):
        play_pattern(["inventory"], {"all": []}, DataLoader())

    write("more.yml", "gpu_hosts:\n\thosts: {b: }\n")

    with pytest.raises(InvalidInput, match=r"more\.yml:2"):
        play_pattern(["inventory"], groups, DataLoader())


def test_the_playbook_in_the_wrong_folder_says_that_it_found_no_inventory():
    with pytest.raises(InvalidInput, match=r"found no inventory; run this beside your ansible\.cfg"):
        play_pattern(["elsewhere/hosts"], {"all": []}, DataLoader())


def test_an_inventory_with_a_secret_in_args_is_not_cached():
    chat_with("args: [--password, Zq8Hunter2]")

    load_fleet(LOCKED)
    read(LOCKED)

    assert not any(b"Zq8Hunter2" in file.read_bytes() for file in cache_folder().glob("*.pickle"))


def test_a_read_only_file_is_refused_before_there_is_a_plan_to_show():
    chat_with().chmod(0o440)
    fleet = read()

    with pytest.raises(HostctlError, match="is read-only"):
        StateEditor(LOCKED, fleet, [StateEdit(fleet.service("chat"), "disabled")])
