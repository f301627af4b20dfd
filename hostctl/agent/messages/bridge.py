"""Putting a user's own unit under a system unit, so that it can be adopted. Neither call stops anything."""

from dataclasses import dataclass

from hostctl.agent.messages.call import Call, Nothing


@dataclass(frozen=True, kw_only=True)
class BridgeRequest:
    service: str
    user: str
    running: bool
    boots: bool
    """Whether the user's unit was enabled."""


@dataclass(frozen=True, kw_only=True)
class PlacedBridge:
    files: tuple[str, ...]
    digest: str | None


PLACE_BRIDGE = Call("place-bridge", "services.bridge", BridgeRequest, PlacedBridge)
REMOVE_BRIDGE = Call("remove-bridge", "services.bridge", BridgeRequest, Nothing)
