import os
import subprocess
import sys
from dataclasses import replace
from pathlib import Path

import pytest

from hostctl.inventory.model.values import Secret
from hostctl.inventory.reading import cache
from hostctl.inventory.reading.load import load_fleet, load_fleet_with_secrets
from tests.unit.inventory.folder import CHAT, LOCKED, UNLOCKED, chat_with, encrypted, read, vaulted, write


@pytest.fixture(autouse=True)
def _an_empty_cache(tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))


def entries():
    return list(Path("cache").glob("hostctl/*"))


def test_a_hit_is_the_same_fleet_and_imports_neither_ansible_nor_pydantic():
    chat_with("args: {c: '{{ 1 + 1 }}', day: 2026-01-02, j: {a: [1.5, '{{ inventory_hostname }}']}}", "api_key: k")
    assert load_fleet(LOCKED) == cache.recall(LOCKED)
    program = (
        "import sys; from hostctl.inventory.reading.load import InventoryOptions, load_fleet;"
        "fleet = load_fleet(InventoryOptions(sources=('inventory',)));"
        "print(fleet.service('chat').args['c'], [m for m in sys.modules if m.startswith(('ansible', 'pydantic'))])"
    )
    assert subprocess.check_output([sys.executable, "-c", program], text=True) == "2 []\n"


def same_size_and_time():
    before = (path := Path("inventory/host_vars/a.yml")).stat()
    path.write_text(CHAT.replace("8000", "8001"))
    os.utime(path, ns=(before.st_atime_ns, before.st_mtime_ns))


@pytest.mark.parametrize("source", ["inventory", "inventory/hosts.yml"])
@pytest.mark.parametrize(
    "change",
    [
        same_size_and_time,
        lambda: write("group_vars/gpu_hosts.yml", "hostctl_mounts: [/mnt]"),
        lambda: Path("inventory/host_vars/a.yml").unlink(),
        lambda: Path("inventory/host_vars/a.yml").rename("inventory/host_vars/b.yml"),
        lambda: Path("linked.yml").write_text("hostctl_hf_home: /new"),
        lambda: write("hosts.yml", "gpu_hosts: {hosts: {b: }}"),
    ],
    ids=["edited", "added", "removed", "renamed", "behind a link", "hosts"],
)
def test_any_change_to_the_files_is_seen(source, change):
    access = replace(LOCKED, sources=(source,))
    chat_with()
    Path("linked.yml").write_text("hostctl_hf_home: /old")
    Path("inventory/group_vars/all/link.yml").symlink_to(Path("linked.yml").absolute())
    before = load_fleet(access)
    assert cache.recall(access)
    change()
    assert load_fleet(access) != before


def test_a_change_to_ansibles_settings_is_seen(monkeypatch):
    Path("ansible.cfg").write_text("[defaults]\ninventory = $FLEET\n")
    for variable in ("FLEET", "ANSIBLE_REMOTE_USER"):
        load_fleet(LOCKED)
        assert cache.recall(LOCKED)
        monkeypatch.setenv(variable, "other")
        assert cache.recall(LOCKED) is None


@pytest.mark.parametrize(
    "text",
    [
        "x: \"{{ lookup('env', 'A') }}\"",
        "x: \"{{ '$A' | expandvars }}\"",
        "x: \"{{ 1 if '/a' is exists else 2 }}\"",
        "#!/bin/sh",
        "---\nplugin: constructed",
        '{"plugin": "constructed"}',
    ],
)
def test_what_files_alone_do_not_decide_is_not_kept(text):
    assert cache.fingerprint(("inventory",))
    write("more", text)
    assert cache.fingerprint(("inventory",)) is None


def test_a_damaged_entry_is_passed_over():
    fleet = load_fleet(LOCKED)
    (entry,) = entries()
    for damaged in (b"", entry.read_bytes()[:-9], b"I1\n."):
        entry.write_bytes(damaged)
        assert load_fleet(LOCKED) == fleet


def test_no_secret_is_kept():
    chat_with(
        "api_key: hunter2",
        "secret_env: {A: '{{ key }}'}",
        after=vaulted("key", "hunter2") + "hostctl_hf_token: hunter2\nansible_become_password: hunter2\n",
    )
    read()
    assert entries() == []
    load_fleet(UNLOCKED)
    load_fleet(replace(UNLOCKED, become_password=Secret("hunter2")))
    (entry,) = entries()
    assert b"hunter2" not in entry.read_bytes()
    assert entry.stat().st_mode & 0o077 == 0


@pytest.mark.parametrize(
    "text",
    ["ansible_password: hunter2", vaulted("ansible_host", "hidden.example"), encrypted(CHAT)],
    ids=["password", "inline", "whole"],
)
def test_a_fleet_with_a_password_or_anything_decrypted_is_not_kept(text):
    write("host_vars/a.yml", text)
    assert load_fleet(UNLOCKED).hosts["a"]
    assert entries() == []


def test_a_change_reads_a_literal_inventory_from_the_cache_until_it_is_edited():
    chat_with()
    load_fleet(LOCKED)
    assert cache.recall(LOCKED, complete=True) is None

    assert load_fleet_with_secrets(LOCKED) == cache.recall(LOCKED, complete=True) == cache.recall(LOCKED)

    same_size_and_time()
    assert load_fleet_with_secrets(LOCKED).service("chat").port == 8001


@pytest.mark.parametrize(
    ("key", "after"),
    [
        ("api_key: hunter2", ""),
        ("secret_env: {A: hunter2}", ""),
        ("args: {c: '{{ 1 + 1 }}'}", ""),
        ("args: {}", "hostctl_hf_token: hunter2"),
        ("args: {}", "ansible_password: hunter2"),
        ("args: {}", "ansible_become_password: hunter2"),
    ],
)
def test_a_change_reads_an_inventory_with_a_secret_or_a_template_afresh(key, after):
    chat_with(key, after=after)
    load_fleet_with_secrets(LOCKED)
    assert entries() == []
