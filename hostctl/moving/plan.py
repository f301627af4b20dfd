"""Planning a rename or a move: the service starts in its new place, and its unit is removed from the old."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

from hostctl.agent.frozen import frozen
from hostctl.agent.messages.change import STARTING, ChangeStep
from hostctl.agent.messages.generations import Generation
from hostctl.agent.messages.host_state import HostState
from hostctl.agent.messages.relocation import Relocation, ServicePlace
from hostctl.agent.messages.service import SERVICE_USER, service_home
from hostctl.deploy.plan.adoption import only_reorders
from hostctl.deploy.plan.entry import resolved_entry
from hostctl.deploy.plan.entry_changes import REFERENCES, SERVICE, compare_settings
from hostctl.deploy.plan.fleet_plan import plan_fleet
from hostctl.deploy.plan.plans import FleetPlan, HostPlan
from hostctl.deploy.plan.request import Request
from hostctl.engines import engine_of
from hostctl.inventory.model.fleet import RETIRED, Fleet, Service


@frozen(kw_only=True)
class ServiceMove:
    """One service, before and after a rename or a move."""

    old: Service
    new: Service
    fleet: Fleet
    """As the edited inventory gives it."""
    command: str

    @property
    def relocation(self) -> Relocation:
        return Relocation(_place(self.old), _place(self.new), self.command)

    @property
    def changes_host(self) -> bool:
        return self.old.host != self.new.host

    @property
    def hosts(self) -> list[str]:
        """Those that it concerns, the new one first. Renaming a rank restarts the other ranks too."""
        names = [self.new.host, *(member.host for member in self.fleet.members(self.new)), self.old.host]
        return list(dict.fromkeys(names))

    @property
    def wanted(self) -> Fleet:
        """The fleet to plan by. It has the old place as retired, since that is how a unit is removed."""
        fleet = self.fleet.with_service(self.new)
        if self.relocation.keeps_unit:
            return fleet
        return fleet.with_service(replace(self.old, state=RETIRED, pipeline=None, reason=None, successor=None))

    @property
    def reader(self) -> str:
        """The user that reads its model in the new place."""
        if self.new.user:
            return self.new.user
        return "root" if self.new.runtime and self.new.runtime.image else SERVICE_USER

    @property
    def other_differences(self) -> list[str]:
        """The settings that the new host's defaults or variables give another value."""
        changes = compare_settings(resolved_entry(self.old)[SERVICE], resolved_entry(self.new)[SERVICE])
        names = [".".join(change.keys) for change in changes if change.keys[0] not in (*REFERENCES, "gpus", "port")]
        if self.old.api_keys != self.new.api_keys:
            names.append("api_key")
        if self.old.secret_env != self.new.secret_env:
            names.append("secret_env")
        return names

    @property
    def summary(self) -> str:
        if self.old.name != self.new.name:
            return f"renamed from {self.old.name} to {self.new.name}"
        return f"moved from {describe_place(self.old)} to {describe_place(self.new)}"


def describe_place(service: Service) -> str:
    if not service.gpus:
        return service.host
    return f"{service.host}:{','.join(gpu.name for gpu in service.gpus)}"


def plan_move(
    move: ServiceMove, observations: Mapping[str, HostState], inherited: tuple[Generation, ...], request: Request
) -> FleetPlan:
    """Return the plan for all the hosts. It has only the steps that are left, if an earlier run was cut off."""
    wanted = move.wanted
    # Services that share a card load in the order of their names, so the records of its neighbours change too.
    whole = plan_fleet(wanted, observations, Request())
    neighbours = [
        f"{name}/{step.name}" for name, each in whole.hosts.items() for step in each.steps if only_reorders(step)
    ]
    labels = dict.fromkeys([move.new.label, move.old.label, *neighbours])
    plan = plan_fleet(wanted, observations, replace(request, services=tuple(labels)))
    for host_plan in plan.hosts.values():
        _mark_steps(host_plan, move, inherited)
    return plan


def split_into_stages(plan: FleetPlan, move: ServiceMove) -> list[FleetPlan]:
    """Return the parts of the plan to carry out in turn. The old host changes only once the new one has committed."""
    if not move.changes_host:
        return [plan]
    return [replace(plan, hosts={name: plan.hosts[name]}) for name in (move.new.host, move.old.host)]


def _mark_steps(plan: HostPlan, move: ServiceMove, inherited: tuple[Generation, ...]) -> None:
    """Say in the plan, and in the change that the host gets, which steps are the two ends of the move."""
    if plan.change is None:
        return
    steps = tuple(_marked(step, f"{plan.host.name}/{step.name}", move, inherited) for step in plan.change.steps)
    plan.change = replace(plan.change, steps=steps, relocation=move.relocation)
    plan.notes += _notes(plan, move) + _home_notes(plan, move)


def _marked(step: ChangeStep, label: str, move: ServiceMove, inherited: tuple[Generation, ...]) -> ChangeStep:
    if label == move.new.label:
        formerly = None if move.relocation.keeps_unit else move.old.label
        return replace(step, changes=(move.summary, *step.changes), formerly=formerly, inherited=inherited)
    if label == move.old.label:
        return replace(step, changes=(f"goes on as {move.new.label}",), becomes=move.new.label, retirement=None)
    return step


def _notes(plan: HostPlan, move: ServiceMove) -> list[str]:
    starts = any(step.kind in STARTING for step in plan.steps)
    if move.changes_host and plan.stops_something and move.new.enabled:
        return [f"{move.old.name} answers here until it is proved on {move.new.host}"]
    if plan.host.name != move.new.host or not (plan.stops_something and starts):
        return []
    if move.relocation.keeps_unit:
        return ["it has one unit and one port, so it is down while it loads again"]
    return ["a unit cannot change its name while it runs, so this restarts it"]


def _home_notes(plan: HostPlan, move: ServiceMove) -> list[str]:
    """A model server keeps only caches in its home, but any other program may keep its data there."""
    old = move.old
    if plan.host.name != old.host or not move.changes_host or engine_of(old).serves_a_model:
        return []
    if old.user not in (None, SERVICE_USER) or (old.runtime and old.runtime.image):
        return []
    return [
        f"what {old.name} keeps in /var/lib/{service_home(old.name)} stays there. If it needs that, first copy it to "
        f"/var/lib/{service_home(move.new.name)} on {move.new.host}"
    ]


def inherit_generations(generations: Sequence[Generation], move: ServiceMove) -> tuple[Generation, ...]:
    """Return the generations as if they had been made in the new place, so that a rollback does not move it back."""
    inherited = []
    for index, generation in enumerate(generations):
        renamed = replace(generation, record=replace(generation.record, name=move.new.name))
        if move.changes_host:
            entry = _entry_on_new_host(generation.record.entry, move)
            entry_before = _entry_on_new_host(generation.entry_before, move)
            record = replace(renamed.record, gpus=tuple(gpu.spec() for gpu in move.new.gpus), entry=entry)
            renamed = replace(
                renamed, number=index - len(generations), change=None, record=record, entry_before=entry_before
            )
        inherited.append(renamed)
    return tuple(inherited)


def _entry_on_new_host(old: dict[str, Any] | None, move: ServiceMove) -> dict[str, Any] | None:
    """Each setting that it had until the move, and that the move changed, gets its new value. So do its cards."""
    if old is None:
        return None
    before = resolved_entry(move.old)
    after = resolved_entry(move.new)
    entry = {part: after[part] if before.get(part) == value else value for part, value in old.items()}
    service = dict(entry["service"])
    for key in {**before["service"], **after["service"]}:
        if key == "gpus" or service.get(key) == before["service"].get(key):
            service[key] = after["service"].get(key)
    return entry | {"service": {key: value for key, value in service.items() if value is not None}}


def _place(service: Service) -> ServicePlace:
    return ServicePlace(service.host, service.name, tuple(gpu.name for gpu in service.gpus))
