"""Running the playbook for a plan that was agreed to, and learning how it ended on each host."""

import threading
from collections.abc import Callable
from contextlib import closing, suppress
from dataclasses import dataclass, field, replace

from hostctl.agent.protocol import Json
from hostctl.agent.transaction.journal import DONE, ROLL_BACK
from hostctl.deploy.plan.fleet_plan import FleetPlan
from hostctl.deploy.plan.request import Request
from hostctl.deploy.playbook import run_playbook
from hostctl.deploy.stages import failure_text
from hostctl.errors import Exit, HostctlError
from hostctl.inventory.model.fleet import Fleet, Host
from hostctl.inventory.reading.options import InventoryOptions
from hostctl.transport.ssh import call, call_all

Say = Callable[[str], None]
NEVER, UNKNOWN = "never", "unknown"
_LAST_WORDS_S = 2
_CARRIES_ON = "The host finishes or rolls back by itself; `hostctl status` will say which."


@dataclass(frozen=True)
class Ending:
    outcome: str
    """As in the history; or NEVER if the change did not begin, or UNKNOWN."""
    message: str = ""
    exit_code: int = Exit.DONE
    result: Json = field(default_factory=dict)
    refused: bool = False
    """Whether a change that never began was turned down, and did not fail."""


@dataclass
class _Heard:
    """What the playbook said of one host."""

    began: bool = False
    result: Json | None = None
    failure: str | None = None
    exit_code: int = Exit.UNKNOWN
    refused: bool = False


def apply(access: InventoryOptions, fleet: Fleet, plans: FleetPlan, request: Request, say: Say) -> dict[str, Ending]:
    """Ctrl-C calls the change off, and waits for the rollback. A second one leaves the hosts to it."""
    hosts = {plan.host.name: plan.host for plan in plans.changing}
    request = replace(request, expect={name: plans.hosts[name].fingerprint for name in hosts})
    heard = {name: _Heard() for name in hosts}
    followers = {
        name: threading.Thread(target=_follow, args=(hosts[name], request, say), daemon=True) for name in hosts
    }
    endings: dict[str, Ending] = {}
    with suppress(KeyboardInterrupt):
        try:
            for follower in followers.values():
                follower.start()
            with closing(run_playbook(access, fleet.sources, list(hosts), request, say)) as messages:
                for message in messages:
                    _hear(message, heard)
        except KeyboardInterrupt:
            say("Interrupted: calling the change off. Ctrl-C again leaves the hosts to do that alone.")
            decision = {"id": request.id, "decision": ROLL_BACK, "why": f"{request.by} interrupted it"}
            call_all(hosts.values(), "change-decide", lambda _: decision, root=True)
            heard = {
                name: replace(each, began=True, failure="interrupted", exit_code=Exit.FAILED)
                for name, each in heard.items()
            }
        for name, host in hosts.items():
            endings[name] = _ending(host, heard[name], request)
            followers[name].join(_LAST_WORDS_S if endings[name].result else 0)
    unknown = Ending(UNKNOWN, f"the outcome is unknown. {_CARRIES_ON}", Exit.UNKNOWN)
    return {name: endings.get(name, unknown) for name in hosts}


def _hear(message: Json, heard: dict[str, _Heard]) -> None:
    for each in heard.values() if message.get("for_all") else [heard[message["host"]]]:
        each.began |= message.get("began", False)
        each.result = message.get("change") or each.result
        if "failure" in message and each.failure is None:
            each.failure, each.exit_code, each.refused = message["failure"], message["exit_code"], message["refused"]


def _follow(host: Host, request: Request, say: Say) -> None:
    """Only for show: the outcome does not depend on this link."""

    def show(progress: Json) -> None:
        for text in progress["texts"]:
            say(f"{host.name}: {text}")

    with suppress(HostctlError):
        call(host, "change-await", {"id": request.id, "eager": True}, root=True, on_progress=show)


def _ending(host: Host, heard: _Heard, request: Request) -> Ending:
    result = heard.result
    if result is None and heard.began:
        try:
            result = call(host, "change-await", {"id": request.id}, root=True)
        except HostctlError as error:
            return Ending(UNKNOWN, f"the outcome is unknown: {error} {_CARRIES_ON}", Exit.UNKNOWN)
    if result is None or result["outcome"] == NEVER:
        cause = heard.failure or "the playbook ended early, as it says above"
        return Ending(NEVER, f"nothing was changed: {cause}", heard.exit_code, refused=heard.refused)
    if result["outcome"] == DONE and not result["error"]:
        return Ending(DONE, result=result)
    return Ending(result["outcome"], failure_text(result), Exit.FAILED, result)
