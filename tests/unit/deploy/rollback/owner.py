"""An inventory in the working directory, read by the real Ansible, and pretend hosts that keep generations."""

from dataclasses import replace
from pathlib import Path

from hostctl.agent.messages.change import StepKind
from hostctl.agent.messages.generations import Generation
from hostctl.agent.messages.going_back import FailedAttempt, HostPast, ServicePast
from hostctl.agent.messages.outcome import Outcome
from hostctl.agent.messages.service import State
from hostctl.deploy.rollback.choice import choose_destination
from hostctl.deploy.rollback.edits import edit_inventory
from tests.unit.deploy.hosts import Pretend
from tests.unit.inventory.folder import UNLOCKED, read, write


def failed(action):
    return FailedAttempt(action=action, by="me", time="now", change="x", outcome=Outcome.ROLLED_BACK, cause="it died")


class Past:
    """Each change takes a day of August, from the 1st."""

    def __init__(self):
        self.hosts = Pretend()
        self.number = 0
        self.generations = {}
        self.failed = {}

    def commit(self, fleet, action="deploy"):
        plans = self.hosts.plan(fleet, action=action)
        assert not plans.failures()
        self.number += 1
        facts = {"number": self.number, "change": f"c{self.number}", "action": action, "by": "me"}
        for plan in plans.changing:
            for step in plan.change.steps:
                generation = Generation(
                    **facts,
                    time=f"2026-08-{self.number:02}T12:00:00Z",
                    record=step.new or replace(step.old, state=State.RETIRED),
                    state_before=step.old_state,
                    entry_before=step.old.entry if step.old else None,
                )
                if step.kind is not StepKind.UPDATE:
                    self.generations.setdefault((plan.host.name, step.name), []).append(generation)
        self.hosts.apply(plans)
        return fleet

    def choose(self, fleet, name, day=None):
        pasts = {}
        for host in fleet.hosts.values():
            observed = self.hosts.observe(host).services
            services = {
                each: ServicePast(
                    generations=tuple(self.generations.get((host.name, each), ())),
                    committed=state.record,
                    failed_attempt=self.failed.get(each),
                )
                for each, state in observed.items()
            }
            pasts[host.name] = HostPast(commit_number=self.number, services=services)
        return choose_destination(fleet, fleet.service(name), pasts, day)


class Owner:
    def __init__(self):
        self.past = Past()
        self.file = Path("inventory/host_vars/a.yml")
        write("hosts.yml", "gpu_hosts: {hosts: {a: }}\n")
        Path("password").write_text("open sesame\n")

    def deploy(self, text):
        write("host_vars/a.yml", text)
        self.fleet = self.past.commit(read())

    def roll_back(self, name="chat"):
        """Return the file's text afterwards."""
        self.edit = edit_inventory(UNLOCKED, self.fleet, self.past.choose(self.fleet, name))
        self.edit.pending.save()
        self.fleet = self.past.commit(self.edit.wanted, "rollback")
        return self.file.read_bytes().decode()
