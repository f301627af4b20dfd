"""The base of the roles' tasks: the fleet and the request from Ansible's variables, and errors as task results."""

import json
from abc import abstractmethod
from collections.abc import Iterable
from typing import Any

from ansible import constants
from ansible.plugins.action import ActionBase
from ansible.utils.display import Display

from hostctl import engines
from hostctl.deploy.plan.request import Request
from hostctl.deploy.play.handover import Handover, take_over
from hostctl.errors import HostctlError, InvalidInput
from hostctl.inventory.model.build import TABLES
from hostctl.inventory.model.fleet import Fleet
from hostctl.inventory.model.host_settings import HostSettings
from hostctl.inventory.model.problems import InvalidInventory
from hostctl.inventory.model.validation import validator
from hostctl.inventory.reading.read import fleet_members, read_fleet
from hostctl.inventory.reading.variables import RUN_VARIABLE
from hostctl.output import plain
from hostctl.transport import bundle
from hostctl.transport.errors import Unreachable

TaskResult = dict[str, Any]

# The variables that the roles register their tasks' results in.
VALIDATED = "plan_validated"
OBSERVED = "plan_observed"
PLANNED = "plan_made"
PREPARED = "prepare_results"
CHANGED = "services_results"

# Ansible forks for each task and host. What is built here, at import, is built once for all of them.
for _kind in (*TABLES.values(), HostSettings):
    validator(_kind)
for _name in engines.NAMES:
    engines.engine_named(_name)
    engines.optional_module(_name, "memory")
bundle.bundle()


class FleetAction(ActionBase):  # type: ignore[misc]
    """A HostctlError fails the task with its message."""

    _supports_check_mode = True
    _requires_connection = False
    variables: Any

    def run(self, tmp: None = None, task_vars: Any = None) -> TaskResult:
        super().run(tmp, task_vars)
        self.variables = task_vars
        try:
            return {"changed": False, **self.act()}
        except InvalidInventory as error:
            # Ansible prints a task's message twice, the second time as JSON.
            Display().display(str(error), color=constants.COLOR_ERROR, stderr=True)
            return {"failed": True, "msg": "the inventory is invalid; correct the errors above"}
        except Unreachable as error:
            return {"unreachable": True, "msg": str(error)}
        except HostctlError as error:
            return {"failed": True, "msg": str(error)}

    @abstractmethod
    def act(self) -> TaskResult: ...

    @property
    def host_name(self) -> str:
        return str(self.variables["inventory_hostname"])

    @property
    def check_mode(self) -> bool:
        return bool(self._task.check_mode)

    def members(self) -> list[str]:
        return fleet_members(self.variables["hostvars"], self.variables["groups"])

    def read_fleet(self, names: Iterable[str] | None = None) -> Fleet:
        """Return these hosts, or else the whole fleet, with the secrets."""
        hostvars = self.variables["hostvars"]
        sources = self.variables["ansible_inventory_sources"]
        return read_fleet(names or self.members(), hostvars, self._loader, sources, with_secrets=True)

    def request(self) -> Request:
        given = self._templar.template(self.variables.get(RUN_VARIABLE) or {})
        if not isinstance(given, dict):
            example = json.dumps({RUN_VARIABLE: {"overwrite": True}})
            raise InvalidInput(f"{RUN_VARIABLE} is a mapping, like -e '{example}'")
        # JSON turns Ansible's own kinds of strings and lists into plain ones.
        return Request.parse(json.loads(json.dumps(given)))

    def earlier_result(self, kind: type[Handover], variable: str) -> Handover:
        """Return what a task that runs once for all hosts has handed over."""
        message = take_over(kind, self.variables.get(variable))
        if message is None:
            raise InvalidInput(
                "one of hostctl's tasks was skipped. Use the role homelab.hostctl.fleet as a whole, "
                "and put a condition that differs between hosts on include_role, not on import_role"
            )
        return message

    def say(self, text: str) -> None:
        """Show a line at once, while the task is still running."""
        Display().display(plain(text))

    def warn(self, text: str) -> None:
        Display().warning(plain(text))
