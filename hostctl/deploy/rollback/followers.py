"""The other services that a rollback's edits change, since they share a runtime, a model or a parent. Pure."""

from collections.abc import Iterable

from hostctl.agent.frozen import frozen
from hostctl.deploy.plan.entry import resolved_entry
from hostctl.deploy.plan.entry_changes import SERVICE, differing_keys
from hostctl.deploy.rollback.choice import Destination
from hostctl.inventory.model.fleet import DISABLED, RETIRED, Fleet, Service


@frozen
class Follower:
    service: Service
    """As it is before the edits."""
    keys: list[str]
    """Those that they change."""

    def describe(self) -> str:
        return f"{self.service.label} goes back too, since it shares {', '.join(self.keys)}"


def find_followers(before: Fleet, after: Fleet, destination: Destination) -> list[Follower]:
    """Return the services that change with the goals. One that only returns to what its host has is not among them."""
    goals = {goal.service.label: goal for goal in destination.goals}
    followers = []
    for service in before.services():
        goal = goals.get(service.label)
        edited = after.service(service.label)
        if edited.state == RETIRED or (goal and goal.entry):
            continue
        keys = differing_keys(resolved_entry(edited), resolved_entry(service))
        if committed := destination.committed.get(service.label):
            keys = [key for key in keys if key in differing_keys(resolved_entry(edited), committed)]
        if goal is None and edited.state != service.state:
            keys.append("state")
        if keys:
            followers.append(Follower(service, keys))
    return followers


def why_they_cannot_follow(followers: Iterable[Follower], destination: Destination) -> list[str]:
    """Return what speaks against changing these in the same transaction as the goals."""
    hosts = {goal.service.host for goal in destination.goals}
    causes = []
    out_of_reach = []
    for follower in followers:
        service = follower.service
        if service.host not in hosts or service.pipeline or "state" in follower.keys:
            out_of_reach.append(service.label)
        elif keys := _undeployed_keys(service, destination):
            causes.append(f"these lines also set {service.label}, whose {', '.join(keys)} you have not deployed yet")
    if out_of_reach:
        causes.append(f"these lines also set {', '.join(out_of_reach)}")
    return causes


def _undeployed_keys(service: Service, destination: Destination) -> list[str]:
    """Return the owner's edits that following would put into effect. A service that stays off has none."""
    committed = destination.committed.get(service.label)
    if committed is None or any(goal.service.label == service.label for goal in destination.goals):
        return []
    if committed[SERVICE]["state"] != service.state:
        return ["state"]
    if service.state == DISABLED:
        return []
    return differing_keys(resolved_entry(service), committed)
