from pathlib import Path

import pytest
from hypothesis import HealthCheck, example, given, settings
from hypothesis import strategies as st

from hostctl.inventory.editing.state_edit import NotEditable, StateEdit, edit_states
from tests.unit.inventory.folder import CHAT, KEYS, encrypted, read, write

FILE = "host_vars/a.yml"
# Each example writes the one file afresh.
in_one_folder = settings(suppress_health_check=[HealthCheck.function_scoped_fixture], max_examples=30)

BEFORE = f"""\
# state: enabled 🚀 Zoë
cards: &cards []
flag: &flag --jinja
hostctl_services:
  first: {{state: enabled, {KEYS}, page: "🚀 state: enabled"}}
"""
CHATS = [
    "  chat:\n    state: STATE\n    extends: first\n",
    '  "chat":  # 🚀\n\n      extends: first\n      state :\tSTATE\t# was: enabled',
    "  chat:\n    extends: first\n    state:\n      STATE  # below\n    args:\n    - *flag\n",
    "  chat:\n    reason: |  # old\n      state: enabled\n    state: STATE\n    extends: first\n",
    "  chat: {page: 🚀é, state: STATE, extends: first, gpus: *cards}  # enabled\n",
    "  chat: {\n    extends: first, reason: old, successor: null,\n    state: STATE,\n  }\n",
]
FILES = st.fixed_dictionaries(
    {
        "chat": st.sampled_from(CHATS),
        "quote": st.sampled_from(["", "'", '"']),
        "ends": st.lists(st.sampled_from(["\n", "\r\n"]), min_size=1, max_size=3),
        "mark": st.sampled_from(["", "\ufeff"]),
    }
)
HOSTILE = st.lists(
    st.sampled_from(["{{ x }}", "{{", "{% if", "{#", " #", ": ", "\n", "\r\n", "\t", "'", '"', "\\", ",", "}", "🚀"])
    | st.sampled_from(["null", "yes", "1.10", "2026-01-02", "- ", "&a", "*a", "!", "|", " ", "\x1b", "\x85", "\u2028"]),
    min_size=1,
    max_size=5,
).map("".join)


def saved(state, chat, quote, ends, mark):
    *lines, last = (BEFORE + chat).replace("STATE", quote + state + quote).split("\n")
    return (mark + "".join(line + ends[number % len(ends)] for number, line in enumerate(lines)) + last).encode()


def save(fleet, *edits):
    files = list(edit_states(fleet, list(edits)).files.values())
    for file in files:
        file.save()
    return files


@in_one_folder
@given(FILES, st.sampled_from(["enabled", "Enabled"]), st.sampled_from(["disabled", "retired"]))
def test_only_that_scalar_changes_and_the_edit_can_be_undone(file, old, new):
    path = write(FILE, saved(old, **file))
    fleet = read()
    (edited,) = save(fleet, StateEdit(fleet.service("chat"), new))
    assert path.read_bytes() == saved(new, **file)
    edited.restore()
    assert path.read_bytes() == saved(old, **file)


@in_one_folder
@given(FILES, HOSTILE)
@example({"chat": CHATS[2], "quote": "", "ends": ["\r"], "mark": ""}, "#jinja2: {{ x }}\n# b")
def test_a_reason_and_a_successor_read_back_as_they_were_given(file, reason):
    path = write(FILE, saved("enabled", **file))
    before = read()
    save(before, StateEdit(before.service("chat"), "retired", {"reason": reason, "successor": "1.10"}))
    after = read()
    changed = {"state": "retired", "reason": reason, "successor": "1.10", "origins": after.service("chat").origins}
    assert vars(after.service("chat")) == vars(before.service("chat")) | changed
    assert after.service("first") == before.service("first")
    if "reason" not in file["chat"]:
        remaining = iter(path.read_bytes())
        assert all(byte in remaining for byte in saved("retired", **file))


def test_several_edits_in_a_linked_file_keep_the_link_and_the_mode():
    real = write("../real.yml", CHAT + "  next:\n    state: disabled\n    extends: chat\n")
    real.chmod(0o640)
    (link := write(FILE, "")).unlink()
    link.symlink_to(real.absolute())
    fleet = read()
    retirement = StateEdit(fleet.service("chat"), "retired", {"reason": "too slow", "successor": "next"})
    save(fleet, retirement, StateEdit(fleet.service("next"), "enabled"))
    assert (link.is_symlink(), real.stat().st_mode & 0o777) == (True, 0o640)
    assert real.read_text() == (
        CHAT.replace("enabled\n", "retired\n    reason: too slow\n    successor: next\n")
        + "  next:\n    state: enabled\n    extends: chat\n"
    )


def test_a_state_in_the_inventory_file_itself():
    text = "gpu_hosts:\n  hosts:\n" + "".join(
        f"    {name}: {{hostctl_services: {{chat: {{state: enabled, {KEYS}}}}}}}\n" for name in "ab"
    )
    path = write("hosts.yml", text)
    fleet = read()
    save(fleet, StateEdit(fleet.service("a/chat"), "disabled"))
    assert path.read_text() == text.replace("enabled", "disabled", 1)


def test_a_state_that_overrides_a_merged_one_is_its_own():
    text = CHAT.replace("chat:", "chat: &chat") + "  copy:\n    <<: *chat\n    state: disabled\n"
    path = write(FILE, text)
    fleet = read()
    save(fleet, StateEdit(fleet.service("copy"), "enabled"), StateEdit(fleet.service("chat"), "retired"))
    assert path.read_text() == text.replace("enabled", "retired").replace("disabled", "enabled")


def refusal(reference="chat", added=()):
    fleet = read()
    with pytest.raises(NotEditable, match="Make it `state: retired` there yourself") as raised:
        edit_states(fleet, [StateEdit(fleet.service(reference), "retired", dict(added))])
    return str(raised.value).removeprefix("inventory/")


@pytest.mark.parametrize(
    ("text", "line", "cause"),
    [
        (CHAT.replace("enabled", "&on enabled"), 3, "anchor"),
        ("x: &on enabled\n" + CHAT.replace("enabled", "*on"), 4, "alias"),
        ("x: &on {state: enabled}\n" + CHAT.replace("state: enabled", "<<: *on"), 1, "anchor"),
        (CHAT.replace("chat:", "chat: &chat") + "  copy: {<<: *chat}\n", 3, "also sets the state of a/copy"),
        (CHAT.replace("chat:", "first: &first") + "  chat: *first\n", 3, "also sets the state of a/first"),
        (CHAT.replace("enabled", "'{{ x }}'") + "x: enabled\n", 3, "template"),
        (encrypted(CHAT), 3, "encrypted"),
    ],
    ids=["anchor", "alias", "merge key", "merged into another", "aliased entry", "template", "encrypted"],
)
def test_a_state_that_is_not_plainly_its_own_is_refused_with_its_line(text, line, cause):
    write(FILE, text)
    assert (message := refusal()).startswith(f"{FILE}:{line}: the state of chat cannot be edited safely")
    assert cause in message


def test_a_reason_is_not_written_into_an_anchor_or_over_an_alias():
    write(FILE, CHAT.replace("chat:", "chat: &chat") + "  copy: {<<: *chat, state: disabled}\n")
    assert "others would take its reason" in refusal(added={"reason": "old"})
    write(FILE, "why: &why slow\n" + CHAT + "    reason: *why\n")
    assert "is an alias" in refusal(added={"reason": "old"})


def test_ini_is_refused_with_its_line():
    write("more", "[gpu_hosts:vars]\nhostctl_services={'chat': {'state': 'enabled', 'managed': False}}\n")
    assert (message := refusal()).startswith("more:2: ")
    assert "not YAML" in message


def test_an_entry_that_several_hosts_share_is_refused():
    write("hosts.yml", "gpu_hosts: {hosts: {a: , b: }}")
    shared = write("group_vars/gpu_hosts.yml", CHAT)
    assert (message := refusal("a/chat")).startswith("group_vars/gpu_hosts.yml:3: ")
    assert "also sets the state of b/chat" in message
    shared.unlink()
    write(FILE, CHAT)
    Path("inventory/host_vars/b.yml").symlink_to("a.yml")
    assert "also sets the state of b/chat" in refusal("a/chat")
