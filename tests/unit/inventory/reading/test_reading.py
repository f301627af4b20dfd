import codecs
import json
import os
import subprocess
import sys
from pathlib import Path

import pytest
import yaml
from ansible import constants

from hostctl.errors import InvalidInput
from hostctl.inventory.reading.options import InventoryOptions
from tests.unit.inventory.folder import CHAT, KEYS, chat_with, errors, read, write

TWO_HOSTS = "gpu_hosts: {hosts: {a: , b: }}\n"


def test_templates_and_split_tables_are_read_for_each_host():
    write("hosts.yml", "gpu_hosts: {hosts: {a: {n: 1}, b: {n: 2, ansible_host: '{{ name }}.example', name: bee}}}")
    write("group_vars/gpu_hosts.yml", CHAT.replace("8000", "'{{ 8000 + n }}'"))
    write(
        "host_vars/b.yml",
        "flags: {c: \"{{ hostvars['a'].n }}\", t: !unsafe '{{ x }}'}\n"
        "hostctl_services_own: {more: {state: disabled, extends: chat, args: '{{ flags }}'}}\n",
    )
    fleet = read()
    assert {s.label: s.port for s in fleet.services()} == {"a/chat": 8001, "b/chat": 8002, "b/more": 8002}
    assert fleet.service("more").args == {"c": 1, "t": "{{ x }}"}
    assert (fleet.hosts["b"].connection.address, fleet.wiki) == ("bee.example", Path("docs/wiki").absolute())


def test_ini_gives_the_same_as_yaml():
    path = chat_with()
    expected = read().service("chat")
    path.unlink()
    Path("inventory/hosts.yml").unlink()
    table = yaml.safe_load(CHAT)["hostctl_services"]
    write("hosts", f"[gpu_hosts]\r\na ansible_port=2222\r\n[gpu_hosts:vars]\r\nhostctl_services={table}\r\n")
    fleet = read()
    assert (fleet.service("chat"), fleet.hosts["a"].connection.port) == (expected, 2222)
    write("hosts", "[gpu_hosts]\na hostctl_mounts=/mnt\n")
    assert errors() == ["hosts:2: hostctl_mounts: expected a list, like [a, b], found text"]


@pytest.mark.parametrize(
    "saved",
    [
        lambda text: text.replace("\n", "\r\n"),
        lambda text: "\ufeff" + text,
        lambda text: "---\n\n" + text.replace("\n", " \t\n\n").replace(": ", ":\t") + "...",
        lambda text: text.replace("enabled", "Enabled").replace("8000", '"8000"'),
        lambda text: json.dumps(yaml.safe_load(text), indent="\t"),
    ],
    ids=["crlf", "bom", "blanks", "case and quotes", "json"],
)
def test_a_file_as_people_save_it_reads_the_same(saved):
    text = chat_with("page: Zoë 🚀").read_text()
    expected = read()
    write("host_vars/a.yml", saved(text))
    assert read() == expected


@pytest.mark.parametrize("first_line", ["[gpu_hosts]", "# hosts", "a"])
def test_ini_with_a_byte_order_mark_is_refused(first_line):
    write("more.ini.d/hosts", codecs.BOM_UTF8 + f"{first_line}\nb\n".encode())
    (error,) = errors()
    assert error.startswith("more.ini.d/hosts:1: Ansible misreads an INI file with a byte-order mark")


def test_without_the_group_the_fleet_is_the_hosts_that_declare_something():
    write("hosts.yml", "all: {hosts: {a: , router: , b: {hostctl_gpus: {}}}}")
    chat_with()
    assert list(read().hosts) == ["a", "b"]
    write("host_vars/a.yml", CHAT.replace("_services", "-services"))
    assert errors() == ["host_vars/a.yml:1: hostctl-services: unknown variable; did you mean hostctl_services?"]


def test_files_that_the_playbook_would_not_read_are_not_read():
    write("hosts.yml", "gpu_hosts: {hosts: {a: }}\nothers: {hosts: {router: }}")
    for name in ("host_vars/router.yml", "group_vars/others.yml", "host_vars/a.yml.bak"):
        write(name, "[")
    write("../host_vars/a.yml", CHAT)
    assert list(read().services()) == []


def test_the_inventory_is_found_as_ansible_finds_it(monkeypatch):
    monkeypatch.setattr(constants.config, "_config_file", None)  # The checkout's own was read at import.
    assert list(read(InventoryOptions()).hosts) == ["a"]
    with pytest.raises(InvalidInput, match="there is no inventory at nowhere"):
        read(InventoryOptions(sources=("nowhere",)))
    Path("inventory").rename("elsewhere")
    assert [host.connection.kind for host in read(InventoryOptions()).hosts.values()] == ["local"]
    assert read(InventoryOptions(sources=("elsewhere/hosts.yml",))).wiki == Path("elsewhere/docs/wiki").absolute()


def test_every_error_comes_at_once_and_once_with_its_line():
    write("hosts.yml", TWO_HOSTS)
    write("group_vars/gpu_hosts.yml", "hostctl_mount: [/mnt]\n")
    chat_with(
        "memroy: 2 GiB",
        "listen: '{{ nowhere }}'",
        "args: {ts: 1,1}",
        after="  copy: {state: enabled, extends: chat}\n  bare: {state: enabled, runtime: llama, model: small}\n",
    )
    write("host_vars/b.yml", f"\nhostctl_services:\n  b@d!: {{state: enabled, {KEYS}}}\n")
    assert [error.split(";")[0] for error in errors()] == [
        "group_vars/gpu_hosts.yml:1: hostctl_mount: unknown variable",
        "host_vars/a.yml:7: chat.memroy: unknown key",
        "host_vars/a.yml:8: chat.listen: 'nowhere' is undefined",
        "host_vars/a.yml:9: chat.args.1: YAML read this as a key with no value",
        "host_vars/a.yml:11: bare: needs a port",
        "host_vars/b.yml:3: b@d!: is no valid unit name",
    ]


def test_a_shared_line_that_is_wrong_for_one_host_names_it():
    write("hosts.yml", TWO_HOSTS)
    write("group_vars/gpu_hosts.yml", CHAT + "    gpus: [card]\n")
    write("host_vars/a.yml", "hostctl_gpus: {card: {vendor: amd}}")
    assert errors() == ["group_vars/gpu_hosts.yml:7: chat.gpus.0: on b, there is no GPU named card; none is defined"]


def test_a_name_in_two_tables_names_both_lines():
    chat_with(after="hostctl_services_old:\n  chat: {state: retired}\n")
    (error,) = errors()
    assert error.startswith("host_vars/a.yml:8: chat: is already defined at inventory/host_vars/a.yml:2;")


def test_each_file_that_is_no_yaml_is_named_with_its_line():
    write("hosts.yml", TWO_HOSTS)
    chat_with("args: {c: 1", "env: {}")
    write("host_vars/b/latin.yml", "a: 1\nb: Zoë\n".encode("latin-1"))
    write("host_vars/b/list.yml", "\n- a\n")
    write("host_vars/b/pasted.yml", "a: 1\nb:\xa02\nc: 3\n")
    write("host_vars/b/tab.yml", "a:\n\tb: 1\n")
    write("host_vars/b/wide.yml", "a: 1\n".encode("utf-16"))
    found = errors()
    assert [error.split(": ")[:2] for error in found] == [
        ["host_vars/a.yml:8", "YAML parsing failed"],
        ["host_vars/b/latin.yml:2", "is not UTF-8 text; save it as UTF-8"],
        ["host_vars/b/list.yml:2", "expected lines like `name"],
        ["host_vars/b/pasted.yml:2", "has a no-break space; type a plain one"],
        ["host_vars/b/tab.yml:2", "YAML parsing failed"],
        ["host_vars/b/wide.yml:1", "is not UTF-8 text; save it as UTF-8"],
    ]
    assert found[0].endswith("It starts on line 7.")
    write("hosts.yml", "gpu_hosts:\n  hosts:\n a:\n")
    assert errors()[0].startswith("hosts.yml:3: YAML parsing failed")


def test_a_table_that_ansible_would_drop_is_an_error():
    write("host_vars/a/one.yml", CHAT)
    write("host_vars/a/two.yml", "hostctl_services: {old: {state: retired}}")
    chat_with()
    whole_file, table = errors()
    assert whole_file.startswith("host_vars/a.yml: Ansible reads inventory/host_vars/a and passes over this file")
    assert table.startswith("host_vars/a/two.yml:1: hostctl_services: is also set at inventory/host_vars/a/one.yml:1")


def doubling(link):
    return "x0: &x0 {a: 1}\n" + "".join(f"x{n + 1}: &x{n + 1} {link.replace('N', str(n))}\n" for n in range(60))


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        (lambda: "#" * (4 * 2**20 + 1), "a.yml: is larger than 4 MiB"),
        (lambda: "x:\n" + "- " * 100_000, "a.yml:2: expands past 200,000 values or 32 levels"),
        (lambda: doubling("[*xN, *xN]"), "expands past"),
        (lambda: doubling("{<<: [*xN, *xN]}"), "expands past"),
        (lambda: "x: &x {again: *x}", "a.yml:1: expands past"),
        (lambda: "hostctl_wiki: '{{ hostctl_wiki }}'", "a.yml:1: hostctl_wiki: "),
        (
            lambda: "x0: &x0 []\n" + doubling("[*xN]").partition("\n")[2] + "hostctl_mounts: *x60",
            "mounts: expands past",
        ),
    ],
    ids=["size", "depth", "aliases", "merges", "itself", "template", "depth by aliases"],
)
def test_input_past_a_limit_is_refused(text, expected):
    write("host_vars/a.yml", text())
    (error,) = errors()
    assert expected in error


@pytest.mark.parametrize(("line", "error"), [("prot: 1", "a.yml:7: chat.prot: unknown"), ("a: b: c", "a.yml:7: YAML")])
def test_a_bare_playbook_prints_each_error_once_and_contacts_no_host(line, error):
    write("hosts.yml", TWO_HOSTS)
    chat_with(line)
    ssh = Path("ssh").absolute()
    ssh.write_text(f"#!/bin/sh\ntouch {ssh}.ran\nexit 255\n")
    ssh.chmod(0o755)
    done = subprocess.run(
        [sys.executable, "-m", "ansible.cli.playbook", "-i", "inventory", "homelab.hostctl.site"],
        env=os.environ | {"ANSIBLE_SSH_EXECUTABLE": str(ssh)},
        stdin=subprocess.DEVNULL,
        capture_output=True,
        text=True,
    )
    assert done.returncode != 0
    assert (done.stdout + done.stderr).count(error) == 1, done
    assert not Path("ssh.ran").exists()


def test_null_removes_an_inherited_flag_by_any_of_its_names():
    child = "  more: {state: disabled, extends: chat, args: {ctx-size: null, n-gpu-layers: null}}\n"
    chat_with("args: {c: 4096, ngl: 0, t: 2}", after=child)
    assert read().service("more").args == {"t": 2}


def test_a_wiki_in_the_home_of_nobody_is_an_error_with_its_line():
    chat_with(after="hostctl_wiki: ~no-such-user/wiki\n")
    (error,) = errors()
    assert error.startswith("host_vars/a.yml:7: hostctl_wiki: starts with the home of a user")


def test_the_older_name_of_ansible_host_gives_the_address():
    chat_with(after="ansible_ssh_host: a.example\n")
    assert read().hosts["a"].connection.address == "a.example"
