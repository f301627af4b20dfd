"""A pasted command's entry, from the words to the inventory's file."""

import json
from types import SimpleNamespace

import pytest

from hostctl.deploy.plan.manifest import build_manifest
from hostctl.errors import HostctlError
from hostctl.inventory.editing.state_edit import StateEdit
from hostctl.inventory.reading.load import load_fleet, load_fleet_with_secrets
from hostctl.inventory.reading.options import InventoryOptions
from hostctl.onboard.host_editor import HostEditor
from hostctl.trials import find
from hostctl.trials.entry import PastedEntry, read_pasted, read_with_entry
from hostctl.trials.keep_edit import EntryEdit, StatesEdit, require_secrets

HOST_VARS = """\
hostctl_gpus:
  one: {vendor: nvidia, pci: "0000:01:00.0"}
  two: {vendor: nvidia, pci: "0000:02:00.0"}
hostctl_runtimes:
  llama: {engine: llamacpp, path: /opt/llama-server}
hostctl_services:
  chat: {state: enabled, managed: false, gpus: [two]}  # mine
"""
WORDS = [
    "CUDA_VISIBLE_DEVICES=5",
    "llama-server",
    "-hf",
    "org/Big-GGUF:Q4_K_M",
    "-c",
    "8192",
    "--api-key",
    "hunter2-hunter2",
]


@pytest.fixture
def host_vars(tmp_path):
    (tmp_path / "hosts.yml").write_text("gpu_hosts: {hosts: {box: }}\n")
    (tmp_path / "host_vars").mkdir()
    (tmp_path / "host_vars/box.yml").write_text(HOST_VARS)
    return tmp_path / "host_vars/box.yml"


def open_editor(host_vars):
    options = InventoryOptions(sources=(str(host_vars.parents[1] / "hosts.yml"),))
    return HostEditor.open(options, load_fleet(options), "box")


def test_what_is_kept_runs_as_what_was_tried_and_the_host_stores_no_secret_in_the_entry(host_vars):
    editor = open_editor(host_vars)
    entry, _ = read_pasted(WORDS, editor, "two", "new")
    tried = read_with_entry(editor.options, editor.fleet, "box", entry, with_secrets=True)
    service = tried.service("new")
    assert (service.model.hf, service.gpus[0].name, service.api_key.reveal()) == ("org/Big-GGUF", "two", WORDS[-1])
    assert host_vars.read_text() == HOST_VARS

    stored = json.dumps(entry.to_stored())
    assert WORDS[-1] not in stored
    entry = PastedEntry.from_stored(json.loads(stored))
    with pytest.raises(HostctlError, match="--stdin-name vault_new_api_key"):
        require_secrets(editor, entry)

    host_vars.write_text(f"{HOST_VARS}vault_new_api_key: {WORDS[-1]}\n")
    editor = open_editor(host_vars)
    require_secrets(editor, entry)
    planned = read_with_entry(editor.options, editor.fleet, "box", entry, with_secrets=True)
    assert planned.service("new").api_key == service.api_key
    EntryEdit(editor, entry, [StateEdit(editor.fleet.service("chat"), "disabled")]).save()
    kept = load_fleet_with_secrets(editor.options)
    assert {each.name: each.state for each in kept.services()} == {"chat": "disabled", "new": "enabled"}
    assert build_manifest(kept, kept.service("new")).revision == build_manifest(tried, service).revision
    assert "# mine" in host_vars.read_text()


def test_a_command_that_cannot_be_tried_says_why(host_vars):
    editor = open_editor(host_vars)
    for words, name, cause in [
        (["sleep", "9"], None, "starts no engine"),
        (WORDS, "chat", "has a service named chat"),
        (WORDS, "new", "name its cards"),
        (["llama-server -m $NO_SUCH_MODEL"], "new", "has no value"),
    ]:
        with pytest.raises(HostctlError, match=cause):
            read_pasted(words, editor, None, name)


def test_a_command_is_kept_in_a_file_that_is_a_link(host_vars, tmp_path):
    host_vars.symlink_to(host_vars.rename(tmp_path / "real.yml"))
    editor = open_editor(host_vars)
    entry, _ = read_pasted(WORDS[:-2], editor, "two", "new")

    EntryEdit(editor, entry, [StateEdit(editor.fleet.service("chat"), "disabled")]).save()

    kept = load_fleet(editor.options)
    assert {each.name: each.state for each in kept.services()} == {"chat": "disabled", "new": "enabled"}
    assert host_vars.is_symlink()


@pytest.mark.parametrize("is_pasted", [True, False])
@pytest.mark.parametrize("is_edited_meanwhile", [True, False])
def test_undoing_a_keep_never_loses_what_the_owner_wrote_meanwhile(host_vars, is_pasted, is_edited_meanwhile):
    editor = open_editor(host_vars)
    states = [StateEdit(editor.fleet.service("chat"), "disabled")]
    if is_pasted:
        edit = EntryEdit(editor, read_pasted(WORDS[:-2], editor, "two", "new")[0], states)
    else:
        edit = StatesEdit(editor.options, editor.fleet, states)
    edit.save()
    expected = HOST_VARS
    if is_edited_meanwhile:
        expected = host_vars.read_text() + "# written while the host was asked\n"
        host_vars.write_text(expected)

    was_undone = edit.undo()

    assert host_vars.read_text() == expected
    assert was_undone is not is_edited_meanwhile


def test_two_pasted_commands_can_be_compared_and_a_rival_may_have_ended(host_vars, monkeypatch):
    editor = open_editor(host_vars)
    trials = []
    for name, gpu in (("new", "one"), ("newer", "two")):
        entry, _ = read_pasted(WORDS[:-2], editor, gpu, name)
        trials.append(SimpleNamespace(service=name, entry=entry.to_stored()))
    monkeypatch.setattr(find, "_hosts_that_tried", lambda fleet, name: [editor.host])
    monkeypatch.setattr(find, "ask_all", lambda *_: {"box": SimpleNamespace(trials=trials)})

    def names(*references):
        return sorted(find.with_trial(editor.options, editor.fleet, *references).hosts["box"].services)

    assert names("new", "newer") == ["chat", "new", "newer"]
    assert names("chat", "ended") == ["chat"]
