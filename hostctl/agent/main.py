"""The ways in: a request on stdin from the controller, or an argument list from a unit."""

import importlib
import json
import os
import sys
from contextlib import suppress
from typing import Any, NoReturn

from hostctl.agent.context import Context
from hostctl.agent.errors import AgentError
from hostctl.agent.handlers import dispatch
from hostctl.agent.messages.codec import encode
from hostctl.agent.protocol import Json, report_progress, send

# Each takes a JSON-like dict and returns one.
COMMANDS = {
    "discover": "reports.discover_units:discover",
    "read-files": "reports.discover_units:read_files",
    "observe": "reports.host_state:observe_command",
    "headers": "headers.reports:headers_command",
    "inspect": "reports.live_checks:inspect_command",
    "logs": "services.logs:logs_command",
    "change-begin": "transaction.begin:begin_command",
    "change-await": "transaction.begin:await_command",
    "change-decide": "transaction.begin:decide_command",
    "status": "reports.status:status_command",
    "free-plan": "holding.free:plan_command",
    "free": "holding.free:free_command",
    "restore-plan": "holding.restore:plan_command",
    "restore": "holding.restore:restore_command",
    "chronicle": "reports.host_facts:collect",
    "subject": "bench.target:describe",
    "stopwatch": "bench.client:time_batches",
    "missing": "prepare.scheduler:missing_command",
    "prepare": "prepare.scheduler:prepare_command",
}

# Each takes the remaining arguments and returns an exit code.
UNIT_COMMANDS = {
    "guard": "services.guard:guard_command",
    "prove": "services.readiness:prove_command",
    "change": "transaction.run:change_command",
    "recover": "transaction.recover:recover_command",
    "prepare": "prepare.worker:run",
}


def serve() -> NoReturn:
    """Answer the one request that follows the bundle on stdin."""
    envelope = json.loads(sys.stdin.buffer.readline())
    send(answer(envelope["command"], envelope["request"], envelope["module"]))
    _exit(0)


def answer(command: str, request: Json, module: str | None = None) -> Json:
    try:
        if module:
            context = Context(report=lambda progress: report_progress(encode(progress)))
            return {"result": dispatch(context, command, module, request)}
        return {"result": _load(COMMANDS[command])(request)}
    except AgentError as error:
        return {"error": {"kind": error.kind, "failures": encode(error.failures)}}
    except OSError as error:
        return {"error": {"kind": "unknown", "failures": [{"summary": f"{command} failed: {error}"}]}}
    except Exception as error:
        import traceback

        frame = traceback.extract_tb(error.__traceback__)[-1]
        cause = f"{type(error).__name__}: {error} ({frame.filename.rpartition('/')[2]}:{frame.lineno})"
        summary = f"{command} met a bug in hostctl, please report it: {cause}"
        return {"error": {"kind": "unknown", "failures": [{"summary": summary}]}}


def run(arguments: list[str]) -> NoReturn:
    """Run a command of the unpacked copy, as units do."""
    if not arguments or arguments[0] not in UNIT_COMMANDS:
        print(f"hostctl's units call this program with one of: {', '.join(UNIT_COMMANDS)}", file=sys.stderr)
        _exit(2)
    try:
        _exit(_load(UNIT_COMMANDS[arguments[0]])(arguments[1:]))
    except AgentError as error:
        print(f"hostctl: {error}", file=sys.stderr)
        _exit(1)


def _load(target: str) -> Any:
    module, function = target.split(":")
    return getattr(importlib.import_module(f".{module}", __package__), function)


def _exit(code: int) -> NoReturn:
    """Leave at once: an orderly exit would wait for a driver that is stuck."""
    for stream in (sys.stdout, sys.stderr):
        with suppress(OSError):
            stream.flush()
    os._exit(code)
