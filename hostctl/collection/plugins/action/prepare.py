"""Has one host prepare one `part` of what its plan needs: runtime or model."""

import json

from ansible.errors import AnsibleConnectionFailure
from ansible.utils.display import Display

from hostctl.agent.protocol import Json
from hostctl.deploy.ansible_action import FleetAction
from hostctl.deploy.plan.artifacts import action_of, needs_of
from hostctl.deploy.prepare import prepare_for_deploy
from hostctl.transport.command_line import Unreachable


class ActionModule(FleetAction):
    def act(self) -> Json:
        # Made again from the inventory, since a need may hold a URL with a password, and Ansible prints results.
        host = self.own_fleet().hosts[self.host_name]
        planned = json.loads(self.variables["host_review"]["work"][host.name])["needs"]
        services = [service for service in host.services.values() if service.name in planned["services"]]
        part = self._task.args["part"]
        needs = [need for need in needs_of(host, services) if need["id"] in planned["ids"] and need["part"] == part]
        if not self._task.check_mode:
            for warning in prepare_for_deploy(host, needs, self._call, self.request(), self.say):
                Display().warning(f"{host.name}: {warning}")
        return {"changed": True, "steps": [action_of(need) for need in needs]}

    def _call(self, command: str, request: Json) -> Json:
        try:
            return self.call(command, request)
        except AnsibleConnectionFailure as error:
            raise Unreachable(f"unreachable: {error.message.strip().rstrip('.')}.") from None
