"""The units that the monitor needs on a host: its timer, its service, and a marker for each service.

A marker is a target that every start of its service brings along, and that every `systemctl stop` of it takes down. A
crash, a refusal and a failed dependency leave it active. So it tells those from a stop that somebody asked for, even
one that was asked for while the service was down, and it needs no change to the service's own unit.
"""

import sys
from collections.abc import Collection
from pathlib import Path

from hostctl.agent.context import Context
from hostctl.agent.messages.service import unit_name
from hostctl.agent.state.holds import read_holds
from hostctl.agent.state.install import install_agent, link_agent
from hostctl.agent.state.paths import MONITOR_TIMER, MONITOR_UNIT, RECOVERY_UNIT, Paths, wanted_unit
from hostctl.agent.state.store import read_committed
from hostctl.agent.state.unit_files import marked
from hostctl.agent.system.files import flush, make_folder, remove, write_atomically, write_if_changed

ROUND_S = 15
_TIMER_TEXT = f"""\
[Unit]
Description=hostctl: check the services every {ROUND_S} s

[Timer]
OnActiveSec={ROUND_S}
OnUnitActiveSec={ROUND_S}
AccuracySec=1

[Install]
WantedBy=timers.target
"""
_SERVICE_TEXT = """\
[Unit]
Description=hostctl: check the services, and start what is down
After={recovery}
StartLimitIntervalSec=0

[Service]
Type=oneshot
ExecStart={python} -I -S {agent} monitor
TimeoutStartSec=120
# Only what it has to say is logged, and not each round.
SyslogIdentifier=hostctl
SyslogLevel=notice
LogLevelMax=notice
"""
_MARKER_TEXT = """\
[Unit]
Description=hostctl: %i was started, and has not been asked to stop
PartOf=%i.service
"""


def install_monitor(context: Context, services: Collection[str]) -> None:
    """Write the units, with a marker for each of these services and each that is committed. It reloads nothing."""
    paths = context.paths
    service_text = _SERVICE_TEXT.format(recovery=RECOVERY_UNIT, python=sys.executable, agent=paths.agent_link)
    texts = {MONITOR_TIMER: _TIMER_TEXT, MONITOR_UNIT: service_text, wanted_unit(""): _MARKER_TEXT}
    for name, text in texts.items():
        write_if_changed(paths.units / name, marked(text))
    for service in {*services, *read_committed(paths).services}:
        link = _marker_link(paths, service)
        if not link.is_symlink():
            make_folder(link.parent)
            link.symlink_to(f"../{wanted_unit('')}")
            flush(link.parent)
    if not paths.monitor_link.is_symlink():
        if not paths.watches.exists():
            # The monitor takes the lack of this file for a boot.
            write_atomically(paths.watches, '{"version": 1}\n')
        context.systemd.systemctl("enable", "--no-reload", MONITOR_TIMER)


def start_monitor(context: Context, services: Collection[str]) -> None:
    """Have the monitor run, and heal those of these services that are enabled, even if they were stopped by hand."""
    paths = context.paths
    committed = read_committed(paths).services
    current_links = {_marker_link(paths, service) for service in committed}
    for link in set(paths.units.glob(f"*.service.wants/{wanted_unit('*')}")) - current_links:
        remove(link)
        if not any(link.parent.iterdir()):
            link.parent.rmdir()
    markers = [wanted_unit(name) for name in services if name in committed and committed[name].enabled]
    context.systemd.systemctl("start", "--no-block", "--", MONITOR_TIMER, *markers, check=False)


def install_monitor_for_hold(context: Context) -> None:
    """Give a monitor to a host that has had no deploy. Nothing else can keep a container off a held GPU."""
    paths = context.paths
    if not paths.committed.exists():
        link_agent(paths, install_agent(paths))
        install_monitor(context, [])
        start_monitor(context, [])


def remove_monitor_of_holds(context: Context) -> None:
    """Take it away again once such a host has no hold left, and no end of a loan to finish."""
    paths = context.paths
    has_services = paths.committed.exists() or any(paths.units.glob(f"*.service.wants/{wanted_unit('*')}"))
    if paths.ending_loan.exists():
        return
    if paths.monitor_link.is_symlink() and not has_services and not read_holds(paths):
        context.systemd.systemctl("stop", "--", MONITOR_TIMER, check=False)
        remove(paths.monitor_link)
        for name in (MONITOR_TIMER, MONITOR_UNIT, wanted_unit("")):
            remove(paths.units / name)


def monitor_is_running(context: Context) -> bool:
    """Whether the timer runs now, and would after a boot."""
    paths = context.paths
    if not (paths.monitor_link.is_symlink() and (paths.units / MONITOR_UNIT).exists()):
        return False
    return context.systemd.show([MONITOR_TIMER], ["ActiveState"])[MONITOR_TIMER]["ActiveState"] == "active"


def _marker_link(paths: Paths, service: str) -> Path:
    return paths.units / f"{unit_name(service)}.wants" / wanted_unit(service)
