"""What every way of reaching hosts offers."""

import threading
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable

from hostctl.agent.messages.call import Call, ReplyType, RequestType
from hostctl.errors import HostctlError
from hostctl.inventory.model.fleet import Host
from hostctl.transport.wire import OnProgress, ignore_progress

TIMEOUT_S = 30.0


class Transport(ABC):
    """Makes typed calls to the agent on hosts. Several threads may use it at once, even for one host."""

    @abstractmethod
    def ask(
        self,
        host: Host,
        call: Call[RequestType, ReplyType],
        request: RequestType,
        *,
        root: bool = False,
        timeout: float | None = TIMEOUT_S,
        on_progress: OnProgress = ignore_progress,
    ) -> ReplyType:
        """Make a call as root where the host allows it, and with `root` only so.

        `timeout` is the longest that the host may stay silent. Errors do not name the host.
        """

    def prepare(self, hosts: Iterable[Host], *, root: bool) -> None:  # noqa: B027
        """Begin to connect to hosts that are about to be asked, if this transport can. It does not wait."""

    def ask_all(
        self,
        hosts: Iterable[Host],
        call: Call[RequestType, ReplyType],
        request_for: Callable[[Host], RequestType],
        *,
        root: bool = False,
        timeout: float | None = TIMEOUT_S,
    ) -> dict[str, ReplyType | HostctlError]:
        """Make a call on every host at once. One host's failure is its entry, and keeps no other waiting."""
        hosts = list(hosts)
        self.prepare(hosts, root=root)
        requests = [(host, request_for(host)) for host in hosts]
        replies: dict[str, ReplyType | HostctlError] = {}
        bugs: list[Exception] = []

        def ask_one(host: Host, request: RequestType) -> None:
            try:
                replies[host.name] = self.ask(host, call, request, root=root, timeout=timeout)
            except HostctlError as error:
                replies[host.name] = error
            except Exception as error:
                bugs.append(error)

        # They are daemons, so that Ctrl-C does not wait for a host that hangs.
        threads = [threading.Thread(target=ask_one, args=each, daemon=True) for each in requests]
        for thread in threads:
            thread.start()
        for thread in threads:
            thread.join()
        if bugs:
            raise bugs[0]
        return {host.name: replies[host.name] for host, _ in requests}
