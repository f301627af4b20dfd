"""One run of `rollback`: read the generations, plan, ask, edit the inventory, roll out, and undo a failed edit."""

from collections.abc import Iterable
from dataclasses import dataclass, field, replace
from datetime import date
from typing import Protocol

from hostctl.agent.messages.going_back import READ_PAST, HostPast, PastRequest
from hostctl.agent.messages.outcome import Outcome
from hostctl.deploy import events
from hostctl.deploy.observe import describe_refusals
from hostctl.deploy.plan.fleet_plan import plan_fleet
from hostctl.deploy.plan.plans import FleetPlan
from hostctl.deploy.rollback.choice import Destination, choose_destination
from hostctl.deploy.rollback.edits import InventoryEdit, edit_inventory
from hostctl.deploy.rollback.losses import describe_refetches, require_paths
from hostctl.deploy.rollout.results import HostResult
from hostctl.deploy.workflow import ChangeWorkflow, Console
from hostctl.engines.launch import service_revision
from hostctl.errors import Exit, HostctlError, Unreadable
from hostctl.history.measurements import with_measurements
from hostctl.inventory.model.fleet import Host, Service
from hostctl.inventory.reading.paths import short_path


class RollbackConsole(Console, Protocol):
    def show_edit(self, line: str) -> None: ...
    def agrees_to(self, consequence: str) -> bool: ...


@dataclass
class RollbackReport:
    """What was planned, and how it ended."""

    summary: str
    states: dict[str, str]
    """The state that each service is to have, by label."""
    edits: list[str]
    outcomes: dict[str, Outcome | None] = field(default_factory=dict)
    """For each host that was to change. None is unknown."""
    exit_code: Exit = Exit.DONE


class RollbackWorkflow(ChangeWorkflow):
    _console: RollbackConsole

    def go_back(self, reference: str, day: date | None) -> RollbackReport:
        """Undo the last change to a service, or all since the end of a day, on its host and in the inventory."""
        service = self._fleet.service(reference)
        try:
            return self._go_back(service, day)
        except HostctlError as error:
            if error.exit_code != Exit.INVALID:
                self._record_refusal([service], str(error))
            raise
        finally:
            self._update_wiki()

    def _go_back(self, service: Service, day: date | None) -> RollbackReport:
        pasts = self._read_pasts(member.host for member in self._fleet.members(service))
        destination = choose_destination(self._fleet, service, pasts, day)
        # A pipeline that it was switched with brings in more hosts, each with its own part of that switch.
        while unread := {goal.service.host for goal in destination.goals} - pasts.keys():
            pasts |= self._read_pasts(unread)
            destination = choose_destination(self._fleet, service, pasts, day)
        self._console.say(destination.summary)
        edit = edit_inventory(self._options, self._fleet, destination)
        edit = replace(edit, wanted=with_measurements(edit.wanted))
        states = {goal.service.label: goal.state for goal in destination.goals}
        states = {each.service.label: each.service.state for each in edit.followers} | states
        report = RollbackReport(destination.summary, states, edit.lines)

        plan = self._plan(edit, destination, pasts)
        if refusals := describe_refusals(plan):
            for refusal in refusals:
                self._console.error(refusal)
            self._events += events.refusal_events(plan)
            self._console.say("Nothing was changed.")
            return replace(report, exit_code=Exit.FAILED)
        for warning in (*destination.notes, *describe_refetches(plan)):
            self._console.warn(warning)
        self._console.show_plan(plan, edit.states)
        for line in edit.lines:
            self._console.show_edit(line)
        for follower in edit.followers:
            self._console.say(f"{follower.describe()}.")
        if self._console.dry_run:
            return report
        consequences = _consequences(plan, destination)
        if consequences and not self._console.agrees_to(" and ".join(consequences)):
            self._record_refusal([service], "it was not confirmed")
            return replace(report, exit_code=Exit.FAILED)
        results = self._carry_out(service, edit, plan)
        report.outcomes = {name: result.outcome for name, result in results.items()}
        report.exit_code = max([Exit.DONE, *(result.exit_code for result in results.values())])
        return report

    def _read_pasts(self, names: Iterable[str]) -> dict[str, HostPast]:
        def request_for(host: Host) -> PastRequest:
            return PastRequest({name: service_revision(self._fleet, each) for name, each in host.services.items()})

        hosts = [self._fleet.hosts[name] for name in dict.fromkeys(names)]
        pasts = {}
        for name, reply in self._transport.ask_all(hosts, READ_PAST, request_for, root=True).items():
            if isinstance(reply, HostctlError):
                raise Unreadable(f"{name}: {reply}")
            if reply.under_way and reply.under_way.cut_off:
                raise HostctlError(f"{name}: {reply.under_way.describe()} was cut off. `hostctl deploy` ends it first.")
            if reply.under_way:
                raise HostctlError(f"{name}: busy with {reply.under_way.describe()}. Try again when that has ended.")
            pasts[name] = reply
        return pasts

    def _plan(self, edit: InventoryEdit, destination: Destination, pasts: dict[str, HostPast]) -> FleetPlan:
        observations, errors = self._observe(edit.wanted, list(pasts))
        if errors:
            raise Unreadable(f"nothing was changed, since {', '.join(errors)} could not be read.")
        for name, state in observations.items():
            if state.commit_number != pasts[name].commit_number:
                raise HostctlError(f"{name} has had another change meanwhile. Run the command again.")
        labels = [goal.service.label for goal in destination.goals] + [each.service.label for each in edit.followers]
        self._request = replace(self._request, services=tuple(dict.fromkeys(labels)))
        plan = plan_fleet(edit.wanted, observations, self._request)
        require_paths(plan)
        return plan

    def _carry_out(self, service: Service, edit: InventoryEdit, plan: FleetPlan) -> dict[str, HostResult]:
        files = edit.pending.changed_paths
        edit.pending.save()
        results = self._roll_out(edit.wanted, plan)
        outcomes = {result.outcome for result in results.values()}
        names = ", ".join(short_path(str(file)) for file in files)
        if not outcomes or outcomes & {Outcome.DONE, None}:
            self._fleet = edit.wanted
        elif edit.pending.was_edited_since_save():
            self._console.warn(f"{names} was edited meanwhile. Take the edits above back yourself.")
        elif files:
            edit.pending.restore()
            self._console.say("The edit to the inventory was undone.")
        if files and not results:
            # No host had anything to do, so none has recorded it.
            event = events.request_event(self._request, service.host, service.name, Outcome.DONE)
            self._events.append(event._replace(changes=["takes the inventory back to what runs"]))
        return results


def _consequences(plan: FleetPlan, destination: Destination) -> list[str]:
    """Return what the user must agree to first."""
    consequences = []
    if plan.stops_something:
        consequences.append("stop what is running")
    if destination.discards_edits:
        consequences.append("drop edits that were not deployed")
    if describe_refetches(plan):
        consequences.append("fetch again what has gone")
    return consequences
