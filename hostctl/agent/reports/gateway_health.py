"""Whether a host's gateway is doing its job. This only reads, and never starts it."""

from contextlib import suppress

from hostctl.agent.context import Context
from hostctl.agent.errors import Unknown
from hostctl.agent.messages.gateway import GatewayConfig, GatewaySettings
from hostctl.agent.messages.observation import Actual
from hostctl.agent.messages.service import Manifest, Probe, State
from hostctl.agent.messages.status import GatewayStatus
from hostctl.agent.routing.paths import GATEWAY_SOCKET, GATEWAY_UNIT, HELPER_SOCKET, GatewayPaths
from hostctl.agent.services.endpoint import Endpoint
from hostctl.agent.services.observe import HEALTH_TIMEOUT_S
from hostctl.agent.state.documents import read_document
from hostctl.agent.system.systemd import Unit

_SEE_LOG = f"See `journalctl -u {GATEWAY_UNIT.removesuffix('.service')}` on its host"


def read_gateway_status(context: Context) -> GatewayStatus:
    """Return the state of a gateway of which some part is installed."""
    files = GatewayPaths(context.paths)
    settings = None
    config = None
    with suppress(Unknown):
        settings = read_document(files.installed, GatewaySettings)
        config = read_document(files.config, GatewayConfig)
    if settings is None:
        return GatewayStatus(actual=Actual.FAILED, problem="it is not wholly installed. Run `hostctl deploy`")
    properties = ["ActiveState", "Result", "NRestarts"]
    units = context.systemd.show([GATEWAY_UNIT, GATEWAY_SOCKET, HELPER_SOCKET], properties)
    actual, problem = _judge_units(units)
    # A request to one that is not running would start it, through its socket.
    if actual is Actual.READY and (silence := _health_problem(settings)):
        actual = Actual.UNHEALTHY
        problem = f"{silence}. {_SEE_LOG}, and restart that unit"
    needs_key = bool(config.keys) if config else None
    return GatewayStatus(
        actual=actual, problem=problem, listen=settings.listen, port=settings.port, needs_key=needs_key
    )


def _judge_units(units: dict[str, Unit]) -> tuple[Actual, str | None]:
    gateway = units[GATEWAY_UNIT]
    if units[GATEWAY_SOCKET]["ActiveState"] == "failed":
        return Actual.FAILED, "it could not open its port. Stop what has taken that, and run `hostctl deploy`"
    if gateway["ActiveState"] == "failed":
        return Actual.FAILED, f"systemd says: {gateway['Result']}. {_SEE_LOG}, and run `hostctl deploy`"
    if gateway["ActiveState"] == "activating":
        if gateway["NRestarts"] == "0" and gateway["Result"] == "success":
            return Actual.STARTING, None
        return Actual.FAILED, f"it has ended, and systemd keeps starting it again. {_SEE_LOG}"
    if gateway["ActiveState"] not in ("active", "reloading") or units[GATEWAY_SOCKET]["ActiveState"] != "active":
        return Actual.STOPPED, "`hostctl deploy` starts it"
    if units[HELPER_SOCKET]["ActiveState"] != "active":
        return Actual.UNHEALTHY, f"it can wake no service, since {HELPER_SOCKET} is down. Run `hostctl deploy`"
    return Actual.READY, None


def _health_problem(settings: GatewaySettings) -> str | None:
    gateway = Manifest(
        name="gateway",
        managed=False,
        state=State.ENABLED,
        listen=settings.listen,
        port=settings.port,
        probe=Probe(health="/health"),
        start_timeout=0,
        drain_timeout=0,
    )
    return Endpoint(gateway, key=None).health_problem(HEALTH_TIMEOUT_S)
