"""`deploy --one-at-a-time`: a plan in parts, each of which waits until the one before has gone through."""

from dataclasses import replace

from hostctl.deploy.plan.plans import FleetPlan
from hostctl.inventory.model.fleet import Fleet


def split_into_turns(fleet: Fleet, plan: FleetPlan) -> list[FleetPlan]:
    """Return a plan for each host that changes, in order. Hosts that a changing pipeline joins share one."""
    waiting = [each.host.name for each in plan.changing]
    turns = []
    while waiting:
        joined = _joined_hosts(fleet, plan, waiting[0])
        names = [name for name in waiting if name in joined]
        waiting = [name for name in waiting if name not in joined]
        hosts = {name: plan.hosts[name] for name in names}
        turns.append(replace(plan, hosts=hosts, together=[name for name in plan.together if name in joined]))
    return turns


def describe_turns(turns: list[FleetPlan]) -> str:
    return ", then ".join(" with ".join(turn.hosts) for turn in turns)


def _joined_hosts(fleet: Fleet, plan: FleetPlan, first: str) -> set[str]:
    """Return this host, and every host that it is joined to by pipelines, also by way of others."""
    joined = {first}
    waiting = [first] if first in plan.together else []
    while waiting:
        host_plan = plan.hosts[waiting.pop()]
        ranks = [host_plan.host.services[step.name] for step in host_plan.steps if step.manifest.pipeline]
        partners = {member.host for rank in ranks for member in fleet.members(rank) if member.host in plan.together}
        waiting += partners - joined
        joined |= partners
    return joined
