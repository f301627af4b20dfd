"""What free-gpu and restore-gpu share: asking a host for its plan, having it act, and collecting what it recorded."""

from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager

from hostctl.agent.messages.call import Call, Progress, ReplyType, RequestType
from hostctl.agent.messages.holds import Workload
from hostctl.errors import HostctlError, Unreadable
from hostctl.history.collect import update_wiki
from hostctl.inventory.model.fleet import Fleet, Host, Service
from hostctl.transport.calls import ask
from hostctl.transport.errors import Unreachable

Say = Callable[[str], None]


def ask_for_plan(host: Host, call: Call[RequestType, ReplyType], request: RequestType) -> ReplyType:
    try:
        return ask(host, call, request, root=True)
    except HostctlError as error:
        raise _reworded(error, f"{host.name}: {error}") from None


def ask_to_act(host: Host, call: Call[RequestType, ReplyType], request: RequestType, say: Say) -> ReplyType:
    """Make the call with no time limit, since a drain and a model's load have their own."""

    def show(progress: Progress) -> None:
        for line in progress.lines:
            say(line)

    try:
        return ask(host, call, request, root=True, timeout=None, on_progress=show)
    except Unreachable as error:
        raise _reworded(error, f"{host.name}: {error} The outcome is unknown: see `hostctl status`.") from None
    except HostctlError as error:
        raise _reworded(error, f"{host.name}: {error}") from None
    except KeyboardInterrupt:
        raise Unreadable(f"interrupted, and {host.name} may carry on alone. See `hostctl status`.") from None


@contextmanager
def updating_wiki(fleet: Fleet, host: Host, warn: Say) -> Iterator[None]:
    """Bring the wiki up to date afterwards, however the block ends."""
    try:
        yield
    finally:
        for warning in update_wiki(fleet, [host.name]):
            warn(warning)


def split_pipelines(fleet: Fleet, host: Host, workloads: Iterable[Workload]) -> list[tuple[Service, list[Service]]]:
    """Return each of these whose pipeline also has members on other hosts, with those members."""
    found = []
    for workload in workloads:
        if workload.service is None or workload.service not in host.services:
            continue
        service = host.services[workload.service]
        elsewhere = [member for member in fleet.members(service) if member.host != host.name]
        if elsewhere:
            found.append((service, elsewhere))
    return found


def _reworded(error: HostctlError, message: str) -> HostctlError:
    """Return an error with the same exit code and causes."""
    reworded = type(error)(message)
    reworded.failures = error.failures
    return reworded
