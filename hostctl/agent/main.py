"""The ways in: calls on stdin from the controller, or an argument list from a unit."""

import json
import os
import sys
from contextlib import suppress
from importlib import import_module
from typing import NoReturn

from hostctl.agent.context import Context
from hostctl.agent.errors import AgentError
from hostctl.agent.handlers import dispatch
from hostctl.agent.messages.call import Progress
from hostctl.agent.messages.codec import decode
from hostctl.agent.messages.failure import Failure
from hostctl.agent.protocol import CallError, Envelope, Response, send

# The module and the name of each function. It takes the context and the remaining arguments, and returns an exit code.
UNIT_COMMANDS = {
    "guard": ("services.guard", "guard_command"),
    "prove": ("services.readiness", "prove_command"),
    "activate": ("services.activate", "activate_command"),
    "helper": ("services.helper", "helper_command"),
    "change": ("transaction.run", "change_command"),
    "recover": ("transaction.recover", "recover_command"),
    "routes": ("routing.publish", "routes_command"),
    "monitor": ("monitor.run", "monitor_command"),
    "revive": ("monitor.revival", "revive_command"),
    "notify": ("monitor.notify", "notify_command"),
    "snapshot": ("reports.snapshot", "snapshot_command"),
    "keep-holds": ("monitor.holds", "keep_holds_command"),
    "end-loans": ("gpus.loans.end", "end_loans_command"),
    "borrow": ("gpus.loans.borrow", "borrow_command"),
    "end-trials": ("trials.end", "end_trials_command"),
    "prepare": ("prepare.worker", "run"),
}


def serve() -> NoReturn:
    """Answer the calls on stdin, one at a time, until the last one or the end of the input."""
    for line in sys.stdin.buffer:
        envelope = decode(Envelope, json.loads(line))
        if envelope.is_last:
            send(answer(envelope))
            break
        _answer_in_child(envelope)
    _exit(0)


def answer(envelope: Envelope) -> Response:
    """Return a call's reply or its error. It raises nothing."""
    try:
        context = Context(report=_report)
        return Response(reply=dispatch(context, envelope.call, envelope.module, envelope.request))
    except AgentError as error:
        return Response(error=CallError(error.kind, tuple(error.failures)))
    except OSError as error:
        summary = f"{envelope.call} failed: {error}"
    except Exception as error:
        summary = f"{envelope.call} met a bug in hostctl, please report it: {_describe_bug(error)}"
    return Response(error=CallError("unknown", (Failure(summary),)))


def run(arguments: list[str]) -> NoReturn:
    """Run a command of the installed agent, as units do."""
    if not arguments or arguments[0] not in UNIT_COMMANDS:
        print(f"hostctl's units call this program with one of: {', '.join(UNIT_COMMANDS)}", file=sys.stderr)
        _exit(2)
    module, function = UNIT_COMMANDS[arguments[0]]
    command = getattr(import_module(f"hostctl.agent.{module}"), function)
    try:
        _exit(command(Context(), arguments[1:]))
    except AgentError as error:
        print(f"hostctl: {error}", file=sys.stderr)
        _exit(1)


def _answer_in_child(envelope: Envelope) -> None:
    """Answer in a process of its own, so that nothing that one call has cached or left stuck reaches the next."""
    # What is imported here is imported once for all calls. The child reports a module that is broken.
    with suppress(Exception):
        import_module(f"hostctl.agent.{envelope.module}")
    reading, writing = os.pipe()
    if os.fork() == 0:
        # The programs that it runs must not read the calls that follow.
        os.dup2(os.open(os.devnull, os.O_RDONLY), sys.stdin.fileno())
        send(answer(envelope))
        os.write(writing, b"answered")
        _exit(0)
    os.close(writing)
    # The child's exit is not waited for, since a thread that is stuck in a driver can keep it from ending.
    has_answered = os.read(reading, 8)
    os.close(reading)
    if not has_answered:
        print(f"{envelope.call} crashed", file=sys.stderr)
        _exit(1)
    _reap_children()


def _reap_children() -> None:
    with suppress(ChildProcessError):
        while os.waitpid(-1, os.WNOHANG) != (0, 0):
            pass


def _report(progress: Progress) -> bool:
    return send(Response(progress=progress))


def _describe_bug(error: Exception) -> str:
    import traceback

    frame = traceback.extract_tb(error.__traceback__)[-1]
    return f"{type(error).__name__}: {error} ({frame.filename.rpartition('/')[2]}:{frame.lineno})"


def _exit(code: int) -> NoReturn:
    """Leave at once: an orderly exit would wait for a driver that is stuck."""
    for stream in (sys.stdout, sys.stderr):
        with suppress(OSError):
            stream.flush()
    os._exit(code)
