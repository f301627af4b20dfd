"""Which states `enable`, `disable`, `switch` and `retire` mean to set, and the fleet as it would then be."""

from collections.abc import Mapping
from dataclasses import replace
from itertools import product

from hostctl.agent.messages.host_state import HostState
from hostctl.check.rules.conflicts import conflict, must_stop, share_a_port
from hostctl.engines.rules import fleet_problems
from hostctl.errors import HostctlError, InvalidInput
from hostctl.inventory.editing.state_edit import StateEdit
from hostctl.inventory.model.fleet import DISABLED, ENABLED, RETIRED, Fleet, Service
from hostctl.inventory.model.problems import InvalidInventory, Problem


def with_pipelines(fleet: Fleet, references: tuple[str, ...]) -> list[Service]:
    """Return each service that is named, with the rest of its pipeline."""
    members = {member.label: member for each in references for member in fleet.members(fleet.service(each))}
    return list(members.values())


def to_enable(fleet: Fleet, services: list[Service]) -> list[StateEdit]:
    if rivals := _rivals(fleet, services):
        names = " ".join(service.name for service in services)
        switch = f"`hostctl switch {names}` disables what is in the way; to run them together,"
        for new, old in product(services, rivals):
            if new.host == old.host and share_a_port(new, old):
                raise HostctlError(f"{new.name} and {old.label} both use port {new.port}. {switch} change one's port.")
        raise HostctlError(
            f"{names} is not known to fit on its GPU beside {', '.join(rival.label for rival in rivals)}. "
            f"{switch} give each its `memory`, or add `ignore: [gpu-conflict]`."
        )
    return [StateEdit(service, ENABLED) for service in services]


def to_disable(fleet: Fleet, services: list[Service]) -> list[StateEdit]:
    return [StateEdit(service, RETIRED if service.state == RETIRED else DISABLED) for service in services]


def to_switch(fleet: Fleet, services: list[Service]) -> list[StateEdit]:
    leaving = with_pipelines(fleet, tuple(rival.label for rival in _rivals(fleet, services)))
    return [StateEdit(service, DISABLED) for service in leaving] + [StateEdit(service, ENABLED) for service in services]


def to_restart(fleet: Fleet, services: list[Service]) -> list[StateEdit]:
    for service in services:
        if not service.enabled:
            raise HostctlError(f"{service.label} is {service.state}. `hostctl enable {service.name}` starts it.")
    return [StateEdit(service, ENABLED) for service in services]


def to_retire(fleet: Fleet, services: list[Service], reason: str | None, successor: str | None) -> list[StateEdit]:
    edits = []
    for service in services:
        added = {"reason": reason} if reason else {}
        if successor:
            # A name that several hosts have means the one beside it.
            heir = fleet.hosts[service.host].services.get(successor) or fleet.service(successor)
            if heir in services:
                raise InvalidInput(f"{heir.name} cannot be its own successor")
            added["successor"] = heir.name if heir.host == service.host else heir.label
        edits.append(StateEdit(service, RETIRED, added))
    return edits


def _rivals(fleet: Fleet, services: list[Service]) -> list[Service]:
    rivals = []
    for name in dict.fromkeys(service.host for service in services):
        incoming = [service for service in services if service.host == name]
        for old in must_stop(fleet.hosts[name], incoming):
            tolerated = any("gpu-conflict" in each.ignore for each in (old, *incoming))
            if not tolerated or any(share_a_port(old, new) for new in incoming):
                rivals.append(old)
    return rivals


def disabled_but_in_the_way(
    fleet: Fleet, edits: list[StateEdit], observations: Mapping[str, HostState]
) -> list[Service]:
    """Return the disabled services that run or boot after all, and conflict with one that the edits enable."""
    incoming = [edit.service for edit in edits if edit.state == ENABLED]
    in_the_way = []
    for old in fleet.services():
        if old.state != DISABLED or old.pipeline:
            continue
        if any(new.host == old.host and new.name != old.name and conflict(old, new) for new in incoming):
            observed = observations[old.host].services[old.name]
            if observed.running or observed.boots:
                in_the_way.append(old)
    return in_the_way


def with_edits(fleet: Fleet, edits: list[StateEdit]) -> Fleet:
    wanted = fleet
    for edit in edits:
        service = edit.service
        if edit.state != RETIRED and service.managed and service.runtime is None:
            raise InvalidInventory([Problem("needs a runtime before it can run again", service.name, service.where())])
        reason = edit.added.get("reason", service.reason)
        successor = edit.added.get("successor", service.successor)
        wanted = wanted.with_service(replace(service, state=edit.state, reason=reason, successor=successor))
    if problems := fleet_problems(wanted):
        raise InvalidInventory(problems)
    return wanted


EDITS_FOR = {"enable": to_enable, "disable": to_disable, "restart": to_restart, "switch": to_switch}
