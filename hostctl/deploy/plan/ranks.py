"""What only the ranks of a pipeline together can show."""

from collections.abc import Mapping, Sequence

from hostctl.agent.messages.change import RankVersion
from hostctl.agent.messages.failure import Failure
from hostctl.agent.messages.observation import RankTiming

_SLACK_S = 1.0


def late_workers(timings: Mapping[str, RankTiming | None]) -> list[str]:
    """Return the workers that started after the head was proved, and so are no part of its group.

    `timings` are by label, and in rank order.
    """
    head_label, *worker_labels = timings
    head = timings[head_label]
    late = []
    for label in worker_labels:
        worker = timings[label]
        if head and worker and _lateness(head, worker) > _SLACK_S:
            late.append(label)
    return late


def _lateness(head: RankTiming, worker: RankTiming) -> float:
    """The hosts are not read at one instant, and their clocks may differ. So it must be late by both measures."""
    by_age = head.proved_s_ago - worker.started_s_ago
    by_clock = by_age + worker.clock - head.clock
    return min(by_age, by_clock)


def mixed_versions(versions: Mapping[str, Sequence[RankVersion]]) -> Failure | None:
    """Return a failure if the ranks of some pipeline would run different builds. `versions` are by host."""
    pipelines: dict[str, dict[str, str]] = {}
    for host, ranks in sorted(versions.items()):
        for rank in ranks:
            pipelines.setdefault(rank.pipeline, {})[f"{host}/{rank.service}"] = rank.version
    for name, members in sorted(pipelines.items()):
        if len(set(members.values())) > 1:
            found = ", ".join(f"{label} has {version}" for label, version in members.items())
            return Failure(
                f"the ranks of the pipeline {name} would run different builds: {found}",
                hint="Give them one build, or set ignore: [pipeline-split]",
            )
    return None
