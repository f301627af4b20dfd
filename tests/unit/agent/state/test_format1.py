"""What hostctl 0.1 really stored on a host opens whole."""

import json

import pytest

from hostctl.agent.messages.codec import encode
from hostctl.agent.state.changes import read_last_change
from hostctl.agent.state.events import last_event_id
from hostctl.agent.state.holds import read_holds
from hostctl.agent.state.paths import Paths
from hostctl.agent.state.secrets import api_key, read_secrets
from hostctl.agent.state.start_status import StartOutcome, last_start
from hostctl.agent.state.store import read_committed, write_committed
from hostctl.agent.state.unit_files import is_intact
from tests.lab.format1 import snapshot, story

RENAMED = {
    "memory": "declared_mib",
    "memory_mib": "measured_mib",
    "after": "loads_after",
    "helper": "agent_paths",
    "adopted": "adopted_digest",
    "settings": "launch",
    "unit": "unit_text",
    "guard": "unit_text",
}


@pytest.fixture
def paths(tmp_path):
    snapshot.unpack_host(tmp_path)
    return Paths(tmp_path)


def leaves(value, path=()):
    """Every plain value in a JSON value, by its path."""
    if isinstance(value, dict):
        children = value.items()
    elif isinstance(value, list):
        children = enumerate(value)
    else:
        return {path: value}
    return {where: leaf for key, child in children for where, leaf in leaves(child, (*path, key)).items()}


@pytest.mark.parametrize("name", ["chat", "spare", "indexer", "batch", "mine", "adopted"])
def test_every_value_of_a_record_is_kept(paths, name):
    old = json.loads(paths.committed.read_text())["services"][name]
    new = leaves(encode(read_committed(paths).services[name]))
    # The launch's own user is the same, and beside a guard, `unit` was a text that never ran.
    assert old.pop("user") == new.get(("launch", "user"))
    if "guard" in old:
        old.pop("unit", None)

    renamed = leaves({RENAMED.get(key, key): value for key, value in old.items()})

    assert {where: new.get(where) for where in renamed} == renamed


def test_each_record_knows_who_wrote_its_unit_and_has_the_text_that_is_installed(paths):
    committed = read_committed(paths)

    assert (committed.number, committed.retired) == (3, ("old",))
    assert {name: record.ownership for name, record in committed.services.items()} == {
        **dict.fromkeys(["chat", "spare", "indexer", "batch"], "managed"),
        "mine": "hand-written",
        "adopted": "adopted",
    }
    for name, record in committed.services.items():
        installed = paths.unit_file(name) if record.is_own else paths.guard_drop_in(name)
        assert record.unit_text == installed.read_text()
        assert is_intact(record.unit_text)


def test_records_are_the_same_after_they_are_saved_in_todays_format(paths):
    migrated = read_committed(paths)

    write_committed(paths, migrated)

    assert json.loads(paths.committed.read_text())["version"] > 1
    assert read_committed(paths) == migrated


def test_secrets_are_found_by_their_records(paths):
    records = read_committed(paths).services

    assert api_key(paths, records["chat"]) == story.API_KEY
    assert read_secrets(paths, records["indexer"].secrets).env == {"INDEX_TOKEN": story.TOKEN}


def test_the_hold_remembers_what_it_stopped(paths):
    hold = read_holds(paths)[story.HELD_GPU]

    assert (hold.by, hold.reason, hold.pci) == ("owner", "training", "0000:07:00.0")
    assert [(each.name, each.service, each.running, each.memory_mib) for each in hold.workloads] == [
        ("batch.service", "batch", True, {story.HELD_GPU: 600}),
        ("stray.service", None, True, {story.HELD_GPU: 900}),
    ]


def test_a_running_process_stays_proved(paths):
    stored = json.loads((paths.starts / "chat.json").read_text())

    start = last_start(paths, "chat")

    assert (start.outcome, start.invocation, start.pid) == (StartOutcome.PROVED, stored["invocation"], stored["pid"])


def test_the_last_change_and_the_last_event_are_known(paths):
    last = read_last_change(paths)

    assert (last.action, last.outcome, last.failures) == ("retire", "done", ())
    assert last_event_id(paths) == json.loads(paths.events.read_text().splitlines()[-1])["id"]
