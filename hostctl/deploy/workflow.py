"""A change from the command line: plan, ask, edit the inventory, roll out, and undo an edit that failed."""

from collections.abc import Callable, Iterable
from dataclasses import replace
from typing import Protocol

from hostctl.agent.messages.collect import COLLECT, CollectReply, CollectRequest
from hostctl.agent.messages.events import Event
from hostctl.agent.messages.host_state import HostState
from hostctl.agent.messages.outcome import Outcome
from hostctl.deploy import events, orphans, states
from hostctl.deploy.observe import describe_refusals, last_change_warnings, observe
from hostctl.deploy.plan.fleet_plan import plan_fleet
from hostctl.deploy.plan.plans import FleetPlan
from hostctl.deploy.plan.request import DEPLOY, SWITCH, Request
from hostctl.deploy.rollout.apply import apply_plan
from hostctl.deploy.rollout.results import HostResult
from hostctl.deploy.rollout.turns import describe_turns, split_into_turns
from hostctl.deploy.state_edits import StateEditor
from hostctl.errors import Exit, HostctlError, InvalidInput
from hostctl.history.collect import pages_are_behind, update_wiki
from hostctl.history.last_change import is_collected
from hostctl.history.measurements import with_measurements
from hostctl.inventory.editing.state_edit import StateEdit
from hostctl.inventory.model.fleet import Fleet, Host, Service
from hostctl.inventory.reading.load import load_fleet_with_secrets
from hostctl.inventory.reading.options import InventoryOptions
from hostctl.transport.base import Transport

EditsFor = Callable[[Fleet, list[Service]], list[StateEdit]]


class Console(Protocol):
    @property
    def dry_run(self) -> bool: ...
    def show_plan(self, plan: FleetPlan, edits: list[StateEdit]) -> None: ...
    def agrees(self) -> bool: ...
    def say(self, text: str) -> None: ...
    def warn(self, text: str) -> None: ...
    def error(self, text: str) -> None: ...
    def show_result(self, host: str, result: HostResult) -> None: ...


class ChangeWorkflow:
    """One run of `deploy`, or of a command that sets states."""

    def __init__(self, options: InventoryOptions, transport: Transport, console: Console, request: Request) -> None:
        self._options = options
        self._transport = transport
        self._console = console
        self._request = request
        self._one_at_a_time = False
        self._events: list[Event] = []
        self._hosts_to_collect: list[str] = []
        self._fleet = with_measurements(load_fleet_with_secrets(options))
        self._fleet.require_inventory()

    def deploy(self, hosts: Iterable[str], *, one_at_a_time: bool = False) -> Exit:
        """Make hosts match the inventory. One that fails keeps no other from changing, unless they go one at a time."""
        self._one_at_a_time = one_at_a_time
        observations, errors = self._observe(self._fleet, self._hosts_to_deploy(hosts))
        for name, error in errors.items():
            self._events += events.unread_host_events(self._fleet, self._request, name, str(error))
        if errors and one_at_a_time:
            self._console.say("Nothing was changed. To go on without a host, name the others.")
            exit_code = Exit.UNKNOWN
        else:
            exit_code = self._plan_and_apply(self._fleet, observations, [])
        self._update_wiki()
        return Exit.UNKNOWN if errors else exit_code

    def set_states(self, references: tuple[str, ...], edits_for: EditsFor) -> Exit:
        """Give services the states that `edits_for` chooses, in the inventory and on their hosts."""
        services = states.with_pipelines(self._fleet, references)
        try:
            return self._apply_edits(edits_for(self._fleet, services))
        except HostctlError as error:
            if error.exit_code != Exit.INVALID:
                self._record_refusal(services, str(error))
            raise
        finally:
            self._update_wiki()

    def retire(self, reference: str, edits_for: EditsFor) -> Exit:
        """Retire a service of the inventory, or else an orphan of that name, for which there is nothing to edit."""
        observations, _ = self._observe(self._fleet, orphans.hosts_to_search(self._fleet, reference))
        orphan = orphans.find_orphan(reference, observations)
        if orphan is None:
            return self.set_states((reference,), edits_for)
        wanted = self._fleet.with_service(orphan)
        wanted = states.with_edits(wanted, edits_for(wanted, [orphan]))
        observations, errors = self._observe(wanted, [orphan.host])
        if errors:
            return Exit.UNKNOWN
        self._request = replace(self._request, services=(orphan.label,))
        exit_code = self._plan_and_apply(wanted, observations, [])
        self._update_wiki()
        return exit_code

    @property
    def fleet(self) -> Fleet:
        """The fleet with the edits that this run has kept."""
        return self._fleet

    @property
    def labels(self) -> tuple[str, ...]:
        """The services that this run was about."""
        return self._request.services

    def _hosts_to_deploy(self, hosts: Iterable[str]) -> list[str]:
        services = states.with_pipelines(self._fleet, self._request.services)
        names = [self._fleet.host(name).name for name in hosts]
        if not names:
            return [service.host for service in services] or list(self._fleet.hosts)
        for reference in self._request.services:
            service = self._fleet.service(reference)
            if service.host not in names:
                raise InvalidInput(f"{service.label} is on none of the hosts that were named")
        return names

    def _apply_edits(self, edits: list[StateEdit]) -> Exit:
        services = [edit.service for edit in edits]
        wanted = states.with_edits(self._fleet, edits)
        observations, errors = self._observe(wanted, [service.host for service in services])
        if errors:
            self._record_refusal(services, "; ".join(f"{name}: {error}" for name, error in errors.items()))
            self._console.say("Nothing was changed.")
            return Exit.UNKNOWN
        labels = [service.label for service in services]
        if self._request.action == "restart":
            self._request = replace(self._request, restart=tuple(labels))
        if self._request.action == SWITCH:
            labels += [service.label for service in states.disabled_but_in_the_way(wanted, edits, observations)]
        self._request = replace(self._request, services=tuple(dict.fromkeys(labels)))
        effective = [edit for edit in edits if edit.added or edit.state != edit.service.state]
        return self._plan_and_apply(wanted, observations, effective)

    def _observe(self, wanted: Fleet, names: list[str]) -> tuple[dict[str, HostState], dict[str, HostctlError]]:
        observations, errors = observe(self._transport, wanted, names)
        for name, error in errors.items():
            self._console.error(f"{name}: {error}")
        for name, state in observations.items():
            for warning in last_change_warnings(self._fleet, name, state):
                self._console.warn(warning)
            if not is_collected(self._fleet, name, state.changes):
                self._hosts_to_collect.append(name)
        return observations, errors

    def _plan_and_apply(self, wanted: Fleet, observations: dict[str, HostState], edits: list[StateEdit]) -> Exit:
        plan = plan_fleet(wanted, observations, self._request)
        refusals = describe_refusals(plan)
        for refusal in refusals:
            self._console.error(refusal)
        self._events += events.refusal_events(plan)
        # A deploy goes on with the other hosts. A command that names services does all that it says, or nothing.
        if refusals and (not plan.changing or self._request.action != DEPLOY or self._one_at_a_time):
            self._console.say("Nothing was changed.")
            return Exit.FAILED
        exit_code = Exit.FAILED if refusals else Exit.DONE
        editor = StateEditor(self._options, self._fleet, edits)
        self._console.show_plan(plan, edits)
        turns = split_into_turns(wanted, plan) if self._one_at_a_time else [plan]
        if len(turns) > 1:
            self._console.say(f"One at a time: {describe_turns(turns)}.")
        if self._console.dry_run:
            return exit_code
        if not self._confirm(plan):
            return Exit.FAILED
        editor.save()
        results = self._roll_out_in_turn(wanted, turns)
        self._fleet = editor.saved_fleet()
        undone = _edits_to_undo(edits, results)
        if undone:
            self._undo(editor, undone)
        self._record_edits_without_a_step(plan, [edit for edit in edits if edit not in undone])
        if len(results) < len(plan.changing):
            exit_code = Exit.FAILED
        return max([exit_code, *(result.exit_code for result in results.values())])

    def _confirm(self, plan: FleetPlan) -> bool:
        """Ask if the plan stops anything, and record a no."""
        stopping = [
            each.host.services[step.name] for each in plan.changing for step in each.steps if step.stops_something
        ]
        if not stopping or self._console.agrees():
            return True
        self._record_refusal(stopping, "it was not confirmed")
        return False

    def _roll_out_in_turn(self, wanted: Fleet, turns: list[FleetPlan]) -> dict[str, HostResult]:
        """Return the results of the turns up to the first that fails or is interrupted."""
        results: dict[str, HostResult] = {}
        for number, turn in enumerate(turns):
            if any(result.interrupted or not result.succeeded for result in results.values()):
                untouched = [name for later in turns[number:] for name in later.hosts]
                self._console.say(f"Stopped there. Nothing was changed on {', '.join(untouched)}.")
                break
            results |= self._roll_out(wanted, turn)
        return results

    def _roll_out(self, wanted: Fleet, plan: FleetPlan) -> dict[str, HostResult]:
        results = apply_plan(self._transport, wanted, plan, self._console.say, self._console.warn)
        for name, result in results.items():
            self._console.show_result(name, result)
            if result.result:
                self._hosts_to_collect.append(name)
            self._events += events.unrecorded_events(name, result)
            self._events += events.never_began_events(self._request, plan.hosts[name], result)
        return results

    def _undo(self, editor: StateEditor, undone: list[StateEdit]) -> None:
        services = [edit.service for edit in undone]
        if editor.was_edited_since_save():
            for service in services:
                advice = f"Set {service.name} back to {service.state} yourself."
                self._console.warn(f"{service.where('state')} was edited meanwhile. {advice}")
            return
        self._fleet = editor.undo(undone)
        names = ", ".join(service.name for service in services)
        self._console.say(f"The edit to the inventory was undone, for {names}.")

    def _record_edits_without_a_step(self, plan: FleetPlan, edits: list[StateEdit]) -> None:
        """Record the edits that needed nothing of a host, since no host has."""
        for edit in edits:
            service = edit.service
            if any(step.name == service.name for step in plan.hosts[service.host].steps):
                continue
            event = events.request_event(self._request, service.host, service.name, Outcome.DONE)
            reason = edit.added.get("reason", event.reason)
            self._events.append(
                event._replace(date=self._request.date, reason=reason, successor=edit.added.get("successor"))
            )

    def _record_refusal(self, services: list[Service], cause: str) -> None:
        for service in services:
            self._events.append(events.request_event(self._request, service.host, service.name, Outcome.REFUSED, cause))

    def _update_wiki(self) -> None:
        if self._console.dry_run or self._fleet.wiki is None:
            return
        if not (self._events or self._hosts_to_collect or pages_are_behind(self._fleet)):
            return
        for warning in update_wiki(self._fleet, self._hosts_to_collect, self._events, self._collect):
            self._console.warn(warning)

    def _collect(self, host: Host, request: CollectRequest) -> CollectReply:
        return self._transport.ask(host, COLLECT, request)


def _edits_to_undo(edits: list[StateEdit], results: dict[str, HostResult]) -> list[StateEdit]:
    """Return the edits whose change is known to have failed. One that needed nothing falls with any other."""
    failed = {name for name, result in results.items() if result.outcome not in (Outcome.DONE, None)}
    if not failed:
        return []
    return [edit for edit in edits if edit.service.host in failed or edit.service.host not in results]
