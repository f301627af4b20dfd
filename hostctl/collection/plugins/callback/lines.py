"""What the hostctl command needs to hear from the playbook, as lines of JSON."""

import json
from typing import Any

from ansible.plugins.callback import CallbackBase

from hostctl.deploy.playbook import MARK
from hostctl.errors import Exit

DOCUMENTATION = """
name: lines
type: stdout
short_description: Reports to the hostctl command
description: Used by the hostctl command when it runs the playbook. It is not a public interface.
"""


class CallbackModule(CallbackBase):  # type: ignore[misc]
    CALLBACK_VERSION = 2.0
    CALLBACK_TYPE = "stdout"
    CALLBACK_NAME = "homelab.hostctl.lines"

    def v2_runner_on_start(self, host: Any, task: Any) -> None:
        if task.args.get("stage") in ("rehearse", "begin"):
            self._send(host=host.name, began=True)

    def v2_runner_on_ok(self, result: Any) -> None:
        self._handle_warnings(result.result)
        if "change" in result.result:
            self._send(host=result.host.name, change=result.result["change"])

    def v2_runner_on_failed(self, result: Any, ignore_errors: bool = False) -> None:
        facts = {"failure": result.result.get("msg"), "exit_code": result.result.get("exit_code", Exit.UNKNOWN)}
        facts["refused"] = result.result.get("refused", False)
        self._send(host=result.host.name, for_all=result.task.run_once, change=result.result.get("change"), **facts)

    def v2_runner_on_unreachable(self, result: Any) -> None:
        self.v2_runner_on_failed(result)

    def _send(self, **message: Any) -> None:
        self._display.display(MARK + json.dumps(message))
