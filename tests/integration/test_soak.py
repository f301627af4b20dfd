"""A short soak, with the clients and the judges of `make soak`. It leaves out the faults that take a minute to heal."""

from tests.soak.fleet import CHAT_CARD, ON_DEMAND_CARD
from tests.soak.report import describe, judge
from tests.soak.run import soak
from tests.soak.schedule import Episode, Step

EPISODES = [
    Episode(Step("cut-link", "spark:gb10", seconds=3), Step("switch", CHAT_CARD)),
    Episode(Step("loan", "donherm:r9700-b", "command", 2), Step("kill", ON_DEMAND_CARD)),
    Episode(Step("power-cut", "spark:gb10"), Step("rollback", CHAT_CARD)),
    Episode(Step("try", CHAT_CARD, "ended", 2)),
    Episode(Step("deploy", ON_DEMAND_CARD)),
]


def test_the_fleet_keeps_its_promises_through_changes_and_faults(lab, tmp_path):
    record = soak(lab, tmp_path, EPISODES)

    verdict = judge(record)

    assert not any(verdict.values()), f"{describe(record, verdict)}\n\nThe journals are in {tmp_path}"
    assert len(record.recoveries) == len(EPISODES)
