"""Where the gateway's files are on a host."""

from pathlib import Path

from hostctl.agent.state.paths import Paths

GATEWAY_UNIT = "hostctl-gateway.service"
GATEWAY_SOCKET = "hostctl-gateway.socket"
HELPER_UNIT = "hostctl-helper@.service"
HELPER_SOCKET = "hostctl-helper.socket"


class GatewayPaths:
    def __init__(self, paths: Paths) -> None:
        # Each version of the gateway has a folder beside the agent's, and its unit runs the one that this points to.
        self.link = paths.agents / "gateway"
        self.config = paths.state / "gateway.json"
        # It is written last and removed first, so an installation that was cut off never passes for a whole one.
        self.installed = paths.state / "gateway-installed.json"
        # This is the only folder that the gateway can write to.
        self.cache = paths.root / "var/cache/hostctl-gateway"
        # The gateway touches this when its page or its metrics are read.
        self.last_look = self.cache / "last-look"

        self.run = paths.run / "gateway"
        self.routes = self.run / "routes.json"
        self.snapshot = self.run / "snapshot.json"
        self.postponed = paths.run / "gateway-postponed.json"
        self.helper_socket = paths.run / "helper.sock"

    def usage_file(self, service: str) -> Path:
        return self.run / "usage" / service
