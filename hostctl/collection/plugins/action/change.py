"""Takes one host's change through one `stage`: rehearse, begin, trial, decide or finish."""

import json
from pathlib import Path

from ansible import constants
from ansible.utils.display import Display

from hostctl.agent.protocol import Json
from hostctl.deploy.ansible_action import FleetAction
from hostctl.deploy.plan.manifest import secrets_for
from hostctl.deploy.stages import Ballots, Stages
from hostctl.history.collect import add_events
from hostctl.transport.bundle import AgentRefused


class ActionModule(FleetAction):
    def act(self) -> Json:
        plans, stage = self.variables["host_review"], str(self._task.args["stage"])
        work = json.loads(plans["work"][self.host_name])
        if "refusal" in work:
            raise AgentRefused(f"refused: {work['refusal']}")
        steps = [f"{step['kind']} {step['name']}" for step in work["change"]["steps"]]
        shown = {"steps": steps, "diff": work["diff"] if self._task.diff else []} if stage == "finish" else {}
        if self._task.check_mode:
            return {"changed": stage == "finish", **shown}
        together = list(plans["together"]) if self.host_name in plans["together"] else []
        ballots = Ballots(Path(constants.DEFAULT_LOCAL_TMP, work["change"]["id"]), together)
        in_step = 0 < len(together) <= self.variables["ansible_forks"]
        stages = Stages(self.host_name, work["change"], self.call, self._secrets, ballots, in_step)
        result: Json = getattr(stages, stage)()
        for warning in () if self.request().expect else result.get("change", {}).get("warnings", ()):
            Display().warning(f"{self.host_name}: {warning}")
        if unrecorded := result.get("change", {}).get("unrecorded"):
            add_events(self.own_fleet(), [event | {"host": self.host_name} for event in unrecorded])
        return shown | result

    def _secrets(self) -> dict[str, Json]:
        fleet = self.own_fleet()
        return secrets_for(fleet, fleet.hosts[self.host_name])
