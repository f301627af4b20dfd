"""A change is cut before each call to systemd and each write to the disk. Exactly one of old and new then runs."""

from contextlib import suppress
from dataclasses import dataclass
from itertools import count

import pytest

from hostctl.agent.messages.change import StepKind
from hostctl.agent.messages.outcome import Outcome
from hostctl.agent.state.generations import read_generations
from hostctl.agent.state.paths import CHANGE_UNIT
from hostctl.agent.state.store import read_committed
from hostctl.agent.transaction.lock import host_lock
from hostctl.agent.transaction.run import change_command
from tests.unit.agent.fake_host import Cut, FakeHost, hand_written, own

START, RESTART, STOP, RETIRE = StepKind.START, StepKind.RESTART, StepKind.STOP, StepKind.RETIRE


@dataclass
class Story:
    steps: list
    before: dict
    after: dict | None
    """It is None for a change that cannot succeed."""


def switch(host):
    host.apply((START, own("a")))
    return Story([(STOP, own("a", "disabled")), (START, own("b"))], {"a": "serve"}, {"b": "serve"})


def failed_switch(host):
    host.apply((START, own("a")))
    return Story([(STOP, own("a", "disabled")), (START, own("b", command="crash"))], {"a": "serve"}, None)


def new_flags(host):
    host.apply((START, own("a")))
    return Story([(RESTART, own("a", command="serve more"))], {"a": "serve"}, {"a": "serve more"})


def retirement(host):
    host.apply((START, own("a")))
    return Story([(RETIRE, own("a", "retired"))], {"a": "serve"}, {})


def away_from_a_hand_written_unit(host):
    host.write_by_hand("mine")
    return Story([(STOP, hand_written("mine", "disabled")), (START, own("b"))], {"mine": "mine"}, {"b": "serve"})


def over_a_hand_written_unit(host):
    host.write_by_hand("a")
    step = host.make_step(RESTART, own("a"), displaces=(str(host.paths.etc_units / "a.service"),))
    return Story([step], {"a": "mine"}, {"a": "serve"})


def kill(host):
    host.end_change_unit()


def power_cut(host):
    host.boot()


def kill_with_its_recovery(host):
    """The next change does the recovery."""
    host.systemd.unit(CHANGE_UNIT).state = "inactive"
    with host_lock(host.context, "deploy", "someone"):
        pass


def assert_settled(host, change, story):
    """Return whether the change was committed."""
    is_committed = read_committed(host.paths).change == change.id
    expected = story.after if is_committed else story.before
    assert host.running() == expected
    assert not host.paths.journal.exists()
    assert not host.paths.candidate_records.exists()
    assert not any(path.is_file() for path in host.paths.candidate_units.rglob("*"))
    outcome = Outcome.DONE if is_committed else Outcome.ROLLED_BACK
    assert host.result(change).outcome is outcome
    events = {(event["service"], event["outcome"]) for event in host.events() if event["change"] == change.id}
    assert events == {(step.name, outcome) for step in change.steps}
    for step in change.steps:
        kept = [each for each in read_generations(host.paths, step.name) if each.change == change.id]
        assert len(kept) == int(is_committed)
    host.boot()
    assert host.running() == expected
    return is_committed


def begun_hosts(tmp_path, monkeypatch, set_up):
    """Yield a host again for each place to cut, with its change just begun and its cut set."""
    (root := tmp_path / "host").mkdir()
    host = FakeHost(root, monkeypatch)
    story = set_up(host)
    change = host.plan(*story.steps)
    assert host.begin(change) is None
    host.paths.reserve.write_bytes(b"")  # Copying its 2 MiB would be most of the work.
    restore = host.snapshot(tmp_path / "snapshot")
    for place in count():
        restore()
        host.steps.clear()
        host.cut_at = place
        yield host, change, story


STORIES = [switch, failed_switch, new_flags, retirement, away_from_a_hand_written_unit, over_a_hand_written_unit]
FAULTS = [kill, power_cut, kill_with_its_recovery]


def stories_with_faults():
    """The fast tests give each story one of the faults, in turn."""
    for number, story in enumerate(STORIES):
        for fault in FAULTS:
            is_sampled = fault is FAULTS[number % len(FAULTS)]
            yield pytest.param(story, fault, marks=() if is_sampled else pytest.mark.exhaustive)


@pytest.mark.parametrize(("set_up", "fault"), list(stories_with_faults()))
def test_a_cut_anywhere_leaves_the_old_or_the_new(tmp_path, monkeypatch, set_up, fault):
    committed = []
    for host, change, story in begun_hosts(tmp_path, monkeypatch, set_up):
        with suppress(Cut):
            change_command(host.context, [])
        if host.cut_at is not None:
            break  # The change ended before it came to this place.
        fault(host)
        committed.append(assert_settled(host, change, story))

    assert len(committed) > 15
    assert committed == sorted(committed), "there is one point of no return"
    assert set(committed) == ({False} if story.after is None else {False, True})


@pytest.mark.parametrize("first_cut", ["systemctl start", "systemctl disable"], ids=["undoing", "finishing"])
def test_a_recovery_can_itself_be_cut_anywhere(tmp_path, monkeypatch, first_cut):
    host, _, _ = next(begun_hosts(tmp_path, monkeypatch, switch))
    host.cut_at = None
    change_command(host.context, [])
    first_place = host.steps.index(first_cut) + 1
    (again := tmp_path / "again").mkdir()

    for host, change, story in begun_hosts(again, monkeypatch, switch):
        second_place = host.cut_at
        host.cut_at = first_place
        with pytest.raises(Cut):
            change_command(host.context, [])
        host.steps.clear()
        host.cut_at = second_place
        with suppress(Cut):
            host.end_change_unit()
        if host.cut_at is not None:
            break
        host.boot()
        assert assert_settled(host, change, story) == (first_cut == "systemctl disable")

    assert second_place > 10


def test_a_power_cut_while_a_change_is_being_begun_changes_nothing(tmp_path, monkeypatch):
    for place in count():
        (root := tmp_path / str(place)).mkdir()
        host = FakeHost(root, monkeypatch)
        story = switch(host)
        host.use_agent("second")
        host.steps.clear()
        host.cut_at = place
        with suppress(Cut):
            host.begin(host.plan(*story.steps))
        if host.cut_at is not None:
            break
        host.boot()
        assert host.running() == story.before
        assert host.paths.agent_link.is_dir()
        assert host.apply(*story.steps).outcome is Outcome.DONE

    assert place > 5
