"""A host's gateway: its settings, what a host has installed, and the change from one to the other."""

from dataclasses import field

from hostctl.agent.frozen import frozen

GATEWAY_USER = "hostctl-gateway"


@frozen(kw_only=True)
class GatewaySettings:
    host: str
    listen: str
    port: int
    is_open: bool = False
    """Whether the inventory lets other machines use it without a key."""
    peers: dict[str, str] = field(default_factory=dict)
    """The base URL of each other host's gateway, by the host's name."""
    peer_keys: dict[str, str] = field(default_factory=dict)
    """The name of one of its own keys that each of those has too. No other key is sent to ask for their names."""
    package: str = ""
    """The digest of the gateway's code and libraries."""


@frozen
class GatewayConfig:
    """What the gateway reads. Only root and the gateway's user can."""

    settings: GatewaySettings
    keys: dict[str, str] = field(repr=False)
    """By name. With none, the gateway is open."""


@frozen(kw_only=True)
class InstalledGateway:
    settings: GatewaySettings | None
    """It is None if an installation or a removal was cut off."""
    keys_match: bool
    is_running: bool


@frozen(kw_only=True)
class GatewayChange:
    settings: GatewaySettings | None
    """It is None for a removal."""
    summary: str
    """What happens, in words for the plan and the history."""
    needs_package: bool = False
    after_commit: bool = False
    """A service that the change stops has its port, so it is installed last, and only if the change is committed."""


@frozen
class GatewayPayload:
    """What a change to the gateway needs and must not show: it is in no plan, journal or result."""

    keys: dict[str, str] = field(repr=False)
    package: str | None = field(repr=False)
    """A zip file, in base64."""
