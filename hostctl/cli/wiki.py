import sys
from dataclasses import asdict

import click

from hostctl import output
from hostctl.cli import options
from hostctl.errors import Exit, InvalidInput
from hostctl.history import collect
from hostctl.history.record_files import wiki_folder
from hostctl.history.vault_files import short_path
from hostctl.history.wiki import write
from hostctl.inventory.reading.load import load_fleet

FILES_NAMED = 20


@click.command()
@click.option("--check", is_flag=True, help="Verify the pages and links. Writes nothing, and contacts no host.")
@click.option("--offline", is_flag=True, help="Rewrite the pages from the record, and contact no host.")
@click.option(
    "--overwrite", is_flag=True, help="Also rewrite generated text that was edited, or is in a merge conflict."
)
@options.as_json
def command(check: bool, offline: bool, overwrite: bool, as_json: bool) -> None:
    """Collect the hosts' events, and bring the wiki up to date.

    It rewrites only its own blocks and properties in each note. It exits 1 for a fault in those or in the record, and 3
    if a host could not be read. The rest is still done. A broken link in your own text is only a warning.
    """
    if check and overwrite:
        raise InvalidInput("--check writes nothing, so it does not go with --overwrite; leave one out")
    asks_hosts = not (check or offline)
    fleet = (
        collect.load_for_recording(options.inventory_options())
        if asks_hosts
        else load_fleet(options.inventory_options())
    )
    folder = short_path(wiki_folder(fleet))
    collection = collect.collect(fleet, fleet.hosts) if asks_hosts else collect.Collection()
    if check:
        report = write.check(fleet)
    else:
        collection.problems += collect.add_events(fleet, [])
        report = write.rewrite(fleet, overwrite)
    problems = list(dict.fromkeys(collection.problems + report.problems))
    has_errors = any(problem.severity == "error" for problem in problems)

    if as_json:
        found = {"problems": [asdict(problem) for problem in problems], "unreachable": collection.unreachable}
        output.print_json({"collected": collection.added, "written": report.written, **found})
    else:
        for problem in problems:
            label = output.styled(f"{problem.severity}:", "red" if problem.severity == "error" else "yellow")
            output.echo(f"{label} {output.plain(problem)}", err=not check)
        for host, cause in collection.unreachable.items():
            output.error(collect.not_collected(host, cause))
        for line in _summary(folder, collection.added, report, sound=not has_errors):
            output.echo(output.plain(line))
    if collection.unreachable:
        sys.exit(Exit.UNKNOWN)
    sys.exit(Exit.FAILED if has_errors else Exit.DONE)


def _summary(folder: str, added: dict[str, int], report: write.WikiReport, *, sound: bool) -> list[str]:
    lines = []
    for host, count in added.items():
        if count:
            noun = "event" if count == 1 else "events"
            lines.append(f"Collected {count} new {noun} from {host}.")
    written = [path for path in report.written if path not in report.outside]
    if len(written) <= FILES_NAMED:
        lines += [f"Wrote {path}" for path in written]
    else:
        lines.append(f"Wrote {len(written)} notes.")
    lines += report.announcements()
    if sound and not report.written:
        lines.append(f"The pages in {folder} agree with the inventory and the record.")
    return lines
