"""From what the user typed to the edit of the inventory, and the service as that edit leaves it. Nothing is saved."""

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import replace
from pathlib import Path

from hostctl.agent.frozen import frozen
from hostctl.agent.messages.call import Nothing
from hostctl.agent.messages.freeing import LIST_HOLDS
from hostctl.agent.messages.trials import LIST_TRIALS
from hostctl.errors import HostctlError, InvalidInput, Unreadable
from hostctl.fit.placement import fit_service
from hostctl.history.measurements import with_measurements
from hostctl.inventory.editing.pending_edit import PendingEdit
from hostctl.inventory.editing.preview import preview_fleet
from hostctl.inventory.model.fleet import Evidence, Fleet, Host, Service
from hostctl.inventory.model.problems import InvalidInventory
from hostctl.inventory.reading.options import InventoryOptions
from hostctl.moving import edits
from hostctl.moving.destination import (
    MoveTarget,
    choose_gpus,
    choose_runtime,
    parse_destination,
    require_movable,
    require_renamable,
)
from hostctl.moving.obstacles import require_key, require_room
from hostctl.moving.plan import ServiceMove, describe_place
from hostctl.onboard.host_editor import HostEditor
from hostctl.transport.calls import ask


@frozen
class MoveProposal:
    move: ServiceMove
    edit: PendingEdit


def propose_rename(options: InventoryOptions, fleet: Fleet, reference: str, name: str) -> MoveProposal:
    service = fleet.service(reference)
    name = name.removeprefix(f"{service.host}/")
    require_renamable(fleet, service, name)
    edit = edits.edit_for_rename(fleet, service, name)
    edited = _preview(options, fleet, edit, service, f"{service.host}/{name}")
    new = replace(edited.hosts[service.host].services[name], evidence=service.evidence)
    command = f"hostctl rename {service.label} {name}"
    return MoveProposal(ServiceMove(old=service, new=new, fleet=edited, command=command), edit)


def propose_move(
    options: InventoryOptions, fleet: Fleet, reference: str, target: str, runtime: str | None, port: int | None
) -> MoveProposal:
    service = fleet.service(reference)
    host, gpus = parse_destination(fleet, target)
    require_movable(service, host)
    evidence = Evidence(headers=service.evidence.headers)
    if service.gpus and not gpus:
        fit = fit_service(fleet, service, offline=False)
        blocked = _read_blocked_gpus(host) if service.enabled else {}
        gpus = choose_gpus(service, host, fit.placements, blocked)
        evidence = Evidence(headers=fit.service.evidence.headers)
    if host.name == service.host and gpus == service.gpus:
        raise InvalidInput(f"{service.name} is on {describe_place(service)} already")
    destination = MoveTarget(host=host, gpus=gpus, runtime=choose_runtime(service, host, gpus, runtime), port=port)
    if host.name == service.host:
        edit = edits.edit_for_other_cards(fleet, service, destination)
    else:
        edit = edits.edit_for_other_host(fleet, service, destination, HostEditor.open(options, fleet, host.name))
    edited = _preview(options, fleet, edit, service, f"{host.name}/{service.name}")
    new = replace(edited.hosts[host.name].services[service.name], evidence=evidence)
    command = f"hostctl move {service.label} {describe_place(new)}"
    if runtime:
        command += f" --runtime {runtime}"
    if port:
        command += f" --port {port}"
    move = ServiceMove(old=service, new=new, fleet=edited, command=command)
    require_room(move)
    require_key(move)
    return MoveProposal(move, edit)


def _read_blocked_gpus(host: Host) -> dict[str, str]:
    """Return why each card cannot be had now, where only its host knows that."""
    try:
        trials = ask(host, LIST_TRIALS, Nothing()).trials
        held = ask(host, LIST_HOLDS, Nothing()).gpus
    except HostctlError as error:
        raise Unreadable(f"{host.name}: {error}") from None
    blocked = {gpu.name: f"taken by the trial of {trial.service}" for trial in trials for gpu in trial.record.gpus}
    return blocked | dict.fromkeys(held, "held")


def _preview(options: InventoryOptions, fleet: Fleet, edit: PendingEdit, service: Service, label: str) -> Fleet:
    """Return the fleet that the edit would give, or raise if that is not just this service under this label."""
    edit.require_writable()
    try:
        with _empty_files([path for path in edit.changed_paths if not path.exists()]):
            edited = preview_fleet(options, edit)
    except InvalidInventory as error:
        raise HostctlError(f"as {label} its entry would not be valid, so nothing was changed.\n{error}") from None
    edits.require_only_this_change(fleet, edited, service.label, label)
    return with_measurements(edited)


@contextmanager
def _empty_files(paths: list[Path]) -> Iterator[None]:
    """Ansible reads only the vars files that exist. An empty one means nothing, should it be left behind."""
    with ExitStack() as stack:
        for path in paths:
            if not path.parent.exists():
                path.parent.mkdir()
                stack.callback(path.parent.rmdir)
            path.touch()
            stack.callback(path.unlink)
        yield
