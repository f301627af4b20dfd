"""free-gpu and restore-gpu: a plan from the host, and then the change, straight over SSH."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass

from hostctl.agent.protocol import Json
from hostctl.errors import HostctlError
from hostctl.gpus.status import request_for
from hostctl.history.operator import operator
from hostctl.inventory.model.fleet import Fleet, Host, Service
from hostctl.inventory.model.targets import parse_target
from hostctl.transport.command_line import Unreachable
from hostctl.transport.ssh import call


@dataclass(frozen=True)
class GpuChange:
    fleet: Fleet
    host: Host
    command: str  # free | restore
    request: Json

    @classmethod
    def of(cls, fleet: Fleet, target: str, command: str, **settings: object) -> "GpuChange":
        host, gpu = parse_target(fleet, target)
        request = {**request_for(fleet, host), "targets": [gpu] if gpu else [], "by": operator(), **settings}
        return cls(fleet, host, command, request)

    def plan(self) -> Json:
        try:
            return call(self.host, f"{self.command}-plan", self.request, root=True)
        except HostctlError as error:
            raise type(error)(f"{self.host.name}: {error}") from None

    def apply(self, on_progress: Callable[[str], None], **more: object) -> Json:
        """There is no time limit: a drain and a model's load have their own."""
        try:
            return call(
                self.host,
                self.command,
                {**self.request, **more},
                root=True,
                timeout=None,
                on_progress=lambda progress: on_progress(progress["text"]),
            )
        except HostctlError as error:
            lost = " The outcome is unknown: see `hostctl status`." if isinstance(error, Unreachable) else ""
            raise type(error)(f"{self.host.name}: {error}{lost}") from None

    def pipelines(self, items: list[Json]) -> Iterator[tuple[Service, list[Service]]]:
        """Each of these that is a member of a pipeline, with its members on other hosts."""
        for service in filter(None, (self.host.services.get(item["service"]) for item in items)):
            if others := [member for member in self.fleet.members(service) if member.host != self.host.name]:
                yield service, others
