"""Fleets, and a pretend host that takes a change at its word."""

import json

from hostctl import engines
from hostctl.deploy.plan.change import change_for
from hostctl.deploy.plan.fleet_plan import plan_fleet
from hostctl.deploy.plan.request import Request
from hostctl.inventory.model.build import HostBuilder
from hostctl.inventory.model.fleet import Connection, Fleet

CATALOGUE = {
    "hostctl_gpus": {"rtx": {"vendor": "nvidia", "memory": "24 GiB"}},
    "hostctl_runtimes": {
        "llama": {"engine": "llamacpp", "path": "/opt/llama-server"},
        "vllm": {"engine": "vllm", "path": "/opt/vllm"},
        "sh": {"engine": "command", "path": "/bin/sh"},
    },
    "hostctl_models": {"small": {"path": "/srv/small.gguf"}},
}
ABSENT = {
    **dict.fromkeys(("drift", "orphan", "running", "exists", "installed", "guard_missing", "was_retired"), False),
    **dict.fromkeys(("boots", "record", "hold"), None),
    "actual": "absent",
    "file_state": "",
    "remarks": [],
    "hand_written": [],
    "missing": [],
    "secrets_match": True,
}


def llama(state="enabled", **keys):
    return {"state": state, "runtime": "llama", "model": "small", "port": 8000} | keys


def fleet_of(**hosts):
    built = {}
    for name, services in hosts.items():
        builder = HostBuilder(name, CATALOGUE | {"hostctl_services": services}, {}, engines.NAMES)
        built[name] = builder.build(Connection(address=f"{name}.example"))
        assert not builder.problems
    return Fleet(hosts=built)


class Pretend:
    """What `observe` would say of each host, after the changes that were applied to it."""

    def __init__(self, helper="/helper"):
        self.helper, self.services, self.facts = helper, {}, {}

    def plan(self, fleet, hosts=None, **request):
        observations = {name: self._observed(fleet.hosts[name]) for name in hosts or fleet.hosts}
        return plan_fleet(fleet, json.loads(json.dumps(observations)), Request(**request))

    def steps(self, fleet, **request):
        plans = self.plan(fleet, **request)
        return {f"{plan.host.name}/{step.name}": step.kind for plan in plans.changing for step in plan.steps}

    def deploy(self, fleet, **request):
        plans = self.plan(fleet, **request)
        for plan in plans.changing:
            for step in change_for(fleet, plans, plan, Request(), self.helper)["steps"]:
                self.services[plan.host.name, step["name"]] = self._after(step["record"])
        return self

    def set(self, host, name, **seen):
        self.services[host, name] = self.services.get((host, name), ABSENT) | seen

    def _after(self, record):
        if record is None:
            return ABSENT
        on = record["state"] == "enabled"
        seen = {"running": on, "boots": on, "actual": "ready" if on else "stopped", "installed": record["managed"]}
        return ABSENT | seen | {"exists": True, "record": record}

    def _observed(self, host):
        services = {name: self.services.get((host.name, name), ABSENT) for name in host.services}
        for (owner, name), seen in self.services.items():
            if owner == host.name and name not in services and seen["record"]:
                gpus = [gpu["name"] for gpu in seen["record"]["gpus"]]
                services[name] = seen | {"orphan": True, "remarks": ["orphan"], "gpus": gpus}
        site = {"python": "/usr/bin/python3", "groups": ["video"], "unmounted": [], "unmet": []}
        return {"generation": 0, "under_way": None, "last_change": None, "services": services} | site | self.facts
