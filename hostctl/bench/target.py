"""The service that is measured, and the calls to its host."""

from hostctl.agent.frozen import frozen
from hostctl.agent.messages.bench import (
    DESCRIBE_TARGET,
    TIME_REQUESTS,
    WAKE_TARGET,
    BenchTarget,
    ChatBody,
    ChatReply,
    TargetState,
    TimingRequest,
)
from hostctl.agent.messages.call import Call, ReplyType, RequestType
from hostctl.agent.messages.service import Manifest, State
from hostctl.engines import engine_of
from hostctl.errors import HostctlError
from hostctl.inventory.model.fleet import Fleet, Service
from hostctl.transport import calls
from hostctl.transport.wire import OnProgress, ignore_progress


@frozen
class RemoteService:
    """A service, reached through its host. Errors name the host."""

    fleet: Fleet
    service: Service

    def read_state(self) -> TargetState:
        return self._ask(DESCRIBE_TARGET, self._target())

    @property
    def can_be_woken(self) -> bool:
        return self.service.enabled and self.service.on_demand

    def wake(self) -> TargetState:
        return self._ask(WAKE_TARGET, self._target())

    def time_requests(self, batches: list[list[ChatBody]], on_progress: OnProgress) -> list[list[ChatReply]]:
        return self._ask(TIME_REQUESTS, TimingRequest(self._target(), batches), on_progress).batches

    def _target(self) -> BenchTarget:
        """The manifest says only where the service answers, so that one whose entry cannot be run is measured too."""
        service = self.service
        manifest = Manifest(
            name=service.name,
            managed=service.managed,
            state=State(service.state),
            gpus=tuple(gpu.spec() for gpu in service.gpus),
            listen=service.listen,
            port=service.port,
            probe=engine_of(service).probe(service),
            start_timeout=service.start_timeout,
            drain_timeout=service.drain_timeout,
        )
        return BenchTarget(manifest, service.api_key.value if service.api_key else None)

    def _ask(
        self, call: Call[RequestType, ReplyType], request: RequestType, on_progress: OnProgress = ignore_progress
    ) -> ReplyType:
        try:
            return calls.ask(self.fleet.hosts[self.service.host], call, request, on_progress=on_progress)
        except HostctlError as error:
            raise type(error)(f"{self.service.host}: {error}") from None
