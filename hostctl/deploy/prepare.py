"""Meeting a host's needs, for `fetch` and for the playbook alike. The host does the work; this follows it."""

import time
from collections.abc import Callable, Iterator

from hostctl.agent.prepare.formatting import size_in_words
from hostctl.agent.protocol import Json
from hostctl.deploy.plan.request import Request
from hostctl.errors import HostctlError, Unreadable
from hostctl.inventory.model.fleet import Host
from hostctl.transport.command_line import Unreachable

Call = Callable[[str, Json], Json]
Jobs = dict[str, Json]

RECONNECT_FOR_S = 120.0
_RECONNECT_EVERY_S = 2
_LINK_IS_DOWN = {"state": "running", "step": "the link is down; trying again"}
_REMIND_EVERY_S = 10
# Ansible hands over a command's output only at its end.
_ONE_ANSIBLE_CALL_S = 5


def prepare(
    host: Host,
    needs: list[Json],
    call: Call,
    on_progress: Callable[[Jobs], None],
    *,
    author: Json | None,
    wait_s: float,
) -> Jobs:
    """Each need's job, once all have ended. One call lasts up to `wait_s`; a link that drops is tried again.

    With an `author`, which is an event's `action` and `by`, the host puts the outcome in its history.
    """
    token = host.settings.hf_token
    start = {
        "mounts": list(host.settings.mounts),
        "endpoint": host.settings.hf_endpoint,
        "token": token.reveal() if token and any(need["kind"] == "hub" for need in needs) else None,
    }
    # The first call is short, so that progress shows at once.
    request = {"needs": needs, "author": author, "start": start, "wait_s": 1}
    jobs = _patiently(call, request, on_progress)
    while any(job["state"] == "running" for job in jobs.values()):
        on_progress(jobs)
        jobs = _patiently(call, request | {"start": None, "wait_s": wait_s}, on_progress)
    on_progress(jobs)
    return jobs


def _patiently(call: Call, request: Json, on_progress: Callable[[Jobs], None]) -> Jobs:
    lost_at = None
    while True:
        try:
            jobs: Jobs = call("prepare", request)["jobs"]
            return jobs
        except Unreadable as error:
            if request["start"] and not isinstance(error, Unreachable):
                raise  # The host is there, and cannot do it.
            lost_at = lost_at or time.monotonic()
            if time.monotonic() - lost_at >= RECONNECT_FOR_S:
                raise Unreadable(f"{error} What has begun goes on there; run this again to follow it.") from None
        on_progress({need["id"]: _LINK_IS_DOWN for need in request["needs"]})
        time.sleep(_RECONNECT_EVERY_S)


def prepare_for_deploy(
    host: Host, needs: list[Json], call: Call, request: Request, say: Callable[[str], None]
) -> list[str]:
    """Gives the warnings, or raises every failure at once."""
    narrator = Narrator(needs)

    def narrate(jobs: Jobs) -> None:
        for line in narrator.news(jobs):
            say(line)

    # A run that expects a plan is the CLI's, which records a failure itself.
    author = None if request.expect else {"action": request.action, "by": request.by, "change": request.id}
    jobs = prepare(host, needs, call, narrate, author=author, wait_s=_ONE_ANSIBLE_CALL_S)
    if failures := failures_of(needs, jobs):
        raise HostctlError("\n".join(failures))
    return warnings_of(needs, jobs)


def failures_of(needs: list[Json], jobs: Jobs) -> list[str]:
    return [f"{need['label']}: {jobs[need['id']]['error']}" for need in needs if jobs[need["id"]]["state"] == "failed"]


def warnings_of(needs: list[Json], jobs: Jobs) -> list[str]:
    return [f"{need['label']}: {warning}" for need in needs for warning in jobs[need["id"]]["warnings"]]


def progress_of(job: Json) -> str:
    if job["state"] != "running":
        return str(job["state"])
    if job.get("total"):
        return f"{job['step']}: {size_in_words(job['done'])} of {size_in_words(job['total'])}"
    return ": ".join(filter(None, [job["step"], job.get("detail")]))


class Narrator:
    """Progress for a log: a line for each new step, and now and then for a long one."""

    def __init__(self, needs: list[Json]) -> None:
        self._labels = {need["id"]: need["label"] for need in needs}
        self._told: dict[str, tuple[tuple[str, str], float]] = {}

    def news(self, jobs: Jobs) -> Iterator[str]:
        for name, job in jobs.items():
            stage = (job["state"], job["step"])
            before, when = self._told.get(name, (("running", "starting"), time.monotonic()))
            if stage != before or (job["state"] == "running" and time.monotonic() - when > _REMIND_EVERY_S):
                self._told[name] = (stage, time.monotonic())
                yield f"{self._labels[name]}: {progress_of(job)}"
