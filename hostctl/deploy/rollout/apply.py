"""A rollout: every host gets its runtimes and models, and then every host changes, each in a thread of its own."""

import threading
import time
from collections.abc import Callable, Mapping
from dataclasses import replace
from functools import partial

from hostctl.agent.messages.change import Change
from hostctl.agent.messages.failure import Failure, FailureCode
from hostctl.deploy.plan.change import secrets_for_change
from hostctl.deploy.plan.plans import FleetPlan
from hostctl.deploy.rollout import results
from hostctl.deploy.rollout.artifacts import prepare_hosts
from hostctl.deploy.rollout.driver import HostDriver
from hostctl.deploy.rollout.footprints import complete_footprints
from hostctl.deploy.rollout.group import ChangeGroup
from hostctl.deploy.rollout.inbox import HostFinished, Inbox, Interrupted, ProgressLine, Terminated, open_inbox
from hostctl.deploy.rollout.results import HostResult
from hostctl.errors import HostctlError
from hostctl.inventory.model.fleet import Fleet
from hostctl.transport.base import Transport

Say = Callable[[str], None]
_LAST_CHANCE_TO_CANCEL_S = 2


def apply_plan(
    transport: Transport, fleet: Fleet, plan: FleetPlan, say: Say, warn: Say | None = None
) -> dict[str, HostResult]:
    """Carry out a plan, and return how it ended on each host that was to change. It raises for no host's failure."""
    changes = {each.host.name: each.change for each in plan.changing if each.change}
    artifacts = {each.host.name: each.artifacts for each in plan.changing}
    try:
        unprepared = prepare_hosts(transport, fleet, artifacts, say, warn or say)
        changes = complete_footprints(transport, fleet, changes, unprepared, say)
    except KeyboardInterrupt:
        return {name: results.not_begun(HostctlError("interrupted")) for name in changes}
    return change_hosts(transport, fleet, changes, unprepared, say)


def change_hosts(
    transport: Transport, fleet: Fleet, changes: Mapping[str, Change], unprepared: Mapping[str, HostResult], say: Say
) -> dict[str, HostResult]:
    """Make each host's change, and return how each ended. A host in `unprepared` has its result already.

    Ctrl-C cancels what is not yet decided, and waits for the rollback. A second one leaves the hosts to it.
    """
    groups = _form_groups(changes)
    for name in unprepared:
        groups[name].cancel_because_of(name, "a runtime or a model could not be prepared")
        groups[name].leave(name)
    with open_inbox() as inbox:
        drivers = []
        for name, change in changes.items():
            if name not in unprepared:
                host = fleet.hosts[name]
                secrets = secrets_for_change(fleet, host, change)
                drivers.append(HostDriver(transport, host, change, secrets, groups[name], partial(_post, inbox, name)))
        for driver in drivers:
            # They are daemons, so that the process can end while a host hangs.
            threading.Thread(target=_drive, args=(driver, inbox), daemon=True).start()
            threading.Thread(target=driver.deliver_decision, daemon=True).start()
        try:
            finished = {**unprepared, **_supervise(drivers, inbox, say)}
        finally:
            _finish_deliveries(drivers)
    return {name: finished.get(name) or results.unknown() for name in changes}


def _form_groups(changes: Mapping[str, Change]) -> dict[str, ChangeGroup]:
    groups = {name: ChangeGroup(change.id, [name]) for name, change in changes.items()}
    together = [name for name, change in changes.items() if change.changes_with_others]
    if together:
        shared = ChangeGroup(changes[together[0]].id, together)
        groups.update(dict.fromkeys(together, shared))
    return groups


def _post(inbox: Inbox, host: str, line: str) -> None:
    inbox.put(ProgressLine(host, line))


def _drive(driver: HostDriver, inbox: Inbox) -> None:
    inbox.put(HostFinished(driver.host.name, driver.run()))


def _supervise(drivers: list[HostDriver], inbox: Inbox, say: Say) -> dict[str, HostResult]:
    """Print the hosts' progress until all have finished, or the operator will wait no longer."""
    finished: dict[str, HostResult] = {}
    was_interrupted = False
    while len(finished) < len(drivers):
        match inbox.get():
            case ProgressLine(host, text):
                say(f"{host}: {text}")
            case HostFinished(host, result):
                finished[host] = result
            case Interrupted() if not was_interrupted:
                was_interrupted = True
                _cancel([driver for driver in drivers if driver.host.name not in finished], say)
            case Interrupted() | Terminated():
                break
    return {host: replace(result, interrupted=was_interrupted) for host, result in finished.items()}


def _cancel(drivers: list[HostDriver], say: Say) -> None:
    for driver in drivers:
        driver.group.cancel(Failure(f"{driver.operator} interrupted it", FailureCode.CANCELLED))
    committing = [driver.host.name for driver in drivers if driver.group.is_committed]
    if committing:
        say(f"Interrupted too late for {', '.join(committing)}: the decision to commit has been made, and stands.")
    if len(committing) < len(drivers):
        say("Interrupted: calling the change off. Ctrl-C again leaves the hosts to do that alone.")


def _finish_deliveries(drivers: list[HostDriver]) -> None:
    """Before the rollout ends, see that a commit reaches every host, and give a cancellation a moment to."""
    # From here on no commit can be decided, since this process might not live to deliver it.
    for driver in drivers:
        if driver.changes_with_others:
            driver.group.cancel(Failure("its controller stopped before the decision", FailureCode.CANCELLED))
    deadline = time.monotonic() + _LAST_CHANCE_TO_CANCEL_S
    for driver in drivers:
        if driver.group.is_committed:
            driver.delivery_ended.wait()
        elif driver.group.is_cancelled:
            driver.delivery_ended.wait(deadline - time.monotonic())
