"""The first half of a rollout: hosts build and download what they lack, while the old services serve."""

import threading
from collections.abc import Callable, Mapping, Sequence

from hostctl.agent.messages.artifacts import Artifact
from hostctl.agent.messages.prepare import PREPARE, EventAuthor, PrepareReply, PrepareRequest
from hostctl.deploy.prepare import prepare_host
from hostctl.deploy.rollout import results
from hostctl.deploy.rollout.results import HostResult
from hostctl.errors import HostctlError, Unreadable
from hostctl.inventory.model.fleet import Fleet, Host
from hostctl.transport.base import Transport
from hostctl.transport.wire import OnProgress

_LONGEST_SILENCE_S = 60


def prepare_hosts(
    transport: Transport,
    fleet: Fleet,
    artifacts: Mapping[str, Sequence[Artifact]],
    say: Callable[[str], None],
    warn: Callable[[str], None],
    author: EventAuthor | None = None,
) -> dict[str, HostResult]:
    """Have all hosts get their artifacts at once, and return a result for each host that could not.

    With an `author`, a host puts its failure in its own history.
    """
    unprepared: dict[str, HostResult] = {}

    def prepare(host: Host) -> None:
        def send(request: PrepareRequest, on_progress: OnProgress) -> PrepareReply:
            return transport.ask(host, PREPARE, request, root=True, timeout=_LONGEST_SILENCE_S, on_progress=on_progress)

        def say_for_host(line: str) -> None:
            say(f"{host.name}: {line}")

        try:
            for warning in prepare_host(host, artifacts[host.name], send, say_for_host, author=author):
                warn(f"{host.name}: {warning}")
        except HostctlError as error:
            unprepared[host.name] = results.not_begun(error)
        except Exception as error:
            unprepared[host.name] = results.not_begun(Unreadable(f"{type(error).__name__}: {error}"))

    hosts = [fleet.hosts[name] for name, lacking in artifacts.items() if lacking]
    # They are daemons, so that Ctrl-C does not wait for a download, which goes on without the controller.
    threads = [threading.Thread(target=prepare, args=(host,), daemon=True) for host in hosts]
    for thread in threads:
        thread.start()
    for thread in threads:
        thread.join()
    return unprepared
