import json
import subprocess
from concurrent.futures import ThreadPoolExecutor
from datetime import date

import pytest
from hypothesis import given
from hypothesis import strategies as st

from hostctl.agent.messages.events import Event, encode_event
from hostctl.agent.messages.failure import Failure, FailureCode
from hostctl.errors import HostctlError, InvalidInput
from hostctl.history import events as record
from hostctl.history import query, record_files, scrub
from hostctl.history.add_note import add_note
from hostctl.history.dates import parse_day
from tests.unit.history.samples import event, fleet_of, happen, llama

A, B, C = (event(day=day) for day in (1, 2, 3))


def lines(*events):
    return b"".join(json.dumps(one).encode() + b"\n" for one in events)


def addition(data, events):
    return record.addition(data, record.new_lines(record.parse(data, "f").events, events))


def ids(wiki):
    return [one.id for one in record_files.read_events(wiki)[0]]


@given(st.lists(st.lists(st.sampled_from([A, B, C]), max_size=4), max_size=4))
def test_collecting_in_any_order_loses_and_doubles_nothing(batches):
    data = b""
    for batch in batches:
        data += addition(data, batch)
    assert sorted(json.loads(line)["id"] for line in data.splitlines()) == sorted({e["id"] for b in batches for e in b})


@given(st.integers(1, len(lines(B)) - 2))
def test_a_torn_last_line_is_named_and_kept_and_its_event_collected_again(cut):
    data = lines(A) + lines(B)[:cut]
    data += addition(data, [A, B, C])
    read = record.parse(data, "f")
    assert list(read.events) == [A["id"], B["id"], C["id"]]
    assert [(problem.file, problem.line) for problem in read.problems] == [("f", 2)]


def test_both_sides_of_a_merge_conflict_are_read():
    read = record.parse(b"<<<<<<< HEAD\n" + lines(A, B) + b"=======\n" + lines(A, C) + b">>>>>>> other\n", "f")
    assert len(read.events) == 3
    assert [(p.line, p.code) for p in read.problems] == [(line, "merge-conflict") for line in (1, 4, 7)]


def test_a_record_saved_on_windows_reads_the_same():
    clean = lines(A, B)
    assert record.parse(b"\xef\xbb\xbf" + clean.replace(b"\n", b"\r\n\r\n"), "f") == record.parse(clean, "f")


def test_a_reason_that_was_not_utf_8_is_read_back():
    assert record.parse(lines(A | {"reason": "caf\udce9"}), "f").events[A["id"]].reason == "caf\udce9"


def test_an_event_is_stored_without_its_empty_fields_and_read_back_with_its_failure():
    failure = Failure("it exited", FailureCode.EXITED, "chat", log_tail=("no model",))
    failed = Event("e", "2026-08-01T09:00:00Z", "box", "enable", "failed", failure=failure)
    stored = encode_event(failed)
    assert list(stored) == ["version", "id", "time", "host", "action", "outcome", "failure"]
    assert record.parse(lines(stored), "f").events == {"e": failed}


def test_a_failure_of_a_newer_kind_leaves_its_event_readable():
    read = record.parse(lines(A | {"error": "it melted", "failure": {"summary": "it melted", "code": "new"}}), "f")
    assert (read.problems, record.first_failure(read.events[A["id"]])) == ([], Failure("it melted"))


def test_a_torn_event_does_not_count_as_collected(tmp_path):
    happen(tmp_path, A, B)
    path = record_files.record_path(tmp_path, "box")
    path.write_bytes(path.read_bytes()[:-9])
    assert [record_files.has_event(tmp_path, "box", one["id"]) for one in (A, B)] == [True, False]


def test_times_in_other_zones_become_utc():
    read = record.parse(lines(A | {"time": "2026-08-01T01:00:00.5+02:00"}), "f")
    assert read.events[A["id"]].time == "2026-07-31T23:00:00Z"


@pytest.mark.parametrize(
    "line",
    [
        b"[1]",
        b"\xff\xfe",
        b"[" * 100_000,
        lines(B).strip() * 2,
        *(
            lines(B | wrong)
            for wrong in ({"time": "soon"}, {"gpus": "a"}, {"changes": [1]}, {"id": None}, {"date": "x"})
        ),
        lines(A | {"reason": "the same id"}),
        lines(B | {"version": "1"}),
    ],
    ids=range(11),
)
def test_a_bad_line_is_named_and_the_others_are_read(line):
    read = record.parse(lines(A) + line.strip() + b"\n" + lines(C), "f")
    assert (list(read.events), [problem.line for problem in read.problems]) == ([A["id"], C["id"]], [2])


def test_a_newer_record_is_refused_and_not_added_to(tmp_path):
    happen(tmp_path, A | {"version": 2})
    added, (problem,) = record_files.append(tmp_path, "box", [B])
    assert (added, problem.line, "Upgrade hostctl" in problem.message) == (0, 1, True)


def test_collectors_at_once_double_nothing(tmp_path):
    with ThreadPoolExecutor(4) as pool:
        counts = list(pool.map(lambda _: record_files.append(tmp_path, "box", [A, B, C])[0], range(4)))
    assert sorted(counts) == [0, 0, 0, 3]


def test_git_merges_the_records_of_two_laptops(tmp_path):
    def git(*words):
        identity = ["-c", "user.name=t", "-c", "user.email=t@example.org", "-c", "commit.gpgsign=false"]
        subprocess.run(["git", *identity, *words], cwd=tmp_path, check=True, capture_output=True)

    def commit(*events):
        happen(tmp_path, *events)
        git("add", "-A")
        git("commit", "-m", "collect")

    mine, yours = event(action="note", day=4), event(action="note", day=5)
    git("init", "-b", "one")
    commit(A)
    git("branch", "two")
    commit(mine, B)
    git("switch", "two")
    commit(B, C, yours)
    git("merge", "--no-edit", "one")
    assert ids(tmp_path) == [one["id"] for one in (A, B, C, mine, yours)]
    assert record_files.read_events(tmp_path)[1] == []


@pytest.mark.parametrize(
    "typed", ["2026-08-16", " 2026/8/16 ", "20260816", "16 Aug 2026", "AUGUST 16th, 2026", "16.08.2026", "8/16/2026"]
)
def test_days_as_people_type_them(typed):
    assert parse_day(typed) == date(2026, 8, 16)


@pytest.mark.parametrize(("typed", "says"), [("03/04/2026", "2026-03-04 or 2026-04-03"), ("2026-02-30", "not a day")])
def test_a_doubtful_day_is_refused(typed, says):
    with pytest.raises(InvalidInput, match=says):
        parse_day(typed)


def test_history_is_filtered_by_host_service_and_day(tmp_path):
    fleet = fleet_of(tmp_path, box={"chat": llama()}, other={"chat": llama()})
    events = list(record.parse(lines(A, B | {"host": "other"}, C | {"service": "gone"}), "f").events.values())

    def days(name, first=None, last=None):
        return [int(one.day[-2:]) for one in query.select(fleet, events, name, first, last)]

    assert [days("box"), days("chat"), days("other/chat"), days("gone")] == [[1, 3], [1, 2], [2], [3]]
    assert days(None, date(2026, 8, 2), date(2026, 8, 2)) == [2]
    with pytest.raises(InvalidInput, match="did you mean chat"):
        days("chta")


def test_a_back_dated_note_takes_its_place_and_loses_the_key(tmp_path):
    fleet = fleet_of(tmp_path, box={"chat": llama(api_key="s3cr3t-value")})
    happen(tmp_path, A, C)
    (warning,) = add_note(fleet, "chat", "try s3cr3t-value", date(2026, 8, 2))[1]
    assert warning.endswith(f"the note reads: try {scrub.MASK}")
    note = record_files.read_events(tmp_path)[0][1]
    assert (note.action, note.when, note.reason) == ("note", "2026-08-02", f"try {scrub.MASK}")
    assert "| 2026-08-02 | note |" in (tmp_path / "chat on box.md").read_text()


@pytest.mark.parametrize(
    ("subject", "text", "day", "says"),
    [("chat", "x", None, "box/chat, other/chat"), ("box", " ", None, "characters"), ("box", "x", date.max, "future")],
)
def test_a_note_that_cannot_be_placed_is_refused(tmp_path, subject, text, day, says):
    with pytest.raises(HostctlError, match=says):
        add_note(fleet_of(tmp_path, box={"chat": llama()}, other={"chat": llama()}), subject, text, day)
    assert ids(tmp_path) == []


@pytest.mark.parametrize(
    "text",
    [
        "ExecStart=/bin/x --api-key hunter",
        'ExecStart=/bin/x "--api-key" "hunter"',
        "x --hf-token=hunter",
        "vllm serve --api-key first hunter --port 1",
        "Environment=AWS_SECRET_ACCESS_KEY=hunter OPENAI_KEY=hunter2",
        "x --upstream sk-hunterhunterhunter",
        "x --api-key \\\n  hunter",
        'Environment="HF_TOKEN=hunter"',
        "curl -H 'X-API-Key: hunter' x",
        "curl -s -u me:hunter x",
        "Environment=API_KEY_2=hunter",
        "git clone https://me:hunter@git.example/x",
    ],
)
def test_an_archived_unit_loses_its_secrets(text):
    assert "hunter" not in scrub.mask_event({"unit": text}, [])["unit"]


@pytest.mark.parametrize(
    "text",
    [
        "--api-key was rotated",
        "--max-tokens 5",
        "--api-key-file /etc/key",
        "ssh://git@h/x",
        "stop token=128",
        "--user 1000:100000",
    ],
)
def test_what_is_no_secret_stays(text):
    assert scrub.mask_event({"reason": text}, [])["reason"] == text


def test_a_failure_loses_every_secret_that_its_error_does():
    failure = Failure("abc123xyz was refused", hint="Try s3cr3t-value", log_tail=("HF_TOKEN=abc123xyz", "s3cr3t-value"))
    failed = Event("e", "now", "box", "enable", "failed", error=failure.describe(), failure=failure)
    masked = scrub.mask_event(encode_event(failed), ["s3cr3t-value"])["failure"]
    assert (masked["summary"], masked["hint"]) == ("******** was refused", "Try ********")
    assert masked["log_tail"] == ["HF_TOKEN=********", "********"]


def test_a_short_secret_is_masked_only_where_it_stands_alone():
    event = {"changes": ["--ctx-size 131072 -np 1", "key 072"]}
    assert scrub.mask_event(event, ["072", "1"])["changes"] == ["--ctx-size 131072 -np 1", "key ********"]


@pytest.mark.parametrize("typed", ["2026-08-16T10:00", "2026-08-16 10:00:00Z", "2026-08-17T01:00+02:00"])
def test_a_time_stands_for_its_day_in_utc(typed):
    assert parse_day(typed) == date(2026, 8, 16)
