"""Which gateway a host has."""

from contextlib import suppress

from hostctl.agent.context import Context
from hostctl.agent.errors import Unknown
from hostctl.agent.messages.gateway import GatewayConfig, GatewaySettings, InstalledGateway
from hostctl.agent.routing.paths import GATEWAY_SOCKET, GATEWAY_UNIT, HELPER_SOCKET, GatewayPaths
from hostctl.agent.state.documents import read_document


def observe_gateway(context: Context, keys: dict[str, str]) -> InstalledGateway | None:
    """Return None if no part of a gateway is installed. `keys` are compared with its own, which stay on the host."""
    files = GatewayPaths(context.paths)
    if not files.link.is_symlink():
        return None
    settings = None
    config = None
    with suppress(Unknown):  # Installing it again repairs a damaged file.
        settings = read_document(files.installed, GatewaySettings)
        config = read_document(files.config, GatewayConfig)
    keys_match = config is not None and config.keys == keys
    return InstalledGateway(settings=settings, keys_match=keys_match, is_running=gateway_is_running(context))


def gateway_is_running(context: Context) -> bool:
    units = context.systemd.show([GATEWAY_UNIT, GATEWAY_SOCKET, HELPER_SOCKET], ["ActiveState"])
    return all(unit["ActiveState"] in ("active", "reloading") for unit in units.values())
