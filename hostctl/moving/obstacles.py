"""What speaks against a rename or a move, beyond what would refuse any start."""

from collections.abc import Mapping

from hostctl.agent.messages.host_state import HostState
from hostctl.check.rules.conflicts import must_stop, share_a_port
from hostctl.check.rules.gateway import unreachable_host
from hostctl.errors import HostctlError
from hostctl.moving.destination import no_suitable_runtime
from hostctl.moving.plan import ServiceMove, describe_place


def require_room(move: ServiceMove) -> None:
    """A move stops no other service."""
    new = move.new
    if not new.enabled or move.old.name != new.name:
        return
    for rival in must_stop(move.fleet.hosts[new.host], [new]):
        if share_a_port(rival, new):
            raise HostctlError(f"{rival.label} has port {new.port} already. Give {new.name} another with --port.")
        if "gpu-conflict" not in (*rival.ignore, *new.ignore):
            raise HostctlError(
                f"{new.name} is not known to fit on {describe_place(new)} beside {rival.name}. "
                f"Run `hostctl disable {rival.label}` first, or give each its `memory`."
            )


def require_key(move: ServiceMove) -> None:
    """A key that comes from one host's defaults does not move with the entry."""
    if move.old.api_keys and not move.new.api_keys:
        raise HostctlError(
            f"{move.old.label} has its api_key from the defaults of {move.old.host}, so on {move.new.host} it would "
            f"need no key. Write its api_key into its own entry ({move.old.where()}) first."
        )


def require_ready_hosts(move: ServiceMove, observations: Mapping[str, HostState]) -> None:
    old = observations[move.old.host].services[move.old.name]
    if old.drift:
        raise HostctlError(
            f"the unit of {move.old.label} was edited by hand ({', '.join(old.hand_written)}), and the edit would be "
            "left behind. Move it into the inventory, and run `hostctl deploy --overwrite` first."
        )
    if not move.changes_host:
        return
    target = observations[move.new.host]
    if target.unmounted:
        raise HostctlError(f"{move.new.host}: {', '.join(target.unmounted)} is not mounted. Mount it first.")
    runtime = move.new.runtime
    if runtime and runtime.path in target.services[move.new.name].missing:
        cause = f"{runtime.name} is {runtime.path}, which does not exist there"
        raise no_suitable_runtime(move.new, move.fleet.hosts[move.new.host], cause)
    _require_gateway(move, observations)


def _require_gateway(move: ServiceMove, observations: Mapping[str, HostState]) -> None:
    """The clients of the old host's gateway must go on reaching it."""
    gateway = observations[move.old.host].gateway
    is_routed = move.old.enabled and move.old.port is not None and move.old.is_published
    if gateway is None or gateway.settings is None or not is_routed or "gateway-unreachable" in move.new.ignore:
        return
    target = move.fleet.hosts[move.new.host]
    loss = f"the clients of the gateway of {move.old.host} would lose {move.old.name}"
    if finding := next(unreachable_host(move.fleet, target), None):
        raise HostctlError(
            f"{loss}: on {target.name}, {finding.message}. "
            f"First {finding.fix}, or add `ignore: [gateway-unreachable]` to the service."
        )
    theirs = observations[target.name].gateway
    if theirs is None or not theirs.is_running or target.name not in gateway.settings.peers:
        raise HostctlError(f"{loss}, since it does not reach {target.name} yet. Run `hostctl deploy` first.")
