"""The last step before a change: predicting the footprint of each start whose models the plan could not read.

That is so for a model that has only now been downloaded, for one that is running, and for a projector or a draft.
"""

from collections.abc import Callable, Collection, Mapping
from dataclasses import replace

from hostctl.agent.messages.change import Change, ChangeStep, StepKind
from hostctl.agent.messages.headers import READ_HEADER, HeaderRequest, ModelHeader
from hostctl.agent.messages.service import describe_share
from hostctl.check.rules.evidence import found_on
from hostctl.engines import memory
from hostctl.errors import HostctlError
from hostctl.history.measurements import model_paths
from hostctl.inventory.model.fleet import Fleet, Service
from hostctl.transport.base import Transport


def complete_footprints(
    transport: Transport,
    fleet: Fleet,
    changes: Mapping[str, Change],
    unprepared: Collection[str],
    say: Callable[[str], None],
) -> dict[str, Change]:
    """Return the changes with those footprints. A model that cannot be read leaves its step as it was."""
    completed = dict(changes)
    for name, change in changes.items():
        if name in unprepared:
            continue
        steps = []
        for step in change.steps:
            service = fleet.hosts[name].services.get(step.name)
            if service and _lacks_footprint(step, service):
                steps.append(_with_footprint(step, _with_headers(transport, fleet, service), say))
            else:
                steps.append(step)
        completed[name] = replace(change, steps=tuple(steps))
    return completed


def _lacks_footprint(step: ChangeStep, service: Service) -> bool:
    if step.kind not in (StepKind.START, StepKind.RESTART):
        return False
    footprint = step.after.footprint
    # Only the host knows whether a quant came with a projector.
    may_have_projector = service.model is not None and service.model.quant is not None
    return footprint is not None and (may_have_projector or not footprint.is_from_files)


def _with_headers(transport: Transport, fleet: Fleet, service: Service) -> Service:
    headers = dict(service.evidence.headers)
    for name, path in model_paths(fleet, service).items():
        try:
            report = transport.ask(fleet.hosts[service.host], READ_HEADER, HeaderRequest(path), root=True).report
        except HostctlError:
            break  # The change itself reports a host that cannot be reached.
        if isinstance(report, ModelHeader):
            headers[name] = found_on(service.host, report)
    return replace(service, evidence=replace(service.evidence, headers=headers))


def _with_footprint(step: ChangeStep, service: Service, say: Callable[[str], None]) -> ChangeStep:
    estimate = memory.predict(service, service.gpus)
    if estimate.cpu_share:
        say(f"{service.host}: {service.name}: {describe_share(estimate.cpu_share)} of its model will be on the CPU")
    return replace(step, new=replace(step.after, footprint=estimate.footprint))
