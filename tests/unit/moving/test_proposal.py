"""The edits of `rename` and `move`, read back through the real Ansible."""

import textwrap
from pathlib import Path

import pytest

from hostctl.errors import HostctlError
from hostctl.moving.proposal import propose_move, propose_rename
from tests.unit.inventory.folder import UNLOCKED, read, vaulted, write

SHARED = """\
hostctl_runtimes: {llama: {engine: llamacpp, path: /opt/llama-server}}
hostctl_gpus:
  one: {vendor: nvidia, memory: 24 GiB, pci: "0000:01:00.0"}
  two: {vendor: nvidia, memory: 24 GiB, pci: "0000:02:00.0"}
"""
CHAT = """\
  # The everyday model.
  chat:  # since March
    state: enabled
    extends: base
    args:
      ctx-size: 8192  # more spills
"""
A = f"""\
slots: 2
hostctl_models:
  small: {{path: /srv/small.gguf}}  # from the stick
hostctl_services:
  base:
    state: disabled
    runtime: llama
    model: small
    gpus: [one]
    port: 8000
    args: {{parallel: "{{{{ slots }}}}"}}
{textwrap.indent(vaulted("api_key", "sk-0123456789"), "    ")}\
{CHAT}\
  long:
    state: disabled
    extends: chat  # keep in step
  old: {{state: retired, successor: chat}}
"""


@pytest.fixture(autouse=True)
def _two_hosts(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("password").write_text("open sesame\n")
    write("hosts.yml", "gpu_hosts: {hosts: {a: , b: {slots: 4}}}\n")
    write("group_vars/all.yml", SHARED)
    write("host_vars/a.yml", A)


def text(host):
    return Path(f"inventory/host_vars/{host}.yml").read_bytes().decode()


def move(service, target, runtime=None, port=None):
    return propose_move(UNLOCKED, read(), service, target, runtime, port)


def test_a_rename_changes_the_name_and_each_reference_and_no_other_byte():
    write("host_vars/a.yml", A.replace("\n", "\r\n"))

    propose_rename(UNLOCKED, read(), "chat", "talk").edit.save()

    assert text("a") == A.replace(" chat", " talk").replace("\n", "\r\n")


def test_a_move_takes_the_comments_the_model_and_what_was_inherited_and_leaves_the_others_as_they_were():
    proposal = move("chat", "b:two")
    assert not Path("inventory/host_vars/b.yml").exists()

    proposal.edit.save()

    chat = read().service("chat")
    assert (chat.host, chat.gpus[0].name, chat.port, chat.api_key.reveal()) == ("b", "two", 8000, "sk-0123456789")
    assert {flag: str(value) for flag, value in dict(chat.args).items()} == {"parallel": "4", "ctx-size": "8192"}
    for kept in ("# The everyday model.", "# since March", "# more spills", "# from the stick", '"{{ slots }}"'):
        assert kept in text("b")
    assert "sk-0123456789" not in text("a") + text("b")
    assert "everyday" not in text("a")
    assert "successor: b/chat" in text("a")


def test_a_move_to_another_card_leaves_the_services_that_extend_it_on_theirs():
    move("chat", "a:two").edit.save()

    assert {each.name: each.gpus[0].name for each in read().services() if each.gpus} == {
        "base": "one",
        "chat": "two",
        "long": "one",
    }


def test_an_entry_that_takes_an_anchor_is_written_out_and_the_last_one_leaves_an_empty_table():
    common = "common: &common {runtime: llama, model: small, port: 8000}\nhostctl_models: {small: {hf: o/r}}\n"
    write("host_vars/a.yml", common + "hostctl_services:\n  chat:  # mine\n    <<: *common\n    state: enabled\n")
    write("host_vars/b.yml", "hostctl_services: {}\n")

    move("chat", "b").edit.save()

    assert text("a") == common + "hostctl_services: {}\n"
    assert "# mine" in text("b")
    assert read().service("b/chat").model.hf == "o/r"


def test_a_default_that_its_parent_turned_off_stays_off():
    write("group_vars/all.yml", SHARED + "hostctl_service_defaults: {user: llm, args: {threads: 3}}\n")
    write("host_vars/a.yml", A.replace("    args: {parallel", "    user: null\n    args: {threads: null, parallel"))

    new = move("chat", "b:one").move.new

    assert new.user is None
    assert sorted(dict(new.args)) == ["ctx-size", "parallel"]


def test_its_place_is_written_out_of_its_hosts_defaults_and_what_else_differs_is_named():
    defaults = "hostctl_service_defaults: {gpus: [one], port: 8000, args: {threads: 3}}\n"
    write("host_vars/a.yml", defaults + A.replace("    gpus: [one]\n    port: 8000\n", ""))

    moved = move("chat", "b:one").move

    assert ([gpu.name for gpu in moved.new.gpus], moved.new.port) == (["one"], 8000)
    assert sorted(moved.other_differences) == ["args.parallel", "args.threads"]


def test_it_does_not_leave_behind_a_key_that_its_hosts_defaults_gave_it():
    services = "hostctl_services:\n  chat: {state: enabled, runtime: llama, model: small, port: 8000}\n"
    write("host_vars/a.yml", A.partition("hostctl_services")[0] + services + "hostctl_service_defaults: {api_key: k}\n")

    with pytest.raises(HostctlError, match="on b it would need no key"):
        move("chat", "b")


def test_an_entry_that_other_hosts_share_is_refused():
    write("group_vars/gpu_hosts.yml", "hostctl_services_all:\n  embed: {state: retired}\n")

    with pytest.raises(HostctlError, match=r"gpu_hosts.yml:2: the edit would also change b/embed"):
        propose_rename(UNLOCKED, read(), "a/embed", "vectors")


def test_a_port_that_is_taken_there_is_refused_unless_another_is_given():
    write("host_vars/b.yml", "hostctl_services:\n  web: {state: enabled, managed: false, port: 8000}\n")

    with pytest.raises(HostctlError, match=r"b/web has port 8000 already.*--port"):
        move("chat", "b:one")
    assert move("chat", "b:one", port=8001).move.new.port == 8001
