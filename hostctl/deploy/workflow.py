"""A change from the command line: plan, ask, edit the inventory, run the playbook, and undo an edit that failed."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass, field, replace
from typing import Protocol

from hostctl.agent.protocol import Json
from hostctl.agent.transaction.journal import DONE, FAILED, REFUSED
from hostctl.deploy import states
from hostctl.deploy.plan.fleet_plan import FleetPlan, plan_fleet
from hostctl.deploy.plan.request import Request
from hostctl.deploy.planning import event_of, observe, refusal_events, refusal_texts, unread_events
from hostctl.deploy.rollout import NEVER, UNKNOWN, Ending, apply
from hostctl.errors import Exit, HostctlError, InvalidInput
from hostctl.history.collect import keep_wiki
from hostctl.history.last_change import is_collected, news_of
from hostctl.history.measurements import informed
from hostctl.inventory.editing.state_edit import StateEdit, edited_files
from hostctl.inventory.editing.text_file import TextFile
from hostctl.inventory.model.fleet import Fleet, Service
from hostctl.inventory.reading.load import load_fleet_with_secrets
from hostctl.inventory.reading.options import InventoryOptions


class Console(Protocol):
    @property
    def dry_run(self) -> bool: ...
    def show_plan(self, plans: FleetPlan, edits: list[StateEdit]) -> None: ...
    def agrees(self) -> bool: ...
    def say(self, text: str) -> None: ...
    def warn(self, text: str) -> None: ...
    def error(self, text: str) -> None: ...
    def show_ending(self, host: str, ending: Ending) -> None: ...


@dataclass
class Change:
    access: InventoryOptions
    console: Console
    request: Request
    fleet: Fleet = field(init=False)
    _events: list[Json] = field(default_factory=list)
    _to_collect: list[str] = field(default_factory=list)

    def __post_init__(self) -> None:
        self.fleet = informed(load_fleet_with_secrets(self.access))
        if not self.fleet.sources:
            raise InvalidInput("there is no inventory here. Name one with -i, or start one with `hostctl init HOST`")

    def deploy(self, hosts: Iterable[str]) -> int:
        chosen = states.named(self.fleet, self.request.services)
        names = [self.fleet.host(name).name for name in hosts] or [s.host for s in chosen] or list(self.fleet.hosts)
        for service in (self.fleet.service(each) for each in self.request.services):
            if service.host not in names:
                raise InvalidInput(f"{service.label} is on none of the hosts that were named")
        observations, failures = self._observe(self.fleet, names)
        for name, error in failures.items():
            self._events += unread_events(self.fleet, self.request, name, str(error))
        code = self._run(self.fleet, observations, [])
        self._keep_wiki()
        return max(code, Exit.UNKNOWN * bool(failures))

    def set_states(
        self, references: tuple[str, ...], edits_for: Callable[[Fleet, list[Service]], list[StateEdit]]
    ) -> int:
        services = states.named(self.fleet, references)
        try:
            return self._set_states(edits_for(self.fleet, services))
        except HostctlError as error:
            if error.exit_code != Exit.INVALID:
                self._events += [self._event(service, REFUSED, error=str(error)) for service in services]
            raise
        finally:
            self._keep_wiki()

    def _set_states(self, edits: list[StateEdit]) -> int:
        wanted = states.with_edits(self.fleet, edits)
        observations, failures = self._observe(wanted, [edit.service.host for edit in edits])
        if failures:
            cause = "; ".join(f"{name}: {error}" for name, error in failures.items())
            self._events += [self._event(edit.service, REFUSED, error=cause) for edit in edits]
            self.console.say("Nothing was changed.")
            return Exit.UNKNOWN
        rivals = [s for s in states.strays(wanted, edits) if self.request.action == "switch" and not s.pipeline]
        seen = {s.label: observations[s.host]["services"][s.name] for s in rivals}
        strays = [label for label, each in seen.items() if each["running"] or each["boots"]]
        labels = [edit.service.label for edit in edits]
        scope = labels + strays
        restart = labels if self.request.action == "restart" else []
        self.request = replace(self.request, services=tuple(dict.fromkeys(scope)), restart=tuple(restart))
        return self._run(wanted, observations, [e for e in edits if e.added or e.state != e.service.state])

    def _observe(self, wanted: Fleet, names: list[str]) -> tuple[dict[str, Json], dict[str, HostctlError]]:
        observations, failures = observe(wanted, dict.fromkeys(names))
        for name, error in failures.items():
            self.console.error(f"{name}: {error}")
        for name, observed in observations.items():
            for news in news_of(self.fleet, self.fleet.hosts[name], observed):
                self.console.warn(f"{name}: {news}")
            self._to_collect += [name] * (not is_collected(self.fleet, name, observed))
        return observations, failures

    def _run(self, wanted: Fleet, observations: dict[str, Json], edits: list[StateEdit]) -> int:
        plans = plan_fleet(wanted, observations, self.request)
        refusals = refusal_texts(plans)
        for refusal in refusals:
            self.console.error(refusal)
        self._events += refusal_events(plans, self.request)
        # A deploy goes on with the other hosts. A command that names services does all that it says, or nothing.
        if refusals and (not plans.changing or self.request.action != "deploy"):
            self.console.say("Nothing was changed.")
            return Exit.FAILED
        files = edited_files(self.fleet, edits)
        self.console.show_plan(plans, edits)
        if self.console.dry_run:
            return Exit.FAILED * bool(refusals)
        stopping = [(plan, step) for plan in plans.changing for step in plan.steps if step.stops_something]
        if stopping and not self.console.agrees():
            declined = {"error": "it was not confirmed"}
            self._events += [
                event_of(self.request, plan.host.name, step.name, REFUSED, **declined) for plan, step in stopping
            ]
            return Exit.FAILED
        endings = self._apply(wanted, plans, edits, files)
        return max([Exit.FAILED * bool(refusals), *(ending.exit_code for ending in endings.values())])

    def _apply(
        self, wanted: Fleet, plans: FleetPlan, edits: list[StateEdit], files: list[TextFile]
    ) -> dict[str, Ending]:
        before = self.fleet
        self._save(files, wanted)
        written = [file.path.read_bytes() for file in files]
        endings = apply(self.access, self.fleet, plans, self.request, self.console.say) if plans.changing else {}
        for name, ending in endings.items():
            self.console.show_ending(name, ending)
            self._to_collect += [name] * bool(ending.result)
            self._events += [event | {"host": name} for event in ending.result.get("unrecorded", [])]
            if ending.outcome == NEVER:
                outcome, facts = REFUSED if ending.refused else FAILED, {"error": ending.message}
                self._events += [
                    event_of(self.request, name, s.name, outcome, **facts) for s in plans.hosts[name].steps
                ]
        failed = {name for name, ending in endings.items() if ending.outcome not in (DONE, UNKNOWN)}
        # An edit that needed nothing of its host stands or falls with the others.
        undone = [e for e in edits if e.service.host in failed or (failed and e.service.host not in endings)]
        if undone:
            self._undo(before, files, written, undone, [edit for edit in edits if edit not in undone])
        stepped = {f"{name}/{step.name}" for name, plan in plans.hosts.items() for step in plan.steps}
        for edit in (edit for edit in edits if edit not in undone and edit.service.label not in stepped):
            self._events.append(self._event(edit.service, DONE, date=self.request.date, **edit.added))
        return endings

    def _save(self, files: list[TextFile], wanted: Fleet) -> None:
        if not files:
            return
        try:
            for file in files:
                file.save()
            saved = load_fleet_with_secrets(self.access)
            if wrong := [s for s in saved.services() if s.state != wanted.service(s.label).state]:
                where = ", ".join(f"{service.label} ({service.where('state')})" for service in wrong)
                raise HostctlError(
                    f"the edit gave another state than was meant to {where}, and was undone. Edit it by hand."
                )
        except BaseException:
            for file in files:
                file.restore()
            raise
        self.fleet = saved

    def _undo(
        self, before: Fleet, files: list[TextFile], written: list[bytes], undone: list[StateEdit], kept: list[StateEdit]
    ) -> None:
        if [file.path.read_bytes() for file in files] != written:
            for edit in undone:
                where = edit.service.where("state")
                self.console.warn(
                    f"{where} was edited meanwhile. Set {edit.service.name} back to {edit.service.state} yourself."
                )
            return
        for file in files:
            file.restore()
        self.fleet = before
        self._save(edited_files(before, kept), states.with_edits(before, kept))
        self.console.say(
            f"The edit to the inventory was undone, for {', '.join(edit.service.name for edit in undone)}."
        )

    def _event(self, service: Service, outcome: str, **fields: object) -> Json:
        return event_of(self.request, service.host, service.name, outcome, **fields)

    def _keep_wiki(self) -> None:
        for warning in () if self.console.dry_run else keep_wiki(self.fleet, self._to_collect, self._events):
            self.console.warn(warning)
