"""Figures measured side by side in one run, and held against their targets.

A benchmark is a file bench_NAME.py with a function `measure()` that yields Figures.
"""

import statistics
import subprocess
import sys
import tempfile
import time
from contextlib import contextmanager
from dataclasses import dataclass

from tests.lab.lab import Lab
from tests.lab.project import Project

# A child starts with its parent's peak, so the command is started from a process smaller than any that we measure.
REPORT_PEAK = """
import resource, subprocess, sys
subprocess.run(sys.argv[1:], stdout=subprocess.DEVNULL, check=True)
print(resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss)
"""


@dataclass(frozen=True)
class Figure:
    name: str
    value: float
    unit: str
    at_least: float | None = None
    at_most: float | None = None
    detail: str = ""

    @property
    def met(self):
        too_low = self.at_least is not None and self.value < self.at_least
        return not too_low and (self.at_most is None or self.value <= self.at_most)

    def __str__(self):
        bounds = {"at least": self.at_least, "at most": self.at_most}
        target = ", ".join(f"{words} {bound:g}" for words, bound in bounds.items() if bound is not None)
        notes = [f"target: {target}"] if target else []
        if self.detail:
            notes.append(self.detail)
        line = f"{'ok' if self.met else 'MISSED':<7}{self.name}: {self.value:.2f} {self.unit}"
        return f"{line} ({'; '.join(notes)})" if notes else line


def medians(contenders, runs=5, before=None, untimed=1):
    """Name -> median seconds of its function. They take turns, after `untimed` rounds; `before(name)` is not timed."""
    seconds = {name: [] for name in contenders}
    for _ in range(untimed + runs):
        for name, contender in contenders.items():
            if before:
                before(name)
            start = time.perf_counter()
            contender()
            seconds[name].append(time.perf_counter() - start)
    return {name: statistics.median(samples[untimed:]) for name, samples in seconds.items()}


def ratio(name, seconds, numerator, denominator, **target):
    """One of the `medians` over another."""
    detail = ", ".join(f"{contender} {seconds[contender]:.2f} s" for contender in (numerator, denominator))
    return Figure(name, seconds[numerator] / seconds[denominator], "times", detail=detail, **target)


def peak_rss_mb(*command, **options):
    """The peak resident memory of the largest process that the command ran. Options go to subprocess.run."""
    reporter = [sys.executable, "-ISc", REPORT_PEAK, *map(str, command)]
    return int(subprocess.run(reporter, stdout=subprocess.PIPE, check=True, **options).stdout) * 1024 / 1e6


@contextmanager
def scratch_project():
    with tempfile.TemporaryDirectory() as folder:
        yield Project(folder)


@contextmanager
def lab_and_project():
    with Lab.borrowed() as lab, scratch_project() as project:
        yield lab, project
