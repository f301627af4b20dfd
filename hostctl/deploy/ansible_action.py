"""The base of the collection's action plugins: the fleet from Ansible's variables, and `node` over its connection."""

import gc
import json
import os
from abc import abstractmethod
from collections.abc import Iterable
from typing import Any

from ansible import constants
from ansible.plugins.action import ActionBase
from ansible.utils.display import Display

from hostctl import engines
from hostctl.agent.protocol import Json
from hostctl.deploy.plan.request import Request
from hostctl.deploy.playbook import RUN_ENVIRONMENT
from hostctl.errors import HostctlError, InvalidInput
from hostctl.inventory.model.build import TABLES, validator
from hostctl.inventory.model.fleet import Fleet, Settings
from hostctl.inventory.model.problems import InvalidInventory
from hostctl.inventory.reading.read import fleet_members, read_fleet
from hostctl.inventory.reading.variables import RUN_VARIABLE
from hostctl.transport import bundle

# Ansible forks for each task and host. What is built here, at import, is built once for all of them.
for _kind in (*TABLES.values(), Settings):
    validator(_kind)
for _name in engines.NAMES:
    engines.engine_named(_name)
bundle.bundle()
gc.freeze()  # Or the collector walks all of it again, in each fork and at the exit.


class FleetAction(ActionBase):  # type: ignore[misc]
    """A HostctlError fails the task with its message and its exit code."""

    _supports_check_mode = True
    variables: Any

    def run(self, tmp: None = None, task_vars: Any = None) -> Json:
        super().run(tmp, task_vars)
        self.variables = task_vars
        try:
            return {"changed": False, **self.act()}
        except HostctlError as error:
            message = str(error)
            if isinstance(error, InvalidInventory) and RUN_ENVIRONMENT not in os.environ:
                # Ansible prints a task's message twice, the second time as JSON.
                Display().display(message, color=constants.COLOR_ERROR, stderr=True)
                message = "the inventory is invalid; correct the errors above"
            refused = isinstance(error, bundle.AgentRefused)
            return {"failed": True, "msg": message, "exit_code": int(error.exit_code), "refused": refused}

    @abstractmethod
    def act(self) -> Json:
        """The task's result."""

    @property
    def host_name(self) -> str:
        return str(self.variables["inventory_hostname"])

    def members(self) -> list[str]:
        return fleet_members(self.variables["hostvars"], self.variables["groups"])

    def fleet(self, names: Iterable[str] | None = None, *, with_secrets: bool = False) -> Fleet:
        hostvars, sources = self.variables["hostvars"], self.variables["ansible_inventory_sources"]
        return read_fleet(names or self.members(), hostvars, self._loader, sources, with_secrets=with_secrets)

    def own_fleet(self) -> Fleet:
        """This host with its secrets: alone if it can be read so, which a member of a pipeline cannot."""
        try:
            return self.fleet([self.host_name], with_secrets=True)
        except InvalidInventory:
            return self.fleet(with_secrets=True)

    def request(self) -> Request:
        given = self._templar.template(self.variables.get(RUN_VARIABLE) or {})
        if not isinstance(given, dict):
            raise InvalidInput(
                f"""{RUN_VARIABLE} is a mapping, like -e '{{"{RUN_VARIABLE}": {{"overwrite": true}}}}'"""
            )
        return Request.parse(json.loads(json.dumps(given)) | json.loads(os.environ.get(RUN_ENVIRONMENT, "{}")))

    def call(self, command: str, request: Json) -> Json:
        """One round trip. Nothing is written to the host's disk, and the request is in no argument list."""
        python = str(
            self._templar.template(self.variables.get("ansible_python_interpreter", constants.INTERPRETER_PYTHON))
        )
        words = bundle.bootstrap_command("python3" if python.startswith("auto") else python)
        done = self._low_level_execute_command(words, in_data=bundle.payload(command, request))
        return bundle.parse_reply(done["stdout"], done["stderr"])

    def say(self, text: str) -> None:
        """Shown at once, while the task is still running."""
        Display().display(f"{self.host_name}: {text}")
