"""The tasks of the role `plan`. They change no host."""

from dataclasses import replace

from hostctl.agent.messages.host_state import OBSERVE
from hostctl.deploy.events import refusal_events, unread_host_events
from hostctl.deploy.observe import describe_refusals, last_change_warnings, observe_request
from hostctl.deploy.plan.clients import describe_client_changes
from hostctl.deploy.plan.fleet_plan import plan_fleet
from hostctl.deploy.plan.plans import FleetPlan
from hostctl.deploy.play.action import OBSERVED, VALIDATED, FleetAction, TaskResult
from hostctl.deploy.play.handover import HostWork, Observed, Planned, Validated, hand_over, take_over
from hostctl.errors import HostctlError, InvalidInput
from hostctl.history.collect import pages_are_behind, update_wiki
from hostctl.history.last_change import is_collected
from hostctl.history.measurements import with_measurements
from hostctl.inventory.model.fleet import Fleet
from hostctl.inventory.model.problems import InvalidInventory
from hostctl.inventory.reading.variables import is_ours
from hostctl.transport.ansible_connection import ask_through, connection_keywords


class ValidateAction(FleetAction):
    """Validates the whole inventory before any host is contacted. It runs once."""

    def act(self) -> TaskResult:
        if self._task.get_play().strategy.rpartition(".")[2] in ("free", "host_pinned"):
            raise InvalidInput("hostctl plans for all hosts at once, so its play needs `strategy: linear`")
        self._refuse_play_variables()
        members = self.members()
        self.read_fleet(members)
        return hand_over(Validated(self.request().id, tuple(members)))

    def _refuse_play_variables(self) -> None:
        """The commands could not see such a variable, so they and the role would undo each other's work."""
        of_the_host = self.variables["hostvars"].raw_get(self.host_name)
        for name in filter(is_ours, self.variables):
            value = self.variables[name]
            if name not in of_the_host or (value is not of_the_host[name] and value != of_the_host[name]):
                raise InvalidInput(f"{name} is set in the play, and hostctl reads it only from the inventory. Move it")


class ObserveAction(FleetAction):
    """Reads one host, in one call. Only the hosts that run this task take part in what follows."""

    _requires_connection = True

    def act(self) -> TaskResult:
        validated = self.earlier_result(Validated, VALIDATED)
        if self.host_name not in validated.members:
            return {"skipped": True, "msg": "not a host of the fleet"}
        fleet = self._own_fleet()
        try:
            state = ask_through(self, OBSERVE, observe_request(fleet, fleet.hosts[self.host_name]))
        except HostctlError as error:
            self._record_failure(error, validated.run_id)
            raise
        return hand_over(Observed(validated.run_id, state, connection_keywords(self)))

    def _own_fleet(self) -> Fleet:
        """Read this host alone if it can be read so, which a member of a pipeline cannot."""
        try:
            return self.read_fleet([self.host_name])
        except InvalidInventory:
            return self.read_fleet()

    def _record_failure(self, error: HostctlError, run_id: str) -> None:
        """It is recorded here, since no later task runs if no host answers."""
        if self.check_mode:
            return
        fleet = self.read_fleet()
        events = unread_host_events(fleet, replace(self.request(), id=run_id), self.host_name, str(error))
        for warning in update_wiki(fleet, [], events, say=self.warn):
            self.warn(warning)


class PlanAction(FleetAction):
    """Checks the fleet, and plans for every host that was observed. It runs once, and contacts none."""

    def act(self) -> TaskResult:
        run_id = self.earlier_result(Validated, VALIDATED).run_id
        observed = self._observed_hosts(run_id)
        fleet = self.read_fleet()
        states = {name: each.state for name, each in observed.items()}
        plan = plan_fleet(with_measurements(fleet), states, replace(self.request(), id=run_id))
        if not self.check_mode and (events := refusal_events(plan)):
            for warning in update_wiki(fleet, [], events, say=self.warn):
                self.warn(warning)
        if plan.blockers:
            raise HostctlError("\n  ".join(["no host was changed:", *describe_refusals(plan)]))
        self._show_warnings(fleet, plan)
        planned = Planned(
            work=_work(plan),
            refusals=_refusals(plan),
            uncollected=tuple(name for name, state in states.items() if not is_collected(fleet, name, state.changes)),
            keywords={name: each.keywords for name, each in observed.items()},
        )
        records = not self.check_mode and _wiki_is_behind(fleet, planned)
        # The roles go by these to skip what has nothing to do.
        return hand_over(planned) | {
            "prepares": not self.check_mode and any(work.artifact_ids for work in planned.work.values()),
            "changes": not self.check_mode and bool(planned.work),
            "records": records,
            "settled": not (planned.work or planned.refusals or records),
            "reports": [*planned.work, *planned.refusals],
        }

    def _observed_hosts(self, run_id: str) -> dict[str, Observed]:
        observed = {}
        for name in map(str, self.variables["ansible_play_batch"]):
            each = take_over(Observed, self.variables["hostvars"].raw_get(name).get(OBSERVED))
            if each and each.run_id == run_id:
                observed[name] = each
        return observed

    def _show_warnings(self, fleet: Fleet, plan: FleetPlan) -> None:
        for finding in plan.warnings:
            self.warn(str(finding))
        for name, host_plan in plan.hosts.items():
            for warning in last_change_warnings(fleet, name, host_plan.observed):
                self.warn(warning)
            for note in host_plan.notes:
                self.warn(f"{name}: {note}")
            if host_plan.change:
                for line in describe_client_changes(plan, host_plan):
                    self.warn(f"{name}: clients {line}")


def _work(plan: FleetPlan) -> dict[str, HostWork]:
    return {
        each.host.name: HostWork(change=each.change, artifact_ids=tuple(artifact.id for artifact in each.artifacts))
        for each in plan.changing
        if each.change
    }


def _refusals(plan: FleetPlan) -> dict[str, str]:
    return {
        name: "\n".join(refusal.headline for refusal in each.refusals + each.left_out)
        for name, each in plan.hosts.items()
        if each.refusals or each.left_out
    }


def _wiki_is_behind(fleet: Fleet, planned: Planned) -> bool:
    if fleet.wiki is None:
        return False
    return bool(planned.work or planned.uncollected) or pages_are_behind(fleet)
