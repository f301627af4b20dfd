"""The tasks that carry a plan out, record it and report it.

All but the last run once, with a thread for each host, so that hosts keep in step however few forks there are.
"""

from hostctl.agent.messages.artifacts import Artifact
from hostctl.agent.messages.collect import COLLECT, CollectReply, CollectRequest
from hostctl.agent.messages.prepare import EventAuthor
from hostctl.deploy.events import unrecorded_events
from hostctl.deploy.plan.artifacts import describe_work, missing_artifacts
from hostctl.deploy.plan.change import unit_diffs
from hostctl.deploy.play.action import CHANGED, PLANNED, PREPARED, FleetAction, TaskResult
from hostctl.deploy.play.handover import HostWork, Planned, Results, hand_over
from hostctl.deploy.rollout.apply import change_hosts
from hostctl.deploy.rollout.artifacts import prepare_hosts
from hostctl.deploy.rollout.footprints import complete_footprints
from hostctl.errors import HostctlError
from hostctl.history.collect import add_events, update_wiki
from hostctl.inventory.model.fleet import Host
from hostctl.transport.ansible_connection import AnsibleTransport


class PrepareAction(FleetAction):
    def act(self) -> TaskResult:
        planned = self.earlier_result(Planned, PLANNED)
        fleet = self.read_fleet()
        artifacts = {name: _planned_artifacts(fleet.hosts[name], work) for name, work in planned.work.items()}
        change = next(iter(planned.work.values())).change
        author = EventAuthor(action=change.action, by=change.by, change=change.id)
        transport = AnsibleTransport(self, planned.keywords)
        return hand_over(Results(prepare_hosts(transport, fleet, artifacts, self.say, self.warn, author)))


class ChangeAction(FleetAction):
    def act(self) -> TaskResult:
        planned = self.earlier_result(Planned, PLANNED)
        fleet = self.read_fleet()
        changes = {name: work.change for name, work in planned.work.items()}
        unprepared = {}
        if any(work.artifact_ids for work in planned.work.values()):
            unprepared = self.earlier_result(Results, PREPARED).hosts
        transport = AnsibleTransport(self, planned.keywords)
        changes = complete_footprints(transport, fleet, changes, unprepared, self.say)
        results = change_hosts(transport, fleet, changes, unprepared, self.say)
        for name, result in results.items():
            if fleet.wiki and (events := unrecorded_events(name, result)):
                add_events(fleet, events)
        return hand_over(Results(results))


class RecordAction(FleetAction):
    """Collects the hosts' events and rewrites the wiki. It only warns, since the changes have been made."""

    def act(self) -> TaskResult:
        planned = self.earlier_result(Planned, PLANNED)
        transport = AnsibleTransport(self, planned.keywords)

        def collect(host: Host, request: CollectRequest) -> CollectReply:
            return transport.ask(host, COLLECT, request)

        try:
            warnings = update_wiki(self.read_fleet(), [*planned.work, *planned.uncollected], ask=collect, say=self.warn)
        except HostctlError as error:
            warnings = [f"the wiki was not brought up to date ({error}). Run `hostctl wiki`."]
        for warning in warnings:
            self.warn(warning)
        return {}


class ReportAction(FleetAction):
    """Makes one host's outcome the result of a task on that host, for the recap and for the rest of the play."""

    def act(self) -> TaskResult:
        name = self.host_name
        planned = self.earlier_result(Planned, PLANNED)
        if name in planned.refusals:
            raise HostctlError(f"refused: {planned.refusals[name]}")
        shown = self._describe(planned.work[name])
        if self.check_mode:
            return {"changed": True, **shown}
        result = self.earlier_result(Results, CHANGED).hosts[name]
        if result.result:
            for warning in result.result.warnings:
                self.warn(f"{name}: {warning}")
        if result.succeeded:
            return {"changed": True, **shown}
        if result.unreachable:
            return {"unreachable": True, "msg": result.message}
        return {"failed": True, "msg": result.message, "steps": shown["steps"]}

    def _describe(self, work: HostWork) -> TaskResult:
        steps = [f"{step.kind} {step.name}" for step in work.change.steps]
        if work.change.gateway:
            steps.insert(0, f"gateway: {work.change.gateway.summary}")
        if not steps:
            steps = ["update hostctl's agent"]
        if work.artifact_ids:
            artifacts = _planned_artifacts(self.read_fleet().hosts[self.host_name], work)
            steps = [*map(describe_work, artifacts), *steps]
        if not self._task.diff:
            return {"steps": steps}
        diffs = []
        for diff in unit_diffs(work.change):
            header = f"{self.host_name}: {diff.unit}"
            diffs.append({"before_header": header, "after_header": header, "before": diff.before, "after": diff.after})
        return {"steps": steps, "diff": diffs}


def _planned_artifacts(host: Host, work: HostWork) -> list[Artifact]:
    starting = [host.services[step.name] for step in work.change.steps if step.manifest.enabled]
    return missing_artifacts(host, starting, work.artifact_ids)
