"""Handing slow work to a unit of its own, so that the monitor's round stays short."""

import sys
from collections.abc import Sequence

from hostctl.agent.context import Context


def run_in_background(
    context: Context, unit: str, description: str, *arguments: str, properties: Sequence[str] = ()
) -> None:
    """Run one of the agent's unit commands in a transient unit, unless that unit is still running."""
    if not context.systemd.is_unit_running(unit):
        argv = [sys.executable, "-I", str(context.paths.agent_link), *arguments]
        context.systemd.run_transient(unit, f"hostctl: {description}", properties, argv)
