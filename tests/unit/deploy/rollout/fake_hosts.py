"""Hosts that answer a rollout's calls as a transaction does, with no time between its stages."""

import threading
import time

from hostctl.agent.messages.call import Nothing, Progress
from hostctl.agent.messages.change import Barrier, BeginReply, ChangeStatus, Phase, RankVersion
from hostctl.agent.messages.failure import Failure
from hostctl.agent.messages.outcome import ChangeResult, Outcome
from hostctl.transport.base import Transport
from hostctl.transport.wire import ignore_progress

CRASH = Failure("its process exited", service="chat")


class FakeHost:
    def __init__(self, name, log, *, refuses=False, crashes=False, version="1"):
        self.name = name
        self.log = log
        self.refuses = refuses
        self.crashes = crashes
        self.version = version
        self.loaded = True
        self.change = None
        self.decisions = []
        self.lines = []
        self.opened = set()
        self.failure = None
        self.result = None

    @property
    def cancel(self):
        return self.decisions[0].cancel if self.decisions else None

    def rehearse(self, change, on_progress):
        if self.refuses:
            return BeginReply(self.end(change, Outcome.REFUSED, Failure("the disk is full")))
        return BeginReply(versions=(RankVersion(pipeline="big", service="chat", version=self.version),))

    def begin(self, request, on_progress):
        if self.cancel or self.refuses:
            return BeginReply(self.end(request.change, Outcome.REFUSED, self.cancel or Failure("the disk is full")))
        self.change = request.change
        return BeginReply()

    def decide(self, decision, on_progress):
        self.decisions.append(decision)
        return Nothing()

    def follow(self, request, on_progress):
        if self.change is None:
            return ChangeStatus(Phase.NEVER_BEGAN)
        self.opened.update(request.opened)
        status = self.advance()
        on_progress(Progress(tuple(self.lines[request.lines_seen :])))
        if self.result:
            return ChangeStatus(Phase.ENDED, result=self.result)
        if self.failure and request.until_proved:
            return ChangeStatus(Phase.ROLLING_BACK, failure=self.failure)
        if status.phase is Phase.PROVED and not request.until_proved:
            return ChangeStatus(Phase.RUNNING)
        return status

    def advance(self):
        """Go on as far as the barriers and the decision allow."""
        self.failure = self.failure or self.cancel
        if self.result is None and self.failure is None:
            for barrier, line in ((Barrier.DRAINED, "stopped"), (Barrier.STOPPED, "started")):
                if self.waits_at(barrier):
                    return ChangeStatus(Phase.AT_BARRIER, barrier)
                self.do(line)
            if not self.loaded:
                return ChangeStatus(Phase.RUNNING)
            if self.crashes:
                self.failure = CRASH
            elif self.change.decision_timeout_s and not self.decisions:
                return ChangeStatus(Phase.PROVED)
            else:
                self.end(self.change, Outcome.DONE)
        if self.result is None:
            self.do("undone")
            if self.waits_at(Barrier.UNDONE):
                return ChangeStatus(Phase.AT_BARRIER, Barrier.UNDONE)
            self.do("restored")
            self.end(self.change, Outcome.ROLLED_BACK, self.failure)
        return ChangeStatus(Phase.ENDED)

    def waits_at(self, barrier):
        return self.change.decision_timeout_s is not None and barrier not in self.opened

    def do(self, line):
        if line not in self.lines:
            self.lines.append(line)
            self.log.append(line)

    def end(self, change, outcome, *failures):
        self.result = ChangeResult(id=change.id, action="deploy", by="ann", time="", outcome=outcome, failures=failures)
        return self.result


class FakeTransport(Transport):
    """`before` and `after` are called around each call with the host and the call's name, and may block or raise."""

    def __init__(self, **hosts):
        self.log = []
        self.hosts = {name: FakeHost(name, self.log, **faults) for name, faults in hosts.items()}
        self.before = lambda host, call: None
        self.after = lambda host, call: None
        self._lock = threading.Lock()

    def ask(self, host, call, request, *, root=False, timeout=None, on_progress=ignore_progress):
        assert root
        time.sleep(0.001)  # A real call lets other threads run.
        fake = self.hosts[host.name]
        self.before(fake, call.name)
        with self._lock:
            reply = getattr(fake, call.name)(request, on_progress)
        self.after(fake, call.name)
        return reply
