"""Taking one host through its change: rehearse, begin, pass the barriers, hear the decision, and follow to the end."""

import threading
import time
from collections.abc import Callable, Mapping

from hostctl.agent.messages.call import Progress
from hostctl.agent.messages.change import (
    BEGIN,
    DECIDE,
    FOLLOW,
    REHEARSE,
    Barrier,
    BeginRequest,
    Change,
    ChangeStatus,
    Decision,
    FollowRequest,
    Phase,
)
from hostctl.agent.messages.failure import Failure, FailureCode
from hostctl.agent.messages.service import ServiceSecrets
from hostctl.deploy.gateway.plan import gateway_payload
from hostctl.deploy.plan.manifest import build_receiver
from hostctl.deploy.rollout import results
from hostctl.deploy.rollout.group import ChangeGroup
from hostctl.deploy.rollout.results import HostResult
from hostctl.errors import HostctlError, Unreadable
from hostctl.inventory.model.fleet import Host
from hostctl.transport.base import Transport

RETRY_EVERY_S = 1.0
RETRY_FOR_S = 10.0
# A commit that reaches only some hosts leaves a pipeline half new, so it is worth a longer wait.
RETRY_COMMIT_FOR_S = 60.0
# Each FOLLOW call shows a host that its controller is alive, so neither a call nor a pause between two may be long.
FOLLOW_CALL_S = 3.0
PAUSE_S = 1.0


class HostDriver:
    """`run` and `deliver_decision` each need a thread, so that a slow call does not hold the decision up."""

    def __init__(
        self,
        transport: Transport,
        host: Host,
        change: Change,
        secrets: Mapping[str, ServiceSecrets],
        group: ChangeGroup,
        say: Callable[[str], None],
    ) -> None:
        self.host = host
        self.group = group
        self.operator = change.by
        self.changes_with_others = change.changes_with_others
        self.delivery_ended = threading.Event()
        """Set once the host has the decision, needs none, or cannot be given it."""
        self._transport = transport
        self._change = change
        self._secrets = dict(secrets)
        self._say = say
        self._needs_decision = True
        self._delivery_error: HostctlError | None = None
        self._lines_seen = 0
        self._opened: list[Barrier] = []

    def run(self) -> HostResult:
        """Take the host through its change. Unless that has been decided, any end cancels the others' changes."""
        try:
            host_result = self._rehearse() or self._begin()
        except Exception as error:
            host_result = results.unknown(error)
        self._needs_decision = host_result.is_unknown
        if self.changes_with_others:
            self.group.cancel_because_of(self.host.name, _first_cause(host_result))
        self.group.leave(self.host.name)
        return host_result

    def deliver_decision(self) -> None:
        """Wait for the group's decision, and send it until the host has it."""
        try:
            if decision := self.group.wait_for_decision(self.host.name):
                self._send_with_retries(decision)
        except HostctlError as error:
            self._delivery_error = error
        finally:
            self.delivery_ended.set()

    def _send_with_retries(self, decision: Decision) -> None:
        began = time.monotonic()
        while self._needs_decision:
            try:
                self._transport.ask(self.host, DECIDE, decision, root=True)
                return
            except HostctlError as error:
                self._pause_or_raise(error, failing_since=began)

    def _rehearse(self) -> HostResult | None:
        """Check every host of the group before any stops a service. Return a result if this one is out."""
        if not self.changes_with_others or self.group.is_cancelled:
            return None
        try:
            reply = self._transport.ask(
                self.host, REHEARSE, self._change, root=True, timeout=None, on_progress=self._show
            )
        except HostctlError as error:
            return results.not_begun(error)
        if reply.refusal:
            return results.ended(reply.refusal)
        self.group.wait_for_rehearsals(self.host.name, reply.versions)
        return None

    def _begin(self) -> HostResult:
        if self.group.is_cancelled:
            # A host that has the cancellation refuses to begin, and so puts the attempt in its history.
            self.delivery_ended.wait()
            if self._delivery_error:
                return results.not_begun(self._delivery_error)
        gateway = gateway_payload(self.host, self._change.gateway)
        request = BeginRequest(self._change, self._secrets, gateway, build_receiver(self.host))
        try:
            # A program can take minutes to say which flags it knows, so silence is no fault here.
            reply = self._transport.ask(self.host, BEGIN, request, root=True, timeout=None, on_progress=self._show)
        except HostctlError as error:
            return self._follow_after_lost_begin(error)
        if reply.refusal:
            return results.ended(reply.refusal)
        return self._follow() or results.unknown(Unreadable("the host has no record of the change"))

    def _follow_after_lost_begin(self, error: HostctlError) -> HostResult:
        """Learn whether a change began, although its BEGIN call got no reply."""
        if host_result := self._follow():
            return host_result
        # The call may yet be on its way, so "it never began" holds only once the host has a cancellation.
        if self.changes_with_others:
            self.group.cancel_because_of(self.host.name, str(error))
        else:
            self.group.cancel(Failure(f"the link was lost as it began: {error}", FailureCode.UNREACHABLE))
        self.delivery_ended.wait()
        return self._follow() or results.not_begun(error)

    def _follow(self) -> HostResult | None:
        """Follow the change to its end, and return None if the host says that it never began."""
        while True:
            status = self._ask_for_status()
            if status.result:
                return results.ended(status.result)
            if self._delivery_error:
                # Without this thread's signs of life, the host stops waiting and ends the change by itself.
                return results.unknown(self._delivery_error)
            if status.phase is Phase.NEVER_BEGAN:
                return None
            self._tell_group(status)

    def _tell_group(self, status: ChangeStatus) -> None:
        name = self.host.name
        if status.phase is Phase.ROLLING_BACK:
            self.group.cancel_because_of(name, status.failure.headline if status.failure else "it failed")
        elif status.phase is Phase.PROVED:
            # It is asked again after the pause, since a worker may yet die while the others load.
            self.group.wait_as_proved(name, PAUSE_S)
        elif status.barrier and self.group.wait_at_barrier(name, status.barrier, PAUSE_S):
            self._opened.append(status.barrier)

    def _ask_for_status(self) -> ChangeStatus:
        """Make one FOLLOW call, and try again for a while if the link is lost."""
        failing_since = None
        while True:
            request = FollowRequest(
                id=self._change.id,
                lines_seen=self._lines_seen,
                opened=tuple(self._opened),
                until_proved=self.changes_with_others and not self.group.is_decided,
                timeout_s=FOLLOW_CALL_S,
            )
            try:
                return self._transport.ask(self.host, FOLLOW, request, root=True, on_progress=self._show)
            except HostctlError as error:
                self.group.withdraw_proof(self.host.name)
                if failing_since is None:
                    failing_since = time.monotonic()
                self._pause_or_raise(error, failing_since)

    def _pause_or_raise(self, error: HostctlError, failing_since: float) -> None:
        """Pause before another try, or raise the error if it has been tried for long enough."""
        limit_s = RETRY_COMMIT_FOR_S if self.group.is_committed else RETRY_FOR_S
        if time.monotonic() - failing_since >= limit_s:
            raise error
        time.sleep(RETRY_EVERY_S)

    def _show(self, progress: Progress) -> None:
        self._lines_seen += len(progress.lines)
        for line in progress.lines:
            self._say(line)


def _first_cause(host_result: HostResult) -> str:
    """Say on one line why a host is out, for the hosts that change together with it."""
    if host_result.result and host_result.result.failures:
        return host_result.result.failures[0].headline
    if host_result.is_unknown or host_result.unreachable:
        return "the link was lost"
    return "the change could not be begun"
