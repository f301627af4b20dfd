"""Reads one host, in one call."""

import json

from ansible.errors import AnsibleConnectionFailure
from ansible.utils.display import Display

from hostctl.agent.protocol import Json
from hostctl.deploy.ansible_action import FleetAction
from hostctl.deploy.planning import observe_request, unread_events
from hostctl.errors import HostctlError
from hostctl.history.collect import keep_wiki


class ActionModule(FleetAction):
    def act(self) -> Json:
        if self.host_name not in self.variables["host_fleet"]["members"]:
            return {"skipped": True, "msg": "not a host of the fleet"}
        fleet = self.own_fleet()
        try:
            observed = self.call("observe", observe_request(fleet, fleet.hosts[self.host_name]))
        except (AnsibleConnectionFailure, HostctlError) as error:
            self._record(str(error).strip())
            raise
        # As text, which Ansible passes on without walking it.
        return {"observed": json.dumps(observed)}

    def _record(self, cause: str) -> None:
        """Here, since no later task runs if no host answers. The CLI, which expects a plan, records it itself."""
        if self._task.check_mode or (request := self.request()).expect:
            return
        fleet = self.fleet(with_secrets=True)
        for warning in keep_wiki(fleet, [], unread_events(fleet, request, self.host_name, cause)):
            Display().warning(warning)
