"""The duty to keep a gateway's snapshot fresh: at each round while somebody looks, and otherwise seldom."""

import math
from pathlib import Path

from hostctl.agent.context import Context
from hostctl.agent.routing.paths import GatewayPaths

SNAPSHOT_UNIT = "hostctl-snapshot.service"
_STAYS_WATCHED_S = 300
_UNWATCHED_INTERVAL_S = 300
_PROPERTIES = ("RuntimeMaxSec=60", "Nice=10", "SyslogIdentifier=hostctl", "SyslogLevel=notice", "LogLevelMax=notice")


def refresh_snapshot(context: Context) -> None:
    """Start a snapshot if one is due. It has its own unit, so that a driver which hangs cannot hold up the healing."""
    files = GatewayPaths(context.paths)
    if not files.installed.exists():
        return
    is_watched = _age_s(context, files.last_look) < _STAYS_WATCHED_S
    if is_watched or _age_s(context, files.snapshot) >= _UNWATCHED_INTERVAL_S:
        from hostctl.agent.monitor.background import run_in_background

        run_in_background(
            context, SNAPSHOT_UNIT, "read the figures for the gateway", "snapshot", properties=_PROPERTIES
        )


def _age_s(context: Context, path: Path) -> float:
    try:
        return abs(context.clock.time() - path.lstat().st_mtime)
    except FileNotFoundError:
        return math.inf
