"""Reaching hosts through Ansible's own connection and become plugins, from inside a task.

Ansible gives a task a connection to one host, and has no public way to open others. So this module does for any host
what its TaskExecutor does for that one. It is the reason why pyproject.toml caps ansible-core.
"""

import contextvars
import copy
import os
import threading
from collections.abc import Mapping
from contextlib import suppress
from typing import Any

from ansible import constants
from ansible.errors import AnsibleConnectionFailure, AnsibleError, AnsibleValueOmittedError
from ansible.executor.process import worker
from ansible.module_utils.parsing.convert_bool import boolean
from ansible.plugins.action import ActionBase
from ansible.plugins.loader import become_loader, connection_loader
from ansible.template import Templar

from hostctl.agent.messages.call import Call, ReplyType, RequestType
from hostctl.errors import Unreadable
from hostctl.inventory.model.fleet import Host
from hostctl.transport import bundle, wire
from hostctl.transport.base import TIMEOUT_S, Transport
from hostctl.transport.errors import AgentNotRun, Unreachable

Keywords = dict[str, str | int | bool | None]
_KEYWORDS = (
    "connection",
    "port",
    "remote_user",
    "become",
    "become_user",
    "become_method",
    "become_exe",
    "become_flags",
)


def connection_keywords(action: ActionBase) -> Keywords:
    """Return the keywords of a task that say how to connect, as they came out for the task's own host."""
    return {name: getattr(action._task, name) for name in _KEYWORDS}


def ask_through(
    action: ActionBase,
    call: Call[RequestType, ReplyType],
    request: RequestType,
    on_progress: wire.OnProgress = wire.ignore_progress,
) -> ReplyType:
    """Make a call over an action's own connection. The progress arrives only when the call has ended."""
    templar = action._templar
    python = str(
        templar.template(templar.available_variables.get("ansible_python_interpreter", constants.INTERPRETER_PYTHON))
    )
    command = bundle.bootstrap_command("python3" if python.startswith("auto") else python)
    try:
        done = action._low_level_execute_command(command, in_data=bundle.preamble() + wire.request_line(call, request))
    except AnsibleConnectionFailure as error:
        raise Unreachable(f"unreachable: {error.message.strip().rstrip('.')}.") from None
    except AnsibleError as error:
        raise AgentNotRun(error.message.strip()) from None
    response = wire.final_response(done["stdout"].split("\n"), on_progress)
    if response is None:
        said = wire.last_line(done["stderr"]) or wire.last_line(done["stdout"]) or "it printed nothing"
        raise Unreadable(f"the host sent no reply: {said}")
    return wire.unpack_reply(call, response)


class AnsibleTransport(Transport):
    """Opens a connection for each call, as Ansible does for each task. The play says who is root, and the time-outs."""

    def __init__(self, action: ActionBase, keywords: Mapping[str, Keywords]) -> None:
        """`keywords` has each host's `connection_keywords`."""
        self._action = action
        self._keywords = keywords
        # Ansible keeps the running task in context variables, which a new thread does not inherit.
        self._task_context = contextvars.copy_context()
        # Its variables, templates and plugin loaders are not made for threads.
        self._setting_up = threading.Lock()

    def ask(
        self,
        host: Host,
        call: Call[RequestType, ReplyType],
        request: RequestType,
        *,
        root: bool = False,
        timeout: float | None = TIMEOUT_S,
        on_progress: wire.OnProgress = wire.ignore_progress,
    ) -> ReplyType:
        context = self._task_context.copy()
        try:
            with self._setting_up:
                action = context.run(self._action_for, host.name)
        except AnsibleError as error:
            raise AgentNotRun(error.message.strip()) from None
        try:
            return context.run(ask_through, action, call, request, on_progress)
        finally:
            action._connection.close()

    def _action_for(self, name: str) -> ActionBase:
        """Return the running action as it would be if its task ran on this host."""
        task = copy.copy(self._action._task)
        for keyword, value in self._keywords[name].items():
            setattr(task, keyword, value)
        manager = worker.current_worker._variable_manager
        host = manager._inventory.get_host(name)
        variables = manager.get_vars(play=task.get_play(), host=host, task=task)
        templar = Templar(self._action._loader, variables)
        # The worker's copy has the command line's settings, and nothing of the host that the task runs on.
        settings = worker.current_worker._play_context.set_task_and_variable_override(task, variables, templar._engine)
        settings.post_validate(templar._engine)
        settings.remote_addr = settings.remote_addr or host.address
        connection = _open_connection(task, settings, templar)
        return type(self._action)(task, connection, settings, self._action._loader, templar)


def _open_connection(task: Any, settings: Any, templar: Templar) -> Any:
    variables = templar.available_variables

    def variable(name: str, default: Any) -> Any:
        if variables.get(name) is None:
            return default
        return templar.template(variables[name])

    settings.connection = variable("ansible_connection", task.connection)
    connection = connection_loader.get(
        settings.connection, settings, new_stdin=None, task_uuid=task._uuid, ansible_playbook_pid=str(os.getppid())
    )
    if connection is None:
        raise AnsibleError(f"the connection plugin {settings.connection} was not found")
    settings.set_attributes_from_plugin(connection)
    task_keys = task.dump_attrs()
    # A task's own `timeout` and `retries` are not those of its connection.
    task_keys["timeout"] = settings.timeout
    del task_keys["retries"]
    if settings.password:
        task_keys["password"] = settings.password
    if settings.become_pass:
        task_keys["become_pass"] = settings.become_pass
    options = connection._resolve_option_variables(variables, templar._engine)
    connection.set_options(task_keys=task_keys, var_options=options)
    _set_options(connection._shell, "shell", task_keys, templar)
    if boolean(variable("ansible_become", task.become)):
        method = variable("ansible_become_method", task.become_method)
        become = become_loader.get(method)
        if become is None:
            raise AnsibleError(f"the become plugin {method} was not found")
        _set_options(become, "become", task_keys, templar)
        connection.set_become_plugin(become)
        settings.set_become_plugin(become.name)
    return connection


def _set_options(plugin: Any, plugin_type: str, task_keys: dict[str, Any], templar: Templar) -> None:
    options = {}
    for name in constants.config.get_plugin_vars(plugin_type, plugin._load_name):
        if name in templar.available_variables:
            with suppress(AnsibleValueOmittedError):
                options[name] = templar.template(templar.available_variables[name])
    plugin.set_options(task_keys=task_keys, var_options=options)
