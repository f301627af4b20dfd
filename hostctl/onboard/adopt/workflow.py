"""Carries out an adoption. The unit goes on running and booting as it is, until its next restart."""

from collections.abc import Callable
from dataclasses import replace

from hostctl.agent.messages.bridge import PLACE_BRIDGE, REMOVE_BRIDGE, BridgeRequest
from hostctl.agent.messages.discover import DiscoveredUnit
from hostctl.agent.messages.outcome import Outcome
from hostctl.check.rules.run import check_host
from hostctl.deploy.events import unrecorded_events
from hostctl.deploy.observe import observe
from hostctl.deploy.plan.adoption import plan_adoption
from hostctl.deploy.plan.plans import FleetPlan
from hostctl.deploy.plan.request import Request
from hostctl.deploy.rollout.apply import apply_plan
from hostctl.errors import Exit, HostctlError, Unreadable
from hostctl.history.collect import update_wiki
from hostctl.inventory.model.fleet import Fleet, Host
from hostctl.inventory.reading.load import load_fleet_with_secrets
from hostctl.onboard.adopt.proposal import Adoption
from hostctl.transport.base import Transport


def adopt(transport: Transport, adoption: Adoption, say: Callable[[str], None]) -> list[str]:
    """Write the entry and have the host record it, and return warnings. If the host does not, the edit is undone."""
    editor = adoption.editor
    host_name = editor.host.name
    editor.save([adoption.unit.name])
    try:
        fleet = load_fleet_with_secrets(editor.options)
    except BaseException:
        editor.edit.restore()
        raise
    host = fleet.host(host_name)
    try:
        plan = _plan(transport, fleet, _with_bridge(transport, host, adoption))
    except BaseException:
        _undo(transport, host, adoption)
        raise
    result = apply_plan(transport, fleet, plan, say)[host_name]
    if result.is_unknown:
        raise Unreadable(
            f"{adoption.label}: {result.message} "
            "The entry is written, and nothing was stopped: run adopt again to finish."
        )
    events = unrecorded_events(host_name, result)
    if result.result is None or result.outcome is not Outcome.DONE:
        _undo(transport, host, adoption)
        update_wiki(editor.fleet, [host_name], events)
        error_class = Unreadable if result.exit_code is Exit.UNKNOWN else HostctlError
        raise error_class(f"{adoption.label}: {result.message}")
    warnings = list(result.result.warnings)
    if result.message:
        warnings.append(result.message)
    findings = check_host(fleet, fleet.host(host_name))
    warnings += [str(finding) for finding in findings if finding.service == adoption.unit.name]
    return warnings + update_wiki(fleet, [host_name], events)


def _bridge_request(facts: DiscoveredUnit) -> BridgeRequest | None:
    if facts.user is None:
        return None
    return BridgeRequest(service=facts.name, user=facts.user, running=facts.running, boots=facts.boots)


def _with_bridge(transport: Transport, host: Host, adoption: Adoption) -> Adoption:
    """Give a user's own unit a system unit that starts and stops it. That is what the host then records."""
    unit = adoption.unit
    request = _bridge_request(unit.facts)
    if request is None:
        return adoption
    bridge = transport.ask(host, PLACE_BRIDGE, request, root=True)
    return replace(adoption, unit=replace(unit, facts=replace(unit.facts, files=bridge.files, digest=bridge.digest)))


def _undo(transport: Transport, host: Host, adoption: Adoption) -> None:
    adoption.editor.edit.restore()
    facts = adoption.unit.facts
    had_a_bridge = bool(facts.files)
    if (request := _bridge_request(facts)) and not had_a_bridge:
        transport.ask(host, REMOVE_BRIDGE, request, root=True)


def _plan(transport: Transport, fleet: Fleet, adoption: Adoption) -> FleetPlan:
    host_name = adoption.editor.host.name
    states, errors = observe(transport, fleet, [host_name])
    if errors:
        raise errors[host_name]
    unit = adoption.unit
    if unit.facts.digest is None:
        raise Unreadable(f"{adoption.label}: its files could not be read. Check {', '.join(unit.facts.files)}")
    service = fleet.service(adoption.label)
    request = Request(action="adopt")
    return plan_adoption(
        fleet,
        service,
        states[host_name],
        request,
        digest=unit.facts.digest,
        originals=unit.originals,
        inputs=adoption.inputs,
    )
