"""Each judge passes a good record, and fails it once one thing in it is wrong."""

from dataclasses import replace
from datetime import UTC, datetime

import pytest

from tests.soak.fleet import CARDS, CHAT_CARD, FIRST_VERSIONS, Version
from tests.soak.record import (
    ANSWERED,
    CUT,
    GARBLED,
    LOADING,
    NO_CONNECTION,
    Act,
    CardSample,
    Command,
    GatewaySample,
    Grant,
    HistoryEvent,
    Holder,
    Record,
    Recovery,
    Request,
)
from tests.soak.report import PROMISES, describe, judge
from tests.soak.schedule import Step

OLD = Version("dankserver", "chat-a")
NEW = Version("dankserver", "chat-b")
SWITCHED = FIRST_VERSIONS - {OLD} | {NEW}
SPARK = "spark:gb10"


def holding(at, version, card=None):
    holder = Holder(CARDS[card or version.card].pci, 7, f"{version.service}.service", str(version))
    return CardSample(version.host, at, (holder,))


def event(at, action, host="dankserver", outcome="done", **fields):
    return HistoryEvent(host, datetime.fromtimestamp(at, UTC), action, outcome, **fields)


def error(at, outcome, name="default", gateway="donherm", took_s=0.1, has_retry_after=True):
    return Request(gateway, name, at, at + took_s, outcome, status=503, has_retry_after=has_retry_after)


def answer(at, version, name="default", took_s=0.1):
    return Request("donherm", name, at, at + took_s, ANSWERED, answered_by=str(version), status=200)


@pytest.fixture
def record():
    """A switch at 100 s, a hang of the new service at 200 s, and a power cut of spark at 400 s."""
    command = Command(("switch", "chat-b"), "command 1", 100, 105, 0, "done")
    return Record(
        began=0,
        ended=1000,
        acts=[
            Act(Step("switch", CHAT_CARD), 100, 105, 110, ("chat-b",), [command], took_effect=True),
            Act(Step("hang", CHAT_CARD), 200, 201, 250, ("chat-b",)),
            Act(Step("power-cut", SPARK), 400, 430, 440),
        ],
        grants=[Grant(0, FIRST_VERSIONS), Grant(100, FIRST_VERSIONS | {NEW}), Grant(105, SWITCHED)],
        recoveries=[Recovery(105, 110, (SWITCHED,), SWITCHED)],
        requests=[
            answer(50, OLD),
            answer(101, NEW, took_s=4),
            error(202, "bad_gateway", took_s=45),
            error(401, "host_down", "spark/writer", took_s=23),
            error(401, CUT, "writer", took_s=20),
            error(402, NO_CONNECTION, gateway="spark", took_s=200),
        ],
        cards=[*(holding(0, version) for version in FIRST_VERSIONS), holding(103, NEW)],
        gateways=[GatewaySample("donherm", at, "1", 26000, 15) for at in range(0, 1000, 50)],
        history=[
            event(104, "switch", service="chat-b", reason="command 1", running=True),
            event(240, "down", outcome="failed", service="chat-b"),
            event(320, "recovered", service="chat-b"),
            event(445, "boot", "spark"),
        ],
    )


def findings(record):
    return [violation.text for violations in judge(record).values() for violation in violations]


def assert_found(record, words):
    found = findings(record)
    assert found
    assert all(words in text for text in found), found


def test_a_good_record_passes_and_can_be_judged_again_from_its_file(record, tmp_path):
    record.save(tmp_path / "record.json")

    assert findings(record) == []
    assert Record.load(tmp_path / "record.json") == record
    assert describe(record, judge(record)).count("\nok ") == len(PROMISES)


def test_a_failure_comes_with_the_timeline(record):
    record.requests.append(error(102, "bad_gateway"))

    text = describe(record, judge(record))

    assert text.index("00:01:40.0  BEGIN switch") < text.index("00:01:42.1  VIOLATION") < text.index("exited 0")
    assert "FAILED no request is lost to a planned change" in text


@pytest.mark.parametrize(
    ("request_", "words"),
    [
        (error(50, "unreachable"), "no fault explains"),
        (error(260, "unreachable"), "no fault explains"),
        (error(210, "host_down"), "no fault explains"),
        (error(210, GARBLED), "no fault explains"),
        (error(210, "unreachable", "coder"), "no fault explains"),
        (error(410, "host_down", "writer"), "no fault explains"),
        (error(435, LOADING, "writer"), "no fault explains"),
        (error(435, "model_not_found", gateway="spark"), "no fault explains"),
        (error(210, "unreachable", has_retry_after=False), "no Retry-After"),
        (error(102, CUT), "during a planned change"),
        (error(102, "unreachable"), "during a planned change"),
        (error(401, "host_down", "spark/writer", took_s=50), "the limit was 42 s"),
        (answer(50, OLD, took_s=6), "the limit was 5 s"),
        (answer(106, OLD), "should not be"),
        (answer(50, Version("spark", "writer")), "should not be"),
    ],
)
def test_a_request_that_ends_wrongly(record, request_, words):
    record.requests.append(request_)

    assert_found(record, words)


def test_a_loan_may_refuse_a_request_and_may_not_cut_one(record):
    record.acts.append(Act(Step("loan", CHAT_CARD), 600, 620, 630))
    record.requests.append(error(610, "held"))
    assert findings(record) == []

    record.requests.append(error(601, CUT))
    assert_found(record, "during a planned change")


def test_load_stretches_a_limit_only_so_far(record):
    record.loads = [(50, 100)]
    record.requests.append(answer(50, OLD, took_s=29))
    assert findings(record) == []

    record.requests.append(answer(50, OLD, took_s=31))
    assert_found(record, "the limit was 30 s")


@pytest.mark.parametrize(
    ("fields", "words"),
    [
        ({"found": FIRST_VERSIONS}, "dankserver.chat-b.0 does not answer; in its place: dankserver.chat-a.0"),
        ({"complaint": "exit status 1"}, "status --check"),
        ({"ended": 300}, "took 195 s"),
    ],
)
def test_a_fleet_that_does_not_recover(record, fields, words):
    record.recoveries = [replace(record.recoveries[0], **fields)]

    assert_found(record, words)


@pytest.mark.parametrize("fields", [{"status": 3}, {"output": "Traceback"}])
def test_a_command_that_fails_with_no_fault(record, fields):
    record.acts[0].commands = [replace(record.acts[0].commands[0], **fields)]

    assert_found(record, "hostctl switch chat-b exited")


def test_a_trial_that_nobody_could_use(record):
    record.acts.append(Act(Step("try", CHAT_CARD), 600, 620, 630, ("guest",)))

    assert_found(record, "answered nobody")


@pytest.mark.parametrize(
    "sample",
    [
        holding(500, OLD),
        holding(500, NEW._replace(number=1)),
        holding(500, Version("donherm", "coder"), "donherm:r9700-b"),
        holding(500, Version("dankserver", "stranger"), CHAT_CARD),
    ],
)
def test_a_unit_on_a_card_that_it_was_not_given(record, sample):
    record.cards.append(sample)

    assert_found(record, " holds ")


def test_a_unit_that_stays_on_a_card_that_was_lent(record):
    record.grants += [Grant(600, SWITCHED - {NEW}), Grant(620, SWITCHED)]

    assert_found(record, f"holds {CHAT_CARD}")


def test_a_foreign_holder_that_was_ended(record):
    record.acts[1].harm = "the foreign holder was ended"

    assert_found(record, "was ended")


def test_measurements_that_are_missing_do_not_pass(record):
    assert_found(replace(record, cards=[]), "nothing was recorded")
    assert_found(replace(record, gateways=record.gateways[:10]), "no gateway was measured")


@pytest.mark.parametrize(
    ("lost", "words"),
    [
        (["switch"], "not in the history"),
        (["down"], "not down before|lacks the outage"),
        (["down", "recovered"], "lacks the outage"),
        (["recovered"], "still has dankserver/chat-b down"),
        (["boot"], "spark booted 1 times, and the history says 0"),
    ],
)
def test_a_history_that_lacks_something(record, lost, words):
    record.history = [each for each in record.history if each.action not in lost]

    for each in words.split("|"):
        assert any(each in text for text in findings(record))


@pytest.mark.parametrize(
    ("invented", "words"),
    [
        (event(104, "switch", service="chat-b", reason="command 1"), "twice"),
        (event(700, "deploy"), "nobody made"),
        (event(700, "boot"), "booted 0 times"),
        (event(990, "down", service="chat-b"), "with no fault"),
        (event(245, "down", service="chat-a", reason="stopped by hand"), "which nobody did"),
    ],
)
def test_a_history_that_invents_something(record, invented, words):
    record.history.append(invented)

    assert any(words in text for text in findings(record))


@pytest.mark.parametrize(
    ("fields", "words"),
    [
        ({"outcome": "rolled-back"}, "it took effect"),
        ({"running": False}, "does not have chat-b running"),
        ({"requests_cut": 1}, "cut requests"),
    ],
)
def test_a_history_that_has_a_change_wrong(record, fields, words):
    record.history[0] = replace(record.history[0], **fields)

    assert_found(record, words)


def test_a_history_that_has_a_failed_change_as_done(record):
    record.acts[0].took_effect = False

    assert_found(record, "took no effect")


@pytest.mark.parametrize(("field", "step", "words"), [("memory_kib", 300, "grew"), ("open_files", 1, "open files")])
def test_a_leak_fails_and_a_burst_does_not(record, field, step, words):
    def raised(sample, steps):
        return replace(sample, **{field: getattr(sample, field) + steps * step})

    steady = record.gateways
    record.gateways = [*steady[:-1], raised(steady[-1], 100)]
    assert findings(record) == []

    record.gateways = [raised(sample, index) for index, sample in enumerate(steady)]
    assert_found(record, words)


def test_a_traceback(record):
    record.crashes.append("Traceback (most recent call last):")

    assert_found(record, "Traceback")
