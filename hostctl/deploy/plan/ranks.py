"""What only the ranks of a pipeline together can show."""

from collections.abc import Mapping, Sequence

from hostctl.agent.protocol import Json

_SLACK_S = 1.0


def latecomers(members: Mapping[str, Json]) -> list[str]:
    """The workers that started after the head was proved, and so are no part of its group.

    `members` are observed services, by label and in rank order.
    """
    (_, head), *workers = ((label, member.get("timing")) for label, member in members.items())
    return [label for label, worker in workers if head and worker and _lateness(head, worker) > _SLACK_S]


def _lateness(head: Json, worker: Json) -> float:
    """The hosts are not read at one instant, and their clocks may differ. So it must be late by both measures."""
    by_age = head["proved_s_ago"] - worker["started_s_ago"]
    return float(min(by_age, by_age + worker["clock"] - head["clock"]))


def mixed_builds(builds: Mapping[str, Sequence[Json]]) -> str | None:
    """`builds` are by host, as `node/builds.py` gives them."""
    ranks = [{**each, "host": host} for host, found in sorted(builds.items()) for each in found]
    for name in sorted({rank["pipeline"] for rank in ranks}):
        members = [rank for rank in ranks if rank["pipeline"] == name]
        if len({rank["build"] for rank in members}) > 1:
            found = ", ".join(f"{rank['host']}/{rank['service']} has {rank['build']}" for rank in members)
            remedy = "Give them one build, or set ignore: [pipeline-split]"
            return f"the ranks of the pipeline {name} would run different builds: {found}. {remedy}"
    return None
