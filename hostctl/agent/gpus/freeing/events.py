"""What free-gpu and restore-gpu write to the host's history."""

from collections.abc import Sequence

from hostctl.agent.context import Context
from hostctl.agent.messages.events import Event
from hostctl.agent.messages.failure import Failure, FailureCode, describe_failures
from hostctl.agent.messages.freeing import GpuRequest
from hostctl.agent.messages.holds import Loan, Workload
from hostctl.agent.messages.outcome import Outcome
from hostctl.agent.state.events import ProvisionalEvents, append_events, new_event

_CUT_OFF = Failure("it was cut off after it had begun, by a kill, a reboot or a loss of power", FailureCode.CUT_OFF)


class EventRecorder:
    """Records the outcomes of one request."""

    def __init__(self, context: Context, action: str, request: GpuRequest, gpus: list[str]) -> None:
        self._context = context
        self._action = action
        self._request = request
        self._gpus = gpus
        self._provisional: ProvisionalEvents | None = None
        self._is_held: bool | None = None
        self.requests_cut: dict[str, int] = {}
        """By service."""
        self.loan: Loan | None = None
        """The one that the request makes."""

    def prepare_for_cut(self, workloads: Sequence[Workload]) -> None:
        """Store the events that go into the history if this request never gets as far as `record`."""
        services: list[str | None] = [workload.service for workload in workloads if workload.service]
        events = [
            self._new_event(Outcome.FAILED, [_CUT_OFF], None)._replace(service=each) for each in services or [None]
        ]
        if self._provisional:
            self._provisional.withdraw()
        self._provisional = ProvisionalEvents(self._context.paths, events)

    def note_hold(self, workloads: Sequence[Workload], *, is_held: bool) -> None:
        """Note that the hold has been placed or lifted, which stays so even if the rest fails."""
        self._is_held = is_held
        self.prepare_for_cut(workloads)

    def record(
        self,
        outcome: Outcome,
        workloads: Sequence[tuple[Workload, bool]] = (),
        *,
        failures: Sequence[Failure] = (),
        duration_s: float | None = None,
    ) -> None:
        """Write one event for each service, and one for all the rest. Each workload comes with whether it runs now."""
        events = []
        others = []
        for workload, running in workloads:
            if workload.service:
                event = self._new_event(outcome, failures, duration_s)
                cut = self.requests_cut.get(workload.service)
                events.append(event._replace(service=workload.service, running=running, requests_cut=cut))
            elif running:
                others.append(f"{workload.label} is running")
            else:
                others.append(f"{workload.label} is stopped")
        if others or not events:
            event = self._new_event(outcome, failures, duration_s)
            events.append(event._replace(changes=[*(event.changes or ()), *others] or None))
        append_events(self._context.paths, events)
        if self._provisional:
            self._provisional.withdraw()

    def _new_event(self, outcome: Outcome, failures: Sequence[Failure], duration_s: float | None) -> Event:
        event = new_event(self._context, action=self._action, by=self._request.by, outcome=outcome)
        event = event._replace(reason=self._request.reason, gpus=self._gpus, duration_s=duration_s)
        if self.loan and self._is_held:
            terms = "lent to a command" if self.loan.for_command else f"lent until {self.loan.until}"
            event = event._replace(changes=[terms], details={"until": self.loan.until})
        if outcome is Outcome.FAILED and self._is_held is not None:
            event = event._replace(details={**(event.details or {}), "held": self._is_held})
        if failures:
            return event._replace(error=describe_failures(failures), failure=failures[0])
        return event
