"""The gateway's memory and open files stay flat."""

from collections import defaultdict

from tests.soak.judges.violation import Violation

MOST_GROWTH_KIB = 2048
# Clients and peers keep a few connections between requests.
MOST_NEW_FILES = 8
_FEWEST_SAMPLES = 8


def judge_gateways(record):
    """Compare the lowest figures of each process's second and last quarters. A leak raises those; a burst does not."""
    lives = gateway_lives(record)
    if not any(life[-1].at - life[0].at >= 0.8 * (record.ended - record.began) for life in lives):
        yield Violation(record.ended, "no gateway was measured through the whole run")
    for life in lives:
        (memory_before, files_before), (memory_after, files_after) = floors(life)
        last = life[-1]
        if memory_after - memory_before > MOST_GROWTH_KIB:
            yield Violation(last.at, f"the gateway of {last.host} grew from {memory_before} to {memory_after} KiB")
        if files_after - files_before > MOST_NEW_FILES:
            yield Violation(last.at, f"the gateway of {last.host} went from {files_before} to {files_after} open files")


def gateway_lives(record):
    """Return the samples of each process that has enough of them."""
    lives = defaultdict(list)
    for sample in record.gateways:
        if sample.at >= record.began:
            lives[sample.host, sample.process].append(sample)
    return [life for life in lives.values() if len(life) >= _FEWEST_SAMPLES]


def floors(life):
    """Return the least memory and the fewest open files, early and late. The first quarter is its warming up."""
    quarter = len(life) // 4
    return [
        (min(sample.memory_kib for sample in part), min(sample.open_files for sample in part))
        for part in (life[quarter : 2 * quarter], life[-quarter:])
    ]
