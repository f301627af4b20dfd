"""The services of the gateway's own host, as root last published them."""

from hostctl.agent.gateway.local_service import LocalService
from hostctl.agent.gateway.watched_file import WatchedFile
from hostctl.agent.messages.routes import RouteTable
from hostctl.agent.routing.paths import GatewayPaths
from hostctl.agent.state.paths import Paths
from hostctl.agent.state.trials import is_any_ending


class LocalRoutes:
    def __init__(self, paths: Paths) -> None:
        self.services: dict[str, LocalService] = {}
        self.ever_routed: dict[str, LocalService] = {}
        """A service that has lost its route may still be answering, and may come back."""
        self._paths = paths
        self._file = WatchedFile(GatewayPaths(paths).routes, RouteTable)
        self._table: RouteTable | None = None

    @property
    def published_at(self) -> float:
        return self._file.modified

    def refresh(self) -> bool:
        """Take up the routes if they have changed, and return whether they had."""
        table = self._file.read()
        if table is self._table or table is None:
            return False
        for route in table.routes:
            if route.name not in self.ever_routed:
                self.ever_routed[route.name] = LocalService(self._paths, route)
            self.ever_routed[route.name].route = route
        self.services = {route.name: self.ever_routed[route.name] for route in table.routes}
        self._table = table
        return True

    def is_paused(self, service: LocalService) -> bool:
        """A pause never outlasts its change's journal, or the ending of its trial, whatever became of them."""
        return service.route.paused and (self._paths.journal.exists() or is_any_ending(self._paths))

    def are_logins_closed(self) -> bool:
        """systemd closes them as a shutdown begins, and opens them late in a boot."""
        return (self._paths.root / "run/nologin").exists()
