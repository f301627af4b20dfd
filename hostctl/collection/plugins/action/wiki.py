"""Rewrites the wiki's pages. It runs once, and contacts no host."""

from hostctl.agent.protocol import Json
from hostctl.deploy.ansible_action import FleetAction
from hostctl.history.collect import keep_wiki


class ActionModule(FleetAction):
    _requires_connection = False

    def act(self) -> Json:
        return {"warnings": keep_wiki(self.fleet(), [])}
