"""Finding the services that `bench` is to ask, and whether they can be asked now."""

from hostctl.agent.frozen import frozen
from hostctl.agent.messages.bench import RunningService
from hostctl.bench.target import RemoteService
from hostctl.check.rules.conflicts import conflict
from hostctl.engines import possible_engines
from hostctl.errors import HostctlError, InvalidInput, Unreadable
from hostctl.history import query, record_files
from hostctl.history.query import EventSubject
from hostctl.inventory.model.fleet import Fleet, Service


@frozen
class RunningRival:
    remote: RemoteService
    running: RunningService | None
    """It is None for an on-demand service, which is woken when its turn comes."""


@frozen
class AbsentRival:
    subject: EventSubject
    why: str
    """Why it cannot be asked now."""


def answering_service(fleet: Fleet, service: Service) -> Service:
    """Return the service to send requests to, which for a pipeline is its head."""
    head = fleet.members(service)[0]
    if head.state == "retired":
        raise InvalidInput(f"{head.label} is retired. Its last run can still be named with --against.")
    if head.port is None:
        raise InvalidInput(f"{head.label} has no port in the inventory, so there is nothing to ask. Give it one.")
    return head


def require_running(remote: RemoteService) -> RunningService:
    """Return it as it runs. Raises HostctlError if it does not run and cannot be woken, or is not for chat."""
    state = remote.read_state()
    if state.running is None and remote.can_be_woken:
        state = remote.wake()
    if state.running is None:
        raise HostctlError(_not_running(remote.service, state.active_state))
    _require_chat(remote.service, state.running)
    return state.running


def _require_chat(service: Service, running: RunningService) -> None:
    """Go by its flags, since such a server may answer a chat all the same, with figures that mean nothing."""
    for engine in possible_engines(service):
        for flag in (*engine.flags_in_environment(running.env), *engine.flags.parse(running.argv)):
            if engine.rules_out_chat(flag):
                shown = " ".join([flag.spelling, *flag.values[:1]])
                raise HostctlError(
                    f"{service.label} embeds or reranks (it runs with {shown}), and bench measures only chat. "
                    "Name a service that chats."
                )


def _not_running(service: Service, active_state: str) -> str:
    if active_state == "activating":
        return f"{service.label} is still starting. Run this again once `hostctl status` says that it is ready."
    return f"{service.label} is not running, and bench starts nothing. Start it with `hostctl switch {service.label}`."


def find_rival(fleet: Fleet, service: Service, name: str) -> RunningRival | AbsentRival:
    """Return the service that --against names if it runs too, and otherwise why it cannot be asked."""
    events = record_files.read_events(fleet.wiki)[0] if fleet.wiki else []
    subject = query.one_subject(fleet, events, name)
    if subject.service is None:
        raise InvalidInput(f"{name} is a host; --against takes a service")
    host = fleet.hosts.get(subject.host)
    other = host.services.get(subject.service) if host else None
    if other is None:
        return AbsentRival(subject, f"{subject.service} is neither in the inventory nor on trial")
    if other.state == "retired":
        return AbsentRival(subject, f"{subject.service} is retired")

    other = answering_service(fleet, other)
    subject = EventSubject(other.host, other.name)
    if other is service:
        return AbsentRival(subject, f"{other.name} is compared with itself")
    remote = RemoteService(fleet, other)
    try:
        running = remote.read_state().running
    except Unreadable as error:
        return AbsentRival(subject, f"{other.name} could not be read ({str(error).rstrip('.')})")
    if remote.can_be_woken:
        return RunningRival(remote, None)
    if running:
        _require_chat(other, running)
        return RunningRival(remote, running)
    if other.host == service.host and conflict(other, service):
        return AbsentRival(subject, f"{other.name} cannot run together with {service.name}")
    return AbsentRival(subject, f"{other.name} is not running")
