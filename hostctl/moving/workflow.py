"""One run of `rename` or `move`: plan, ask, copy, change the hosts in turn, and only then edit the inventory.

Until that edit the inventory has the service in its old place, so the same command finishes a run that was cut off.
"""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Protocol

from hostctl.agent.messages.collect import COLLECT, CollectReply, CollectRequest
from hostctl.agent.messages.events import Event
from hostctl.agent.messages.generations import INHERIT, Generation, Inheritance
from hostctl.agent.messages.going_back import READ_PAST, PastRequest
from hostctl.agent.messages.host_state import HostState
from hostctl.agent.messages.outcome import Outcome
from hostctl.deploy import events
from hostctl.deploy.observe import describe_refusals, observe
from hostctl.deploy.plan.plans import FleetPlan
from hostctl.deploy.plan.request import Request
from hostctl.deploy.rollout.apply import apply_plan
from hostctl.deploy.rollout.results import HostResult
from hostctl.deploy.workflow import Console
from hostctl.errors import Exit, HostctlError, Unreadable
from hostctl.history.collect import update_wiki
from hostctl.history.measurements import with_measurements
from hostctl.inventory.model.fleet import Fleet, Host
from hostctl.inventory.reading.load import load_fleet_with_secrets
from hostctl.inventory.reading.options import InventoryOptions
from hostctl.moving.model_copy import ModelCopier, ModelCopy
from hostctl.moving.obstacles import require_ready_hosts
from hostctl.moving.plan import ServiceMove, inherit_generations, plan_move, split_into_stages
from hostctl.moving.proposal import MoveProposal
from hostctl.transport.base import Transport

Propose = Callable[[InventoryOptions, Fleet], MoveProposal]


@dataclass(kw_only=True)
class MoveReport:
    move: ServiceMove
    plan: FleetPlan
    copies: list[ModelCopy]
    generations: tuple[Generation, ...]
    edited_files: list[Path]
    results: dict[str, HostResult] = field(default_factory=dict)
    is_finished: bool = False
    """Whether the hosts and the inventory all have the service in its new place."""
    exit_code: Exit = Exit.DONE


class MoveConsole(Console, Protocol):
    def show_move(self, report: MoveReport) -> None: ...


class MoveWorkflow:
    def __init__(self, options: InventoryOptions, transport: Transport, console: MoveConsole, request: Request) -> None:
        self._options = options
        self._transport = transport
        self._console = console
        self._request = request
        self._events: list[Event] = []
        self._hosts_to_collect: list[str] = []
        self._fleet = with_measurements(load_fleet_with_secrets(options))

    def run(self, propose: Propose) -> MoveReport:
        """Carry out what `propose` makes of the inventory. It raises HostctlError if that is refused."""
        proposal = propose(self._options, self._fleet)
        try:
            report = self._plan(proposal)
            self._console.show_move(report)
            if not self._console.dry_run:
                self._carry_out(proposal, report)
        except HostctlError as error:
            if not self._hosts_to_collect:
                self._record_failure(proposal.move, Outcome.REFUSED, str(error))
            raise
        finally:
            self._update_wiki()
        return report

    def _plan(self, proposal: MoveProposal) -> MoveReport:
        move = proposal.move
        observations, errors = observe(self._transport, move.wanted, move.hosts)
        if errors:
            raise Unreadable("\n".join(f"{name}: {error}" for name, error in errors.items()))
        require_ready_hosts(move, observations)
        copies = self._plan_copies(move, observations)
        observations[move.new.host] = _as_if_copied(observations[move.new.host], move.new.name, copies)
        generations = self._read_generations(move)
        plan = plan_move(move, observations, generations, self._request)
        if refusals := describe_refusals(plan):
            raise HostctlError("\n".join([*refusals, "Nothing was changed."]))
        return MoveReport(
            move=move, plan=plan, copies=copies, generations=generations, edited_files=proposal.edit.changed_paths
        )

    def _plan_copies(self, move: ServiceMove, observations: Mapping[str, HostState]) -> list[ModelCopy]:
        is_running_there = observations[move.new.host].services[move.new.name].running
        if not move.changes_host or is_running_there:
            return []
        copies = []
        for original, model in ((move.old.model, move.new.model), (move.old.draft, move.new.draft)):
            if original and model and (copy := self._copier(move).plan(original, model)):
                copies.append(copy)
        return copies

    def _copier(self, move: ServiceMove) -> ModelCopier:
        hosts = self._fleet.hosts
        return ModelCopier(self._transport, hosts[move.old.host], hosts[move.new.host], move.reader)

    def _read_generations(self, move: ServiceMove) -> tuple[Generation, ...]:
        if move.relocation.keeps_unit:
            return ()
        host = self._fleet.hosts[move.old.host]
        reply = self._transport.ask(host, READ_PAST, PastRequest({move.old.name: None}), root=True)
        return inherit_generations(reply.services[move.old.name].generations, move)

    def _carry_out(self, proposal: MoveProposal, report: MoveReport) -> None:
        move = proposal.move
        if report.plan.stops_something and not self._console.agrees():
            self._record_failure(move, Outcome.REFUSED, "it was not confirmed")
            report.exit_code = Exit.FAILED
            return
        for copy in report.copies:
            try:
                self._copier(move).copy(copy, self._console.say)
            except HostctlError:
                self._console.say("No service was changed. Run the command again to go on with the copy.")
                raise
        self._hand_over_generations(report)
        for stage in split_into_stages(report.plan, move):
            if not self._roll_out(stage, report):
                self._console.say(_describe_stop(report))
                return
        self._record_unmarked_move(report)
        try:
            proposal.edit.save()
        except HostctlError as error:
            raise HostctlError(f"the hosts have changed, but the inventory has not: {error}") from None
        self._fleet = load_fleet_with_secrets(self._options)
        report.is_finished = True

    def _hand_over_generations(self, report: MoveReport) -> None:
        """They travel with the step that installs the service. Where there is none, they would be lost."""
        new = report.move.new
        plan = report.plan.hosts[new.host]
        has_step = any(step.name == new.name for step in plan.steps)
        if report.generations and not has_step and plan.observed.services[new.name].record is None:
            self._transport.ask(plan.host, INHERIT, Inheritance(new.name, report.generations), root=True)

    def _roll_out(self, stage: FleetPlan, report: MoveReport) -> bool:
        """Return whether every host of this stage has committed."""
        results = apply_plan(self._transport, report.move.wanted, stage, self._console.say, self._console.warn)
        for name, result in results.items():
            self._console.show_result(name, result)
            report.exit_code = max(report.exit_code, result.exit_code)
            if result.result:
                self._hosts_to_collect.append(name)
            if result.outcome and result.never_began:
                self._record_failure(report.move, result.outcome, f"{name}: {result.message}")
            self._events += events.unrecorded_events(name, result)
        report.results |= results
        return all(result.outcome is Outcome.DONE for result in results.values())

    def _record_unmarked_move(self, report: MoveReport) -> None:
        """Record a move that needed nothing of a host, or whose hosts had both finished before an earlier cut."""
        move = report.move
        self._hosts_to_collect += move.hosts
        if report.results:
            return
        event = events.request_event(self._request, move.new.host, move.new.name, Outcome.DONE)
        formerly = None if move.relocation.keeps_unit else move.old.label
        self._events.append(event._replace(formerly=formerly, changes=[f"{move.summary} in the inventory"]))

    def _record_failure(self, move: ServiceMove, outcome: Outcome, cause: str) -> None:
        self._events.append(events.request_event(self._request, move.old.host, move.old.name, outcome, cause))

    def _update_wiki(self) -> None:
        if self._console.dry_run or not (self._events or self._hosts_to_collect):
            return
        for warning in update_wiki(self._fleet, self._hosts_to_collect, self._events, self._collect):
            self._console.warn(warning)

    def _collect(self, host: Host, request: CollectRequest) -> CollectReply:
        return self._transport.ask(host, COLLECT, request)


def _as_if_copied(state: HostState, name: str, copies: list[ModelCopy]) -> HostState:
    coming = [copy.model.path for copy in copies]
    observed = state.services[name]
    missing = tuple(path for path in observed.missing if path not in coming)
    # A model of which only some files are there has no header to go by.
    header = None if any(copy.bytes_left for copy in copies) else observed.header
    return replace(state, services={**state.services, name: replace(observed, missing=missing, header=header)})


def _describe_stop(report: MoveReport) -> str:
    """Say where a run that did not get to its end leaves the service."""
    move = report.move
    if move.changes_host and move.old.host in report.results:
        return (
            f"{move.new.name} is on {move.new.host} now, but the inventory still has it on {move.old.host}. "
            f"Run `{move.command}` again, which finishes the move."
        )
    if any(result.is_unknown for result in report.results.values()):
        return f"The inventory was not edited. Run `{move.command}` again, which does whatever is left."
    return f"The inventory was not edited, and still has {move.old.label}."
