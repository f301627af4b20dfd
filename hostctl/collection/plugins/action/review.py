"""Checks the fleet, and plans for every host that was observed. It runs once, and contacts none."""

import json

from ansible.utils.display import Display

from hostctl.agent.protocol import Json
from hostctl.deploy.ansible_action import FleetAction
from hostctl.deploy.playbook_plan import review


class ActionModule(FleetAction):
    _requires_connection = False

    def act(self) -> Json:
        hostvars, request = self.variables["hostvars"], self.request()
        states = {str(name): hostvars.raw_get(name)["host_state"] for name in self.variables["ansible_play_hosts"]}
        observations = {name: json.loads(state["observed"]) for name, state in states.items() if "observed" in state}
        result = review(self.fleet(with_secrets=True), observations, request, check_mode=self._task.check_mode)
        # The CLI has shown these with the plan that it expects.
        for note in () if request.expect else result["notes"]:
            Display().warning(note)
        # A play that is ended early forgets that a host has failed.
        all_answered = observations.keys() == set(self.variables["ansible_play_hosts_all"])
        return result | {"settled": all_answered and not (result["changing"] or result["wiki_behind"])}
