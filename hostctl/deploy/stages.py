"""One host's change, as the playbook's tasks take it along. Each stage ends on all hosts before the next begins."""

import json
import time
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from pathlib import Path

from hostctl.agent.protocol import Json
from hostctl.agent.transaction.barriers import UNDONE
from hostctl.agent.transaction.journal import COMMIT, DONE, FAILED, ROLL_BACK, ROLLED_BACK
from hostctl.deploy.plan.ranks import mixed_builds
from hostctl.errors import HostctlError, Unreadable

_LOOK_AROUND_S = 3
_POLL_S = 0.02
_HEADINGS = {DONE: "it went through, but", ROLLED_BACK: "rolled back", FAILED: "FAILED"}


@dataclass(frozen=True)
class Ballots:
    """How each stage went on the hosts that change together. They are files, since each host has its own process."""

    folder: Path
    hosts: list[str]

    def cast(self, stage: str, host: str, objection: str = "") -> None:
        self.folder.mkdir(exist_ok=True)
        (draft := self.folder / f"draft {host}").write_text(objection)
        draft.replace(self.folder / f"{stage} {host}")

    def objection(self, stage: str, *, final: bool = True) -> str | None:
        """Once a stage is over, a host that has cast no ballot has dropped out."""
        for host in self.hosts:
            ballot = self.folder / f"{stage} {host}"
            if objection := ballot.read_text() if ballot.exists() else "it dropped out" * final:
                cause = objection.splitlines()[0].removesuffix(" Its last lines:")
                return f"it changes together with {host}, where {cause}"
        return None

    def of(self, stage: str) -> dict[str, str]:
        """The ballots that have been cast, by host."""
        files = {host: self.folder / f"{stage} {host}" for host in self.hosts}
        return {host: file.read_text() for host, file in files.items() if file.exists()}

    def objected(self, stage: str, host: str) -> bool:
        return (ballot := self.folder / f"{stage} {host}").exists() and bool(ballot.read_text())


@dataclass(frozen=True)
class Stages:
    host: str
    change: Json
    call: Callable[[str, Json], Json]
    secrets: Callable[[], dict[str, Json]]
    ballots: Ballots
    in_step: bool = False
    """Whether the hosts wait for each other at gates, which needs a process for each at once."""
    opened: list[str] = field(default_factory=list)

    def rehearse(self) -> Json:
        reply = self.call("change-begin", {"change": self.change, "rehearse": True})
        self.ballots.cast("builds", self.host, json.dumps(reply.get("builds", [])))
        self._vote("rehearse", reply)
        return {}

    def begin(self) -> Json:
        if self.ballots.objected("rehearse", self.host):
            return {}
        builds = {host: json.loads(text) for host, text in self.ballots.of("builds").items()}
        if objection := self.ballots.objection("rehearse") or mixed_builds(builds):
            self._decide(ROLL_BACK, objection)
        secrets = self.secrets() if any(step["new_secrets"] for step in self.change["steps"]) else {}
        change = {**self.change, "in_step": self.in_step}
        self._vote("begin", self.call("change-begin", {"change": change, "secrets": secrets}))
        return {}

    def trial(self) -> Json:
        """A rank waits for the others for as long as it may load, so their failure has to be looked for."""
        try:
            while not (self.ballots.objection("begin") or self.ballots.objection("trial", final=False)):
                if (reply := self._await(self.ballots.hosts, until_proved=True))["outcome"]:
                    self._vote("trial", reply)
                    # A worker may yet die in its load, so it is watched until the others are proved too.
                    if reply["outcome"] != "proved" or not self.in_step or self._all_cast("trial", self.ballots.hosts):
                        break
        except Exception:
            self.ballots.cast("trial", self.host, "the link was lost")
            raise
        return {}

    def decide(self) -> Json:
        stages = (("rehearse", True), ("begin", True), ("trial", False), ("trial", True))
        objection = next(filter(None, (self.ballots.objection(stage, final=final) for stage, final in stages)), None)
        self._decide(ROLL_BACK if objection else COMMIT, objection or "")
        self.ballots.cast("decide", self.host)
        return {}

    def finish(self) -> Json:
        result = self._await_undone() if self.in_step else self.call("change-await", {"id": self.change["id"]})
        if result["outcome"] == "never":
            raise Unreadable("the host has no record of the change. See `hostctl status`.")
        if result["outcome"] == DONE and not result["error"]:
            return {"changed": True, "change": result}
        return {"failed": True, "msg": failure_text(result), "exit_code": int(HostctlError.exit_code), "change": result}

    def _await_undone(self) -> Json:
        try:
            while not (reply := self._await(self.ballots.of("decide")))["outcome"]:
                pass
        finally:
            self.ballots.cast(UNDONE, self.host)  # It may have had nothing to bring back, or be out of reach.
        return reply

    def _await(self, fellows: Iterable[str], **until: bool) -> Json:
        """For a few seconds. A gate at which the host waits is opened once these hosts have all reached it."""
        request = {"id": self.change["id"], "opened": self.opened, "timeout_s": _LOOK_AROUND_S, **until}
        if gate := (reply := self.call("change-await", request)).get("gate"):
            self.ballots.cast(gate, self.host)
            self.opened.extend([gate] if self._all_cast(gate, fellows) else [])
        return reply

    def _all_cast(self, stage: str, hosts: Iterable[str]) -> bool:
        """It waits a few seconds for them."""
        deadline = time.monotonic() + _LOOK_AROUND_S
        while (absent := set(hosts) - self.ballots.of(stage).keys()) and time.monotonic() < deadline:
            time.sleep(_POLL_S)
        return not absent

    def _vote(self, stage: str, reply: Json) -> None:
        passed = reply["outcome"] in (None, "proved")
        self.ballots.cast(stage, self.host, "" if passed else reply.get("error") or "the change ended")

    def _decide(self, decision: str, why: str) -> None:
        self.call("change-decide", {"id": self.change["id"], "decision": decision, "why": why, "opened": []})


def failure_text(result: Json) -> str:
    heading = _HEADINGS.get(result["outcome"], "refused, and nothing was stopped")
    return f"{heading}: {result['error']}"
