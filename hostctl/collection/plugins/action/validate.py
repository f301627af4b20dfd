"""Validates the whole inventory before any host is contacted. It runs once, so that no host's task reads every host."""

from hostctl.agent.protocol import Json
from hostctl.deploy.ansible_action import FleetAction


class ActionModule(FleetAction):
    _requires_connection = False

    def act(self) -> Json:
        members = self.members()
        if not self.request().expect:  # The CLI, which expects a plan, has just done so.
            self.fleet(members, with_secrets=True)
        return {"members": members}
