"""What free-gpu and restore-gpu write to the host's history."""

from collections.abc import Sequence

from hostctl.agent.context import Context
from hostctl.agent.messages.events import Event
from hostctl.agent.messages.failure import Failure, describe_failures
from hostctl.agent.messages.freeing import GpuRequest
from hostctl.agent.messages.holds import Workload
from hostctl.agent.messages.outcome import Outcome
from hostctl.agent.state.events import append_events, new_event


class EventRecorder:
    """Records the outcomes of one request."""

    def __init__(self, context: Context, action: str, request: GpuRequest, gpus: list[str]) -> None:
        self._context = context
        self._action = action
        self._request = request
        self._gpus = gpus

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
                events.append(event._replace(service=workload.service, running=running))
            elif running:
                others.append(f"{workload.label} is running")
            else:
                others.append(f"{workload.label} is stopped")
        if others or not events:
            events.append(self._new_event(outcome, failures, duration_s)._replace(changes=others or None))
        append_events(self._context.paths, events)

    def _new_event(self, outcome: Outcome, failures: Sequence[Failure], duration_s: float | None) -> Event:
        event = new_event(self._context, action=self._action, by=self._request.by, outcome=outcome)
        event = event._replace(reason=self._request.reason, gpus=self._gpus, duration_s=duration_s)
        if failures:
            return event._replace(error=describe_failures(failures), failure=failures[0])
        return event
