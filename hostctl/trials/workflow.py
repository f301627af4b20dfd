"""One run of `hostctl try`: it begins, keeps or ends a trial."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Protocol

from hostctl.agent.frozen import frozen
from hostctl.agent.messages.call import Nothing, Progress
from hostctl.agent.messages.events import Event
from hostctl.agent.messages.host_state import HostState
from hostctl.agent.messages.outcome import Outcome
from hostctl.agent.messages.trials import END_TRIAL, LIST_TRIALS, EndTrialRequest, Trial, TrialTerms
from hostctl.deploy import events, states
from hostctl.deploy.observe import describe_refusals, observe
from hostctl.deploy.plan.plans import FleetPlan
from hostctl.deploy.plan.request import Request
from hostctl.deploy.plan.trials import edits_for_keeping, fleet_for_trial, plan_keeping, plan_trial
from hostctl.deploy.rollout.apply import apply_plan
from hostctl.deploy.workflow import Console
from hostctl.engines.names import service_url
from hostctl.errors import Exit, HostctlError, InvalidInput, Unreadable
from hostctl.history.collect import update_wiki
from hostctl.history.measurements import with_measurements
from hostctl.inventory.editing.state_edit import StateEdit
from hostctl.inventory.model.fleet import Fleet, Service
from hostctl.inventory.model.targets import parse_target
from hostctl.inventory.reading.load import load_fleet, load_fleet_with_secrets
from hostctl.inventory.reading.options import InventoryOptions
from hostctl.inventory.reading.paths import short_path
from hostctl.onboard.host_editor import HostEditor
from hostctl.transport.base import Transport
from hostctl.transport.errors import Unreachable
from hostctl.trials.entry import PastedEntry, read_pasted, read_with_entry
from hostctl.trials.find import find_trial
from hostctl.trials.keep_edit import EntryEdit, StatesEdit, require_secrets


class TrialConsole(Console, Protocol):
    def show_end(self, host: str, trial: Trial) -> None: ...
    def show_new_entry(self, file: str, service: str) -> None: ...


@frozen(kw_only=True)
class TrialReport:
    host: str
    service: str
    outcome: Outcome | None = None
    """It is None after a dry run, and where the outcome is unknown."""
    exit_code: Exit = Exit.DONE
    displaced: tuple[str, ...] = ()
    until: str | None = None
    """This and `url` are set only for a trial that has just begun."""
    url: str | None = None


class TrialWorkflow:
    def __init__(
        self, options: InventoryOptions, transport: Transport, console: TrialConsole, request: Request
    ) -> None:
        self._options = options
        self._transport = transport
        self._console = console
        self._request = request
        self._fleet = with_measurements(load_fleet_with_secrets(options))
        self._fleet.require_inventory()

    def try_service(self, reference: str, duration_s: float) -> TrialReport:
        return self._begin(self._fleet, self._fleet.service(reference), duration_s, None)

    def try_command(self, target: str, words: Sequence[str], name: str | None, duration_s: float) -> TrialReport:
        host, gpu = parse_target(self._fleet, target)
        if gpu and gpu not in host.gpus:
            raise InvalidInput(
                f"a trial needs a GPU that {host.name} declares: {', '.join(host.gpus) or 'it has none'}"
            )
        entry, warnings = read_pasted(words, self._open_editor(host.name), gpu, name)
        for warning in warnings:
            self._console.warn(warning)
        if entry.name in host.services:
            self._console.say(f"The inventory has this command already, as {entry.name}.")
            return self._begin(self._fleet, host.services[entry.name], duration_s, None)
        fleet = self._with_entry(host.name, entry)
        return self._begin(fleet, fleet.hosts[host.name].services[entry.name], duration_s, entry)

    def keep(self, reference: str) -> TrialReport:
        """Write the trial into the inventory and commit it. If the host does not, the edit is undone."""
        found = find_trial(self._fleet, reference)
        host = found.host
        trial = found.trial
        fleet = self._fleet
        entry = None
        if trial.service not in host.services:
            if trial.entry is None:
                raise HostctlError(f"{found.label} has left the inventory since its trial began. Put its entry back.")
            entry = PastedEntry.from_stored(trial.entry)
            editor = self._open_editor(host.name)
            require_secrets(editor, entry)
            fleet = self._with_entry(host.name, entry)
        service = fleet.hosts[host.name].services[trial.service]
        edits = edits_for_keeping(fleet, service, trial)
        wanted = states.with_edits(fleet, edits)
        plan = plan_keeping(wanted, service, edits, self._observe(wanted, host.name), self._request, trial)

        effective = [edit for edit in edits if edit.state != edit.service.state]
        edit: EntryEdit | StatesEdit
        if entry:
            edit = EntryEdit(editor, entry, [each for each in effective if each.service is not service])
        else:
            edit = StatesEdit(self._options, fleet, effective)
        entry_file = short_path(str(editor.file)) if entry else None
        if report := self._unless_agreed(plan, service, edit.states, entry_file):
            return report
        edit.save()
        report, unrecorded = self._roll_out(wanted, plan, service)
        if report.outcome not in (Outcome.DONE, None):
            self._undo(edit, service)
        self._update_wiki(load_fleet(self._options), host.name, unrecorded)
        return report

    def end(self, reference: str) -> TrialReport:
        found = find_trial(self._fleet, reference)
        host = found.host
        trial = found.trial
        report = TrialReport(host=host.name, service=trial.service, displaced=tuple(trial.displaced))
        self._console.show_end(host.name, trial)
        if self._console.dry_run:
            return report
        if not self._console.agrees():
            return replace(report, outcome=Outcome.REFUSED, exit_code=Exit.FAILED)

        def show(progress: Progress) -> None:
            for line in progress.lines:
                self._console.say(f"{host.name}: {line}")

        request = EndTrialRequest(trial.id, self._request.by, self._request.reason)
        try:
            reply = self._transport.ask(host, END_TRIAL, request, root=True, timeout=None, on_progress=show)
        except Unreachable as error:
            advice = "The host finishes an end that it has begun; `hostctl status` will say whether it had."
            raise Unreadable(f"{host.name}: the outcome is unknown: {str(error).rstrip('.')}. {advice}") from None
        for failure in reply.failures:
            self._console.error(f"{host.name}: the trial has ended, but {failure.describe()}")
        self._update_wiki(self._fleet, host.name, [])
        if reply.failures:
            self._console.say("The host goes on trying to start what is down. See `hostctl status`.")
            return replace(report, outcome=Outcome.FAILED, exit_code=Exit.FAILED)
        return replace(report, outcome=Outcome.DONE)

    def _begin(self, fleet: Fleet, service: Service, duration_s: float, entry: PastedEntry | None) -> TrialReport:
        wanted, edits, idled = fleet_for_trial(fleet, service)
        stored = entry.to_stored() if entry else None
        terms = TrialTerms(service=service.name, duration_s=duration_s, idled=idled, entry=stored)
        plan = plan_trial(wanted, edits, self._observe(wanted, service.host), self._request, terms)
        if report := self._unless_agreed(plan, service, [], None):
            return report
        report, unrecorded = self._roll_out(wanted, plan, service)
        self._update_wiki(self._fleet, service.host, unrecorded)
        if report.outcome is not Outcome.DONE:
            return report
        host = fleet.hosts[service.host]
        running = self._transport.ask(host, LIST_TRIALS, Nothing()).trials
        until = next((trial.until for trial in running if trial.id == self._request.id), None)
        return replace(report, until=until, url=service_url(host, service))

    def _unless_agreed(
        self, plan: FleetPlan, service: Service, edits: list[StateEdit], entry_file: str | None
    ) -> TrialReport | None:
        """Show the plan and ask. Return how the command ends if the plan is not to be carried out."""
        refused = _report(plan, service, Outcome.REFUSED, Exit.FAILED)
        if refusals := describe_refusals(plan):
            for refusal in refusals:
                self._console.error(refusal)
            self._console.say("Nothing was changed.")
            if not self._console.dry_run:
                self._update_wiki(self._fleet, service.host, events.refusal_events(plan))
            return refused
        self._console.show_plan(plan, edits)
        if entry_file:
            self._console.show_new_entry(entry_file, service.name)
        if self._console.dry_run:
            return _report(plan, service, None, Exit.DONE)
        if plan.hosts[service.host].stops_something and not self._console.agrees():
            return refused
        return None

    def _roll_out(self, wanted: Fleet, plan: FleetPlan, service: Service) -> tuple[TrialReport, list[Event]]:
        """Return how it ended, and the events that the host has not recorded."""
        result = apply_plan(self._transport, wanted, plan, self._console.say, self._console.warn)[service.host]
        self._console.show_result(service.host, result)
        unrecorded = events.unrecorded_events(service.host, result)
        unrecorded += events.never_began_events(self._request, plan.hosts[service.host], result)
        return _report(plan, service, result.outcome, result.exit_code), unrecorded

    def _undo(self, edit: EntryEdit | StatesEdit, service: Service) -> None:
        if edit.undo():
            self._console.say(f"The edit to the inventory was undone, and {service.name} is still on trial.")
        else:
            advice = "Take the edits above back yourself."
            self._console.warn(f"{service.name} is still on trial, and the inventory was edited meanwhile. {advice}")

    def _observe(self, fleet: Fleet, host: str) -> HostState:
        observations, errors = observe(self._transport, fleet, [host])
        if errors:
            raise Unreadable(f"{host}: {errors[host]}")
        return observations[host]

    def _open_editor(self, host: str) -> HostEditor:
        return HostEditor.open(self._options, load_fleet(self._options), host)

    def _with_entry(self, host: str, entry: PastedEntry) -> Fleet:
        return with_measurements(read_with_entry(self._options, self._fleet, host, entry, with_secrets=True))

    def _update_wiki(self, listed: Fleet, host: str, unrecorded: list[Event]) -> None:
        """`listed` must be what the inventory's files give, or a pasted command would get a page."""
        for warning in update_wiki(listed, [host], unrecorded):
            self._console.warn(warning)


def _report(plan: FleetPlan, service: Service, outcome: Outcome | None, exit_code: Exit) -> TrialReport:
    displaced = tuple(step.name for step in plan.hosts[service.host].steps if step.name != service.name)
    return TrialReport(
        host=service.host, service=service.name, outcome=outcome, exit_code=exit_code, displaced=displaced
    )
