"""What free-gpu and restore-gpu both start from, and the events that both leave."""

from dataclasses import dataclass
from typing import Any

from hostctl.agent.errors import Refused
from hostctl.agent.gpus.assignments import Assignment, assignments
from hostctl.agent.gpus.occupancy import Gpu, Survey, survey
from hostctl.agent.holding.workloads import Item
from hostctl.agent.protocol import Json, report_progress
from hostctl.agent.state.events import record_event
from hostctl.agent.state.store import read_committed
from hostctl.agent.transaction.recover import recheck_bystanders


@dataclass(frozen=True)
class Scene:
    survey: Survey
    targets: list[Gpu]
    services: dict[str, Assignment]


def read_scene(request: Json) -> Scene:
    found = survey(request["gpus"])
    targets = found.named(request["targets"]) if request["targets"] else found.usable()
    if request["targets"] and not targets:
        raise Refused(f"there is no GPU at {request['targets'][0]}. `hostctl status` lists them.")
    return Scene(found, targets, assignments(request["services"] or [], read_committed()["services"], found.gpus))


def say(text: str) -> None:
    report_progress({"text": text})


def recheck_others(stopping: list[Item]) -> None:
    """After a reload, which can take the GPU from a running container."""
    for warning in recheck_bystanders(read_committed()["services"], {item.service or "" for item in stopping}):
        say(warning)


def record(action: str, request: Json, gpus: list[str], items: list[tuple[Item, bool]], **fields: Any) -> None:
    """One event for each service, and one for all the rest. Each item comes with whether it runs now."""
    common = {"action": action, "by": request["by"], "reason": request.get("reason"), "gpus": gpus, **fields}
    for item, running in items:
        if item.service:
            record_event(service=item.service, running=running, **common)
    others = [f"{item.label} is {'running' if running else 'stopped'}" for item, running in items if not item.service]
    if others or not items:
        record_event(service=None, changes=others or None, **common)
