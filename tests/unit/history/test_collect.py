"""Collecting from the real agent, with a folder for the host's disk and a function for the transport."""

import json
import shutil

import pytest

from hostctl.agent.context import Context
from hostctl.agent.handlers import dispatch
from hostctl.agent.messages.codec import decode, encode
from hostctl.agent.messages.collect import COLLECT
from hostctl.agent.reports import event_log, host_facts
from hostctl.agent.state.paths import Paths
from hostctl.errors import Unreadable
from hostctl.history import record_files
from hostctl.history.collect import collect
from tests.unit.history.samples import fleet_of, started


class HostWithLog:
    def __init__(self, folder):
        self.paths = Paths(folder / "host")
        self.paths.state.mkdir(parents=True)
        self.fleet = fleet_of(folder / "wiki", box={})
        self.record = record_files.record_path(self.fleet.wiki, "box")
        self.calls_until_lost = None

    def append(self, count, day=1, **fields):
        events = [started(day=day, **fields) for _ in range(count)]
        with self.paths.events.open("a") as log:
            log.writelines(json.dumps(event) + "\n" for event in events)
        return [event["id"] for event in events]

    def collect(self):
        """Return how many events each reply held."""
        counts = []

        def ask(host, request):
            if len(counts) == self.calls_until_lost:
                raise Unreadable("the link dropped")
            reply = decode(COLLECT.reply, dispatch(Context(self.paths), COLLECT.name, COLLECT.module, encode(request)))
            counts.append(len(reply.lines))
            return reply

        self.collection = collect(self.fleet, ["box"], ask)
        return counts

    def recorded(self):
        return [event.id for event in record_files.read_events(self.fleet.wiki)[0]]


@pytest.fixture
def host(tmp_path, monkeypatch):
    # Three of the sample events fill a piece.
    monkeypatch.setattr(event_log, "PIECE_BYTES", 500)
    monkeypatch.setattr(host_facts, "describe_gpus", lambda declared: ())
    return HostWithLog(tmp_path)


def test_a_host_sends_its_log_in_pieces_and_then_only_what_is_new(host):
    assert host.collect() == [0]
    ids = host.append(7)
    assert host.collect() == [3, 3, 1]
    assert host.collection.added == {"box": 7}
    assert host.collect() == [0]
    ids += host.append(2)
    assert host.collect() == [2]
    assert host.recorded() == ids
    assert [json.loads(line)["follows"] for line in host.record.read_text().splitlines()] == ["", *ids[:-1]]


def test_a_collection_that_is_cut_off_keeps_what_came_and_goes_on_from_there(host):
    ids = host.append(7)
    host.calls_until_lost = 2
    host.collect()
    assert (host.collection.unreachable, host.recorded()) == ({"box": "the link dropped"}, ids[:6])
    assert host.collect() == [1]
    assert host.recorded() == ids


@pytest.mark.parametrize("kept_lines", [None, [], [0, 1], [0, 1, 3, 4]])
def test_a_record_that_lost_events_gets_them_again_in_their_places(host, kept_lines):
    ids = host.append(5)
    host.collect()
    lines = host.record.read_text().splitlines(keepends=True)
    if kept_lines is None:
        shutil.rmtree(host.fleet.wiki)
    else:
        host.record.write_text("".join(lines[number] for number in kept_lines))
    host.collect()
    assert host.recorded() == ids
    assert host.collect() == [0]


@pytest.mark.parametrize("count", [1, 4, 9], ids=["shorter", "as long", "longer"])
def test_a_log_that_was_replaced_is_collected_from_its_start(host, count):
    ids = host.append(4)
    host.collect()
    host.paths.events.unlink()
    ids += host.append(count, day=2)
    host.collect()
    assert host.recorded() == ids
    assert host.collect() == [0]


def test_events_that_the_record_could_not_take_are_asked_for_again(host):
    ids = host.append(1)
    host.collect()
    sound = host.record.read_text()
    host.record.write_text(sound + '{"version": 2}\n')
    ids += host.append(1)
    host.collect()
    assert [problem.code for problem in host.collection.problems] == ["newer-format"]
    host.record.write_text(sound)
    assert host.collect() == [1]
    assert host.recorded() == ids


def test_a_line_that_is_still_being_written_is_collected_once_it_is_whole(host):
    ids = host.append(2)
    whole = host.paths.events.read_bytes()
    host.paths.events.write_bytes(whole[:-20])
    assert host.collect() == [1]
    host.paths.events.write_bytes(whole + b"torn\n")
    ids += host.append(1)
    assert host.collect() == [2]
    assert host.recorded() == ids


def test_an_event_keeps_unknown_fields_and_takes_the_inventorys_name_for_its_host(host):
    host.append(1, host="localhost", weather={"rain": None}, reason="x" * 2000)
    host.collect()
    stored = json.loads(host.record.read_text())
    assert (stored["host"], stored["weather"], len(stored["reason"])) == ("box", {"rain": None}, 2000)
