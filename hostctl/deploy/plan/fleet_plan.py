"""The steps for every host that was observed, and all that speaks against them."""

import hashlib
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field

from hostctl.agent.protocol import Json
from hostctl.agent.state.lock import describe_change
from hostctl.agent.transaction.journal import INSTALL, RESTART, START, STARTING, STOPPING, UPDATE
from hostctl.check.rules.boot import boot_conflicts, starters_among
from hostctl.check.rules.evidence import with_observed
from hostctl.check.rules.findings import ERROR, Finding
from hostctl.check.rules.run import check_host
from hostctl.deploy.plan.artifacts import RUNTIME, unmet_needs
from hostctl.deploy.plan.manifest import manifest_of
from hostctl.deploy.plan.ranks import latecomers
from hostctl.deploy.plan.request import DEPLOY, Request
from hostctl.deploy.plan.steps import Note, Refusal, Step, Wish, decide
from hostctl.inventory.model.fleet import ENABLED, Fleet, Host, Service

STALE = "the plan has gone stale: the host or the inventory has changed since it was shown. Run the command again"


@dataclass
class HostPlan:
    host: Host
    observed: Json
    steps: list[Step] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)
    refusals: list[tuple[str | None, str]] = field(default_factory=list)
    """Each with the service that it is about. Any of them keeps this host as it is."""

    @property
    def needs(self) -> list[Json]:
        """What is built, downloaded or verified before the first step."""
        waiting = [self.host.services[step.name] for step in self.steps if step.awaits_its_needs]
        return unmet_needs(self.host, waiting, self.observed)

    @property
    def fingerprint(self) -> str:
        """Of what an operator agrees to."""
        steps = [(s.kind, s.name, s.manifest["revision"]) for s in self.steps if s.kind not in (INSTALL, UPDATE)]
        return hashlib.sha256(repr((self.observed["generation"], steps)).encode()).hexdigest()[:16]


@dataclass
class FleetPlan:
    hosts: dict[str, HostPlan]
    blockers: list[tuple[str, str | None, str]]
    """Host, service and message. Any of them keeps every host as it is."""
    warnings: list[Finding]
    together: list[str]
    """The hosts that commit only if all of them can."""

    @property
    def changing(self) -> list[HostPlan]:
        return [] if self.blockers else [plan for plan in self.hosts.values() if plan.steps and not plan.refusals]


def plan_fleet(fleet: Fleet, observations: Mapping[str, Json], request: Request) -> FleetPlan:
    observations = _with_latecomers(fleet, observations)
    fleet = with_observed(fleet, observations)
    scope = _labels(fleet, request.services) or {service.label for service in fleet.services()}
    restart = _labels(fleet, request.restart)
    plans = {name: _plan_host(fleet, name, seen, request, scope, restart) for name, seen in observations.items()}
    if ranks := _labels(fleet, _in_pipelines(plans, START, RESTART)):
        restart |= ranks
        plans = {name: _plan_host(fleet, name, seen, request, scope, restart) for name, seen in observations.items()}
    for name, plan in plans.items():
        if plan.steps and (change := plan.observed["under_way"]) and not change["cut_off"]:
            plan.refusals.append((None, f"busy with {describe_change(change)}. Try again when that has ended"))
        elif request.expect.get(name, plan.fingerprint) != plan.fingerprint:
            plan.refusals.append((None, STALE))
    together = _together(fleet, plans, request, ranks)
    findings = [finding for plan in plans.values() for finding in check_host(fleet, plan.host)]
    findings = [finding for finding in findings if not finding.service or f"{finding.host}/{finding.service}" in scope]
    errors = [(f.host, f.service, f"{f.message}; {f.fix} [{f.code}]") for f in findings if f.severity == ERROR]
    starting = {(name, step.name) for name, plan in plans.items() for step in plan.steps if step.kind in STARTING}
    warnings = [f for f in findings if f.severity != ERROR and (f.host, f.service) in starting]
    return FleetPlan(plans, errors + [fault for plan in plans.values() for fault in _missing(plan)], warnings, together)


def _with_latecomers(fleet: Fleet, observations: Mapping[str, Json]) -> dict[str, Json]:
    """A worker that has restarted alone is unhealthy, though its own host cannot tell."""
    marked = {name: {**seen, "services": dict(seen["services"])} for name, seen in observations.items()}
    for head in (service for service in fleet.services() if service.pipeline and service.pipeline.rank == 0):
        members = {member.label: member for member in fleet.members(head)}
        if all(member.host in marked for member in members.values()):
            seen = {label: marked[member.host]["services"][member.name] for label, member in members.items()}
            for label in latecomers(seen):
                verdict = {"actual": "unhealthy", "remarks": ["it has restarted without its head"]}
                marked[members[label].host]["services"][members[label].name] = seen[label] | verdict
    return marked


def _labels(fleet: Fleet, references: tuple[str, ...]) -> set[str]:
    return {member.label for reference in references for member in fleet.members(fleet.service(reference))}


def _plan_host(
    fleet: Fleet, name: str, observed: Json, request: Request, scope: set[str], restart: set[str]
) -> HostPlan:
    plan = HostPlan(fleet.hosts[name], observed)
    services = [service for service in plan.host.services.values() if service.label in scope]
    # The enabled first, since what is built for them lets a disabled service have its unit too.
    for service in sorted(services, key=lambda service: not service.enabled):
        manifest, seen = manifest_of(fleet, service), observed["services"][service.name]
        unmet = unmet_needs(plan.host, [service], observed)
        runtime = next((need["id"] for need in unmet if need["part"] == RUNTIME), None)
        coming = [need["id"] for need in plan.needs] if runtime else []
        wish = Wish(
            restart=service.label in restart,
            overwrite=request.overwrite,
            insists=request.action != DEPLOY,
            has_runtime=runtime in coming if runtime else manifest["program"] not in seen["missing"],
            lacks=tuple(need["label"] for need in unmet),
        )
        match decide(manifest, seen, wish):
            case Step() as step:
                plan.steps.append(step)
            case Refusal() as refusal:
                plan.refusals.append((service.name, refusal))
            case Note() as note:
                plan.notes.append(f"{service.name}: {note}")
    order = [service.name for service in services]
    plan.steps.sort(key=lambda step: order.index(step.name))
    plan.refusals += _boot_races(plan)
    plan.notes += [
        f"{step.name}: its unit has no [Install] section, so hostctl cannot make it start at boot"
        for step in plan.steps
        if step.manifest["state"] == ENABLED and step.seen["file_state"] == "static"
    ]
    if not request.services:
        plan.notes += [
            f"{name}: {seen['remarks'][-1]}" for name, seen in observed["services"].items() if seen["orphan"]
        ]
    return plan


def _boot_races(plan: HostPlan) -> list[tuple[str | None, str]]:
    """With a unit that boots, and that this plan leaves alone: an orphan, or a service that was not named."""
    stepped = {step.name for step in plan.steps}
    starting = {step.name for step in plan.steps if step.kind in (START, RESTART)}
    heeding = {name for name in starting if "boot-conflict" not in plan.host.services[name].ignore}
    starters = [
        starter
        for starter in starters_among(plan.host, plan.observed)
        if starter.service.name in starting or not (starter.is_planned or starter.service.name in stepped)
    ]
    return [
        (race.service, f"{race.message}; {race.fix} [{race.code}]")
        for race in boot_conflicts(plan.host, starters)
        if race.severity == ERROR and race.service in heeding
    ]


def _in_pipelines(plans: Mapping[str, HostPlan], *kinds: str) -> tuple[str, ...]:
    steps = [(name, step) for name, plan in plans.items() for step in plan.steps]
    return tuple(f"{name}/{step.name}" for name, step in steps if step.manifest["pipeline"] and step.kind in kinds)


def _together(fleet: Fleet, plans: Mapping[str, HostPlan], request: Request, ranks: set[str]) -> list[str]:
    """Also drops or refuses the start of a pipeline that cannot be started whole."""
    for service in map(fleet.service, sorted(ranks)):
        for member in fleet.members(service) if service.host in plans else ():
            plan = plans[service.host]
            if member.host not in plans:
                cause = f"its pipeline starts only as a whole, and {member.host} is unreachable or was left out"
                plan.refusals.append((service.name, cause))
            elif member != service and plans[member.host].observed["services"][member.name]["hold"]:
                plan.steps = [step for step in plan.steps if step.name != service.name]
                plan.notes.append(f"{service.name}: left as it is: the GPU of {member.label} is held")
    names = {label.partition("/")[0] for label in _in_pipelines(plans, *STARTING, *STOPPING)}
    names |= {name for name, plan in plans.items() if plan.steps and request.action == "switch"}
    if refusing := sorted(
        name for name in names | {label.partition("/")[0] for label in ranks} if name in plans and plans[name].refusals
    ):
        for name in names.difference(refusing):
            plans[name].refusals.append((None, f"it changes together with {', '.join(refusing)}, which cannot"))
    return sorted(names) if len(names) > 1 else []


def _missing(plan: HostPlan) -> Iterator[tuple[str, str | None, str]]:
    """Programs and models that the inventory says are on the host already."""
    for step in (step for step in plan.steps if step.kind in (START, RESTART) and not plan.observed["unmounted"]):
        service: Service = plan.host.services[step.name]
        for entry in (service.runtime, service.model):
            if entry and entry.path in step.seen["missing"]:
                where = f"{entry.where('path')}: " * bool(entry.where("path"))
                yield (
                    service.host,
                    service.name,
                    f"{where}{entry.path} does not exist on {service.host}. Correct the path",
                )
