import json
from dataclasses import replace

import pytest

from hostctl.agent.errors import Unknown
from hostctl.agent.messages.holds import Hold, Workload
from hostctl.agent.messages.service import State
from hostctl.agent.state.holds import find_hold, hold_path, read_holds, save_hold
from hostctl.agent.state.paths import Paths

HOLD = Hold("a", "0000:03:00.0", "alice", "2026-01-01T00:00:00Z", None)
FORMAT_1 = """{"version": 1, "gpu": "a", "pci": "0000:03:00.0", "by": "alice", "time": "2026-01-01T00:00:00Z",
 "reason": "training", "items": [{"name": "chat.service", "uid": null, "engine": null, "container_id": null,
 "restart": null, "run_by": null, "follows": null, "memory_mib": {"a": 18000}, "service": "chat", "wanted": "enabled",
 "managed": true, "running": true, "lasting": true, "key": "chat.service:None", "label": "chat.service"}]}"""


@pytest.fixture
def paths(tmp_path):
    paths = Paths(tmp_path)
    paths.holds.mkdir(parents=True)
    return paths


def test_a_hold_is_read_and_written_in_format_1(paths):
    hold_path(paths, "a").write_text(FORMAT_1)
    hold = read_holds(paths)["a"]
    (chat,) = hold.workloads
    assert (hold.reason, hold.stopped, chat.memory_mib) == ("training", ["chat.service"], {"a": 18000})
    assert chat.wanted is State.ENABLED

    save_hold(paths, hold)

    expected = json.loads(FORMAT_1)
    # No version of hostctl reads the key, which follows from the other fields.
    assert expected["items"][0].pop("key") == chat.key
    assert json.loads(hold_path(paths, "a").read_text()) == expected


@pytest.mark.parametrize("text", ["", "{}", "[]", '{"version": 2}', FORMAT_1.replace("18000", '"much"')])
def test_a_hold_that_cannot_be_read_does_not_pass_for_none(text, paths):
    hold_path(paths, "a").write_text(text)
    with pytest.raises(Unknown, match=r"a\.json"):
        read_holds(paths)


def test_a_renamed_gpu_finds_its_hold_by_its_address():
    assert find_hold({"a": HOLD}, "renamed", HOLD.pci) == HOLD
    assert find_hold({"a": replace(HOLD, pci=None)}, "other", None) is None


def test_a_second_free_forgets_nothing_of_the_first():
    box = Workload(name="box", label="docker container box", engine="docker", container_id="f", restart="always")
    new = Workload(name="new.service", label="new.service")
    hold = HOLD.with_workloads([box]).with_workloads([replace(box, restart="no", running=False), new])
    assert hold.workloads == (box, new)
