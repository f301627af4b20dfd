"""Fleets, and pretend hosts that take a change at its word.

What they report is made of the observer's own message types, and crosses the real codec.
"""

import json
from dataclasses import replace

from hostctl import engines
from hostctl.agent.messages.codec import decode, encode
from hostctl.agent.messages.host_state import HostState, ObservedService
from hostctl.agent.messages.observation import Actual
from hostctl.deploy.plan.fleet_plan import plan_fleet
from hostctl.deploy.plan.request import Request
from hostctl.inventory.model.build import HostBuilder
from hostctl.inventory.model.fleet import Fleet
from hostctl.inventory.model.host_settings import Connection

CATALOGUE = {
    "hostctl_gpus": {"rtx": {"vendor": "nvidia", "memory": "24 GiB"}},
    "hostctl_runtimes": {
        "llama": {"engine": "llamacpp", "path": "/opt/llama-server"},
        "vllm": {"engine": "vllm", "path": "/opt/vllm"},
        "sglang": {"engine": "sglang", "path": "/opt/sglang"},
        "sh": {"engine": "command", "path": "/bin/sh"},
    },
    "hostctl_models": {"small": {"path": "/srv/small.gguf"}},
}
ABSENT = ObservedService(actual=Actual.ABSENT, running=False, exists=False, installed=False, boots=None, file_state="")


def llama(state="enabled", **keys):
    return {"state": state, "runtime": "llama", "model": "small", "port": 8000} | keys


def fleet_of(templates=None, **hosts):
    built = {}
    for name, services in hosts.items():
        builder = HostBuilder(name, CATALOGUE | {"hostctl_services": services}, {}, engines.NAMES)
        built[name] = replace(builder.build(Connection(address=f"{name}.example")), templates=templates)
        assert not builder.problems
    return Fleet(hosts=built)


def box(**services):
    return fleet_of(box=services)


def pipeline(**keys):
    ranks = [llama(runtime="vllm", pipeline={"name": "p", "rank": rank}) for rank in (0, 1)]
    return fleet_of(head={"p": ranks[0] | keys}, worker={"p": ranks[1] | {"port": None}})


def refusals(plans):
    return "\n".join(failure.message for plan in plans.hosts.values() for failure in plan.refusals)


class Pretend:
    """What `observe` would say of each host, after the changes that were applied to it."""

    def __init__(self):
        self.services = {}
        self.facts = {"commit_number": 0, "python": "/usr/bin/python3", "groups": ("video",)}

    def observe(self, host):
        services = {name: self.services.get((host.name, name), ABSENT) for name in host.services}
        for (owner, name), state in self.services.items():
            if owner == host.name and name not in services and state.record:
                gpus = tuple(gpu.name for gpu in state.record.gpus)
                services[name] = replace(state, orphan=True, remarks=("orphan",), gpus=gpus)
        return decode(HostState, json.loads(json.dumps(encode(HostState(services=services, **self.facts)))))

    def plan(self, fleet, hosts=None, **request):
        observations = {name: self.observe(fleet.hosts[name]) for name in hosts or fleet.hosts}
        return plan_fleet(fleet, observations, Request(**request))

    def steps(self, fleet, **request):
        plans = self.plan(fleet, **request)
        return {f"{plan.host.name}/{step.name}": step.kind for plan in plans.changing for step in plan.change.steps}

    def deploy(self, fleet, **request):
        return self.apply(self.plan(fleet, **request))

    def apply(self, plans):
        for plan in plans.changing:
            for step in plan.change.steps:
                self.services[plan.host.name, step.name] = _after(step.new)
        return self

    def record(self, host, name):
        return self.services[host, name].record

    def set(self, host, name, **observed):
        self.services[host, name] = replace(self.services.get((host, name), ABSENT), **observed)

    def set_record(self, host, name, **fields):
        self.set(host, name, record=replace(self.record(host, name), **fields))


def _after(record):
    if record is None:
        return ABSENT
    return replace(
        ABSENT,
        actual=Actual.READY if record.enabled else Actual.STOPPED,
        running=record.enabled,
        boots=record.enabled,
        exists=True,
        installed=record.is_own,
        record=record,
    )
