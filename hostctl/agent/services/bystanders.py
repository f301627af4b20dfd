"""Checking the services that a change did not touch. A daemon-reload can take the GPU from a running container."""

from collections.abc import Collection

from hostctl.agent.context import Context
from hostctl.agent.messages.service import ServiceRecord
from hostctl.agent.services.endpoint import Endpoint
from hostctl.agent.state.store import read_committed

_TIMEOUT_S = 30


def recheck_bystanders(context: Context, skip: Collection[str]) -> list[str]:
    """Return a warning for each running service that no longer works, but for those named in `skip`."""
    at_risk = []
    for record in read_committed(context.paths).services.values():
        may_be_a_container = record.container is not None or not record.is_own
        if record.enabled and record.gpus and may_be_a_container and record.name not in skip:
            at_risk.append(record)
    units = context.systemd.show([record.unit for record in at_risk], ["ActiveState"])
    warnings = []
    for record in at_risk:
        if units[record.unit]["ActiveState"] == "active" and (problem := _problem(context, record)):
            name = record.name
            warnings.append(f"{name} fails after systemd's reload ({problem}). Run `hostctl restart {name}`")
    return warnings


def _problem(context: Context, record: ServiceRecord) -> str | None:
    endpoint = Endpoint.for_record(context.paths, record)
    # A container that has lost its GPU still passes its health check.
    if record.container and (reply := endpoint.failed_completion(_TIMEOUT_S)):
        return reply.describe()
    return endpoint.health_problem(_TIMEOUT_S)
