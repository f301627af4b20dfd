"""Putting a user's own unit under a system unit, so that it can be adopted. Neither call stops anything."""

from hostctl.agent.frozen import frozen
from hostctl.agent.messages.call import Call, Nothing


@frozen(kw_only=True)
class BridgeRequest:
    service: str
    user: str
    running: bool
    boots: bool
    """Whether the user's unit was enabled."""


@frozen(kw_only=True)
class PlacedBridge:
    files: tuple[str, ...]
    digest: str | None


PLACE_BRIDGE = Call("place-bridge", "services.bridge", BridgeRequest, PlacedBridge)
REMOVE_BRIDGE = Call("remove-bridge", "services.bridge", BridgeRequest, Nothing)
