import json
import subprocess

import pytest
from hypothesis import given
from hypothesis import strategies as st

from hostctl.history import events
from hostctl.history.order import in_order
from tests.unit.history.samples import event, started


def host_log(*days, linked=True):
    """Return events as a host appended them, with its clock on these days."""
    log = [started(day=day) for day in days]
    if linked:
        for previous, one in zip([{"id": ""}, *log], log, strict=False):
            one["follows"] = previous["id"]
    return log


def text(documents):
    return "".join(json.dumps(document) + "\n" for document in documents)


def ordered(*files):
    records = [events.parse(file.encode(), "f") for file in files]
    assert [record.problems for record in records] == [[]] * len(files)
    return [one.id for one in in_order([record.events for record in records])]


def ids(*documents):
    return [document["id"] for document in documents]


@given(st.lists(st.integers(1, 28), max_size=8), st.data())
def test_a_hosts_order_wins_over_its_clock_and_over_the_order_of_the_lines(days, data):
    log = host_log(*days)
    assert ordered(text(data.draw(st.permutations(log)))) == ids(*log)


@given(st.lists(st.integers(1, 28), max_size=8))
def test_without_links_the_order_of_the_lines_wins_over_the_clock(days):
    log = host_log(*days, linked=False)
    assert ordered(text(log)) == ids(*log)


@pytest.mark.parametrize("linked", [(True, True), (True, False), (False, True), (False, False)])
@pytest.mark.parametrize("sides", [("short", "long"), ("long", "short")])
def test_a_union_merge_keeps_the_hosts_order(tmp_path, linked, sides):
    log = host_log(5, 20, 6, 2, 7)
    note = event(action="note", day=1)

    def collected(count, with_links):
        return [one if with_links else one | {"follows": None} for one in log[:count]]

    (tmp_path / "base").write_text(text(log[:1]))
    (tmp_path / "short").write_text(text([log[0], note, *collected(3, linked[0])[1:]]))
    (tmp_path / "long").write_text(text([log[0], *collected(5, linked[1])[1:]]))
    command = ["git", "merge-file", "--union", "--stdout", sides[0], "base", sides[1]]
    merged = subprocess.run(command, cwd=tmp_path, check=True, capture_output=True, text=True).stdout

    assert ordered(merged) == ids(note, *log)


def test_the_controllers_events_and_other_hosts_fall_in_by_time():
    first, second, third = host_log(2, 6, 5)
    refusal = event(outcome="refused", day=4)
    elsewhere = started(day=3, host="other")
    merged = ordered(text([refusal, first, second, third]), text([elsewhere]))
    assert merged == ids(first, elsewhere, refusal, second, third)


def test_an_event_that_was_collected_again_returns_to_its_place():
    first, lost, last = host_log(1, 2, 3, linked=False)
    assert ordered(text([first, last, lost | {"follows": first["id"]}])) == ids(first, lost, last)


def test_linked_events_come_after_those_that_were_collected_without_links():
    ahead = started(day=20)
    fetch = event(action="fetch", day=2)
    log = [ahead, fetch, started(day=3, follows=fetch["id"])]
    assert ordered(text(log)) == ids(*log)


def test_events_that_follow_each_other_in_a_circle_are_not_lost():
    one, other = host_log(1, 2)
    assert ordered(text([one | {"follows": other["id"]}, other])) == ids(one, other)
