"""Stopping units promptly."""

from collections.abc import Callable, Sequence

from hostctl.agent.context import Context
from hostctl.agent.errors import Unknown
from hostctl.agent.messages.service import Manifest, ServiceRecord
from hostctl.agent.state.unit_files import STOP_GRACE_S
from hostctl.agent.system.programs import run_program


def stop_services(
    context: Context, services: Sequence[Manifest], after_order: Callable[[], None] = lambda: None
) -> None:
    """Stop these services all at once. `after_order` is called as soon as systemd has taken the order."""
    systemd = context.systemd
    units = [service.unit for service in services]
    systemd.systemctl("stop", "--no-block", "--", *units)
    after_order()
    for service in filter(_has_slow_unit, services):
        try:
            systemd.systemctl("stop", "--", service.unit, check=False, timeout=STOP_GRACE_S)
        except Unknown:
            _kill(context, service)
    systemd.systemctl("stop", "--", *units)
    # Some engines end even a clean stop with a signal, which systemd counts as a failure.
    systemd.systemctl("reset-failed", "--", *units, check=False)


def _has_slow_unit(service: Manifest) -> bool:
    """Whether it is a model server whose unit would wait 90 s, though its owner did not ask for that.

    Such a unit is from format 1, whose records have no `entry`. A later one kills its server by itself.
    """
    if not isinstance(service, ServiceRecord) or not service.is_own or service.entry is not None:
        return False
    if service.launch is None or not service.probe.completions:
        return False
    return "TimeoutStopSec" not in service.launch.directives.get("Service", {})


def _kill(context: Context, service: Manifest) -> None:
    if service.container:
        run_program([service.container.engine, "kill", service.container.name], check=False)
    else:
        context.systemd.systemctl("kill", "--signal=KILL", "--", service.unit, check=False)
