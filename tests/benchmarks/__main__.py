"""python -m tests.benchmarks [NAME...] [--hosts NUMBER]"""

import importlib
import sys
from pathlib import Path

import click

from tests.lab.system import LabError

NAMES = sorted(file.stem.removeprefix("bench_") for file in Path(__file__).parent.glob("bench_*.py"))
ON_MANY_HOSTS = ("deploy", "status")


@click.command()
@click.argument("names", nargs=-1, type=click.Choice(NAMES))
@click.option("--hosts", type=click.IntRange(4, 250), help="Run deploy and status alone, on this many lab hosts.")
def main(names, hosts):
    """Run these benchmarks, or all. Exits 1 if one misses its target or cannot run."""
    if not hosts:
        met = [report(f"bench_{name}") for name in names or NAMES]
    elif set(names) <= set(ON_MANY_HOSTS):
        met = [report("large_fleet", hosts, names or ON_MANY_HOSTS)]
    else:
        raise click.UsageError("HOSTS runs only deploy and status: leave out ONLY, or HOSTS.")
    sys.exit(0 if all(met) else 1)


def report(module, *arguments):
    """Whether it ran, and met every target."""
    click.secho(module.removeprefix("bench_").replace("_", " "), bold=True)
    all_met = True
    try:
        for figure in importlib.import_module(f"tests.benchmarks.{module}").measure(*arguments):
            click.echo(f"  {figure}")
            all_met &= figure.met
    except LabError as error:
        click.echo(f"  NOT RUN: {error}")
        return False
    return all_met


if __name__ == "__main__":
    main()
