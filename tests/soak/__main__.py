"""python -m tests.soak [--seed N] [--minutes M]"""

import sys
import time
from pathlib import Path

import click

from tests.lab.lab import Lab
from tests.lab.system import REPOSITORY, LabError
from tests.soak.record import Record
from tests.soak.report import describe, judge, timeline
from tests.soak.run import soak
from tests.soak.schedule import FULL_MINUTES, KINDS, is_over, schedule


def episodes_for(minutes, seed, kinds):
    began = time.monotonic()
    kinds_left = set(kinds)
    for episode in schedule(seed, kinds):
        if is_over(minutes, time.monotonic() - began, kinds_left):
            return
        kinds_left -= {step.kind for step in episode.steps}
        yield episode


@click.command()
@click.option("--seed", default=1, show_default=True, help="It decides the schedule.")
@click.option("--minutes", type=click.FloatRange(min=1), default=FULL_MINUTES, show_default=True)
@click.option("--only", type=click.Choice(KINDS), multiple=True, help="Leave out the other kinds. It can be repeated.")
@click.option(
    "--judge",
    "folder",
    type=click.Path(exists=True, file_okay=False, path_type=Path),
    help="Run nothing, and judge what an earlier soak kept in this folder.",
)
def main(seed, minutes, only, folder):
    """Put three lab hosts through changes and faults, under steady clients, and judge what happened."""
    if folder:
        record = Record.load(folder / "record.json")
    else:
        folder = REPOSITORY / ".soak" / f"{time.strftime('%Y%m%d-%H%M%S')}-seed-{seed}"
        folder.mkdir(parents=True)
        click.echo(f"Seed {seed}, for {minutes:g} minutes. The GPUs are simulated.")
        try:
            with Lab.borrowed() as lab:
                record = soak(lab, folder, episodes_for(minutes, seed, only or KINDS), seed, click.echo)
        except LabError as error:
            sys.exit(str(error))
    verdict = judge(record)
    (folder / "timeline.txt").write_text(timeline(record, verdict) + "\n")
    click.echo(f"\n{describe(record, verdict)}\n\nThe timeline, every request and the hosts' journals are in {folder}")
    if any(verdict.values()):
        sys.exit(1)


if __name__ == "__main__":
    main()
