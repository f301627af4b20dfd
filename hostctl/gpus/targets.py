"""Finding the GPU or the hold that is meant, when the user names no host."""

from hostctl.agent.frozen import frozen
from hostctl.agent.messages.call import Nothing
from hostctl.agent.messages.freeing import LIST_HOLDS
from hostctl.errors import HostctlError, InvalidInput, Unreadable
from hostctl.inventory.model.fleet import Fleet
from hostctl.transport.calls import ask_all


@frozen
class FoundHold:
    target: str | None
    """As HOST or HOST:GPU. It is None if the fleet has no hold."""
    warnings: list[str]


def with_host(fleet: Fleet, target: str) -> str:
    """Return HOST:GPU for the name of a GPU that one host has, and any other target as it is."""
    if target in fleet.hosts:
        return target
    matches = [f"{host.name}:{target}" for host in fleet.hosts.values() if target in host.gpus]
    if len(matches) > 1:
        raise InvalidInput(f"several hosts have a GPU named {target}; choose from {', '.join(matches)}")
    return matches[0] if matches else target


def find_only_hold(fleet: Fleet) -> FoundHold:
    """Ask every host. Raises InvalidInput if there are several holds, and Unreadable if there may be one unseen."""
    replies = ask_all(fleet.hosts.values(), LIST_HOLDS, lambda host: Nothing())
    held = []
    unread = []
    for name, reply in replies.items():
        if isinstance(reply, HostctlError):
            unread.append(f"{name} could not be asked: {reply}")
        else:
            held += [(name, gpu) for gpu in reply.gpus]
    if len(held) > 1:
        choices = ", ".join(f"{host}:{gpu}" for host, gpu in held)
        raise InvalidInput(f"there are several holds; name a host, or one of {choices}")
    if held:
        # The host's name stands for its one hold, even on a card that has been renamed or has gone.
        host, _ = held[0]
        return FoundHold(host, unread)
    if unread:
        raise Unreadable("\n".join(["no host that answered has a hold.", *unread]))
    return FoundHold(None, [])
