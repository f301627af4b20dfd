"""What to tell the next operator about a change whose end its own operator may not have seen."""

from collections.abc import Mapping
from dataclasses import replace

from hostctl.agent.messages.observation import Actual
from hostctl.agent.messages.outcome import ChangeResult, Outcome, RecentChanges
from hostctl.agent.messages.service import State
from hostctl.history.record_files import has_event
from hostctl.inventory.model.fleet import Fleet, Host

_ENDINGS = {
    Outcome.DONE: "went through",
    Outcome.REFUSED: "was refused",
    Outcome.ROLLED_BACK: "was rolled back",
    Outcome.FAILED: "FAILED, AND SO DID ITS ROLLBACK",
}


def is_collected(fleet: Fleet, host_name: str, changes: RecentChanges) -> bool:
    """Return whether the wiki has the host's newest event. It is true where there is no wiki, or no event."""
    if fleet.wiki is None or changes.last_event is None:
        return True
    return has_event(fleet.wiki, host_name, changes.last_event)


def news(fleet: Fleet, host: Host, changes: RecentChanges, actual: Mapping[str, Actual]) -> list[str]:
    """Return lines about the host's last change, or none if the wiki has it and it left nothing to put right."""
    if changes.under_way:
        if changes.under_way.cut_off:
            return [f"{changes.under_way.describe()} was cut off, and the next change ends it first"]
        return [f"{changes.under_way.describe()} is under way"]
    change = changes.last
    if change is None:
        return []
    corrections = _inventory_corrections(host, change) + unfinished_relocation(fleet, change)
    # An outage or a boot since then does not make the change news again.
    asked = replace(changes, last_event=changes.last_asked_event or changes.last_event)
    if not corrections and not _left_a_service_down(change, actual) and is_collected(fleet, host.name, asked):
        return []
    headline = f"{change.describe()} {_ENDINGS[change.outcome]}"
    if change.failures:
        headline += f": {change.failures[0].headline}"
    elif change.outcome is Outcome.DONE and not corrections:
        headline += ", and is not yet in this wiki. `hostctl wiki` collects it"
    return [headline, *corrections]


def _left_a_service_down(change: ChangeResult, actual: Mapping[str, Actual]) -> bool:
    if change.outcome is not Outcome.FAILED:
        return False
    were_enabled = [name for name, (before, _) in change.states.items() if before == State.ENABLED]
    return any(actual.get(name) not in (Actual.READY, Actual.IDLE) for name in were_enabled)


def unfinished_relocation(fleet: Fleet, change: ChangeResult) -> list[str]:
    """Name the line that still has a service in its old place. A rename or a move edits the inventory last."""
    relocation = change.relocation
    if relocation is None or change.outcome is not Outcome.DONE:
        return []
    services = {service.label: service for service in fleet.services()}
    old = services.get(relocation.origin.label)
    if old is None or tuple(gpu.name for gpu in old.gpus) != relocation.origin.gpus:
        return []
    if not relocation.keeps_unit and relocation.destination.label in services:
        return []
    where = old.where() or "the inventory"
    return [f"{where} still has {old.label} as it was before. Run `{relocation.command}` again, which finishes it"]


def _inventory_corrections(host: Host, change: ChangeResult) -> list[str]:
    """Name each state in the inventory that still asks for a change which did not go through."""
    if change.outcome is Outcome.DONE:
        return []
    lines = []
    for name, (before, tried) in change.states.items():
        service = host.services.get(name)
        if service and service.state == tried and tried != before:
            where = service.where("state") or "the inventory"
            advice = f"Set state: {before} there, or a deploy tries it again"
            lines.append(f"{where} still says that {name} is {tried}. {advice}")
    return lines
