"""Adds one host's events to the wiki's record."""

from hostctl.agent.protocol import Json
from hostctl.deploy.ansible_action import FleetAction
from hostctl.history import collect


class ActionModule(FleetAction):
    def act(self) -> Json:
        try:
            fleet = self.own_fleet()
            reply = self.call("chronicle", collect.request_for(fleet.hosts[self.host_name]))
            return {"warnings": collect.warnings(collect.store(fleet, {self.host_name: reply}), [])}
        except Exception as error:  # Not even a lost connection may fail a play whose change went through.
            return {"warnings": [collect.not_collected(self.host_name, str(error))]}
