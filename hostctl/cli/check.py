import sys

import click

from hostctl import output
from hostctl.check.report import CheckReport, print_json, print_text
from hostctl.check.rules.run import check_fleet
from hostctl.cli import options
from hostctl.deploy.units.render import check_templates
from hostctl.history.measurements import with_measurements
from hostctl.inventory.reading.load import load_fleet


@click.command()
@click.option("--live", is_flag=True, help="Look at the hosts too, and at what their next boot would do.")
@options.as_json
def command(live: bool, as_json: bool) -> None:
    """Find what will not fit or start. It changes nothing.

    Without --live it contacts no host. Each finding has a code and a fix. It exits 1 if any finding is an error.
    """
    fleet = with_measurements(load_fleet(options.inventory_options()))
    options.warn_if_no_inventory(fleet)
    check_templates(fleet)
    if live:
        from hostctl.check.live.run import check_live  # It is slow to import, and a plain check does not need it.

        report = check_live(fleet)
    else:
        report = CheckReport(check_fleet(fleet))
    if as_json:
        print_json(report)
    else:
        print_text(report, fleet)
    for host, cause in report.unread_hosts.items():
        output.error(f"{host}: {cause}")
    sys.exit(report.exit_code)
