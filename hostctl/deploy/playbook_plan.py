"""The playbook's one look at the whole fleet, between observing the hosts and changing any."""

import json
from collections.abc import Mapping

from hostctl.agent.protocol import Json
from hostctl.agent.state.install import helper_path
from hostctl.deploy.plan.artifacts import MODEL, RUNTIME
from hostctl.deploy.plan.change import change_for, diffs_of
from hostctl.deploy.plan.fleet_plan import FleetPlan, HostPlan, plan_fleet
from hostctl.deploy.plan.request import Request
from hostctl.deploy.planning import refusal_events, refusal_texts
from hostctl.history.collect import keep_wiki, pages_are_behind
from hostctl.history.last_change import is_collected, news_of
from hostctl.history.measurements import informed
from hostctl.inventory.model.fleet import Fleet
from hostctl.transport.bundle import AgentRefused, digest


def review(fleet: Fleet, observations: Mapping[str, Json], request: Request, *, check_mode: bool) -> Json:
    """What the roles that follow go by. Raises AgentRefused if no host may be changed."""
    plans = plan_fleet(informed(fleet), observations, request)
    warnings = [str(finding) for finding in plans.warnings]
    for name, plan in plans.hosts.items():
        warnings += [f"{name}: {note}" for note in (*news_of(fleet, plan.host, plan.observed), *plan.notes)]
    # A run that expects a plan is the CLI's, which records a refusal itself.
    if not check_mode and not request.expect and (events := refusal_events(plans, request)):
        warnings += keep_wiki(fleet, [], events)
    if plans.blockers:
        raise AgentRefused("\n  ".join(["no host was changed:", *refusal_texts(plans)]))
    work = {
        name: _work(fleet, plans, plan, request) for name, plan in plans.hosts.items() if plan.steps or plan.refusals
    }
    uncollected = [name for name, seen in observations.items() if not is_collected(fleet, name, seen)]
    return {
        "changing": list(work),
        "lacking": {
            part: [plan.host.name for plan in plans.changing if any(need["part"] == part for need in plan.needs)]
            for part in (RUNTIME, MODEL)
        },
        "together": plans.together,
        "uncollected": uncollected,
        "wiki_behind": bool(fleet.wiki and not check_mode and (work or uncollected or pages_are_behind(fleet))),
        # As text, which Ansible passes on without walking it.
        "work": {name: json.dumps(each) for name, each in work.items()},
        "notes": warnings,
    }


def _work(fleet: Fleet, plans: FleetPlan, plan: HostPlan, request: Request) -> Json:
    if plan.refusals:
        return {"refusal": "\n".join(f"{service}: {text}" if service else text for service, text in plan.refusals)}
    change = change_for(fleet, plans, plan, request, str(helper_path(digest())))
    needs = {"ids": [need["id"] for need in plan.needs], "services": [s for n in plan.needs for s in n["services"]]}
    return {"change": change, "diff": diffs_of(change, plan), "needs": needs}
