"""Where a service is to go, and with which runtime. Nothing here does I/O."""

from collections.abc import Mapping, Sequence

from hostctl.agent.frozen import frozen
from hostctl.engines import engine_of
from hostctl.engines.memory.estimate import NO, VERDICTS
from hostctl.errors import HostctlError, InvalidInput
from hostctl.fit.placement import Placement
from hostctl.inventory.model.fleet import RETIRED, Fleet, Gpu, Host, Runtime, Service
from hostctl.inventory.model.rules import service_faults
from hostctl.inventory.model.targets import parse_target
from hostctl.inventory.model.values import suggestion


@frozen(kw_only=True)
class MoveTarget:
    host: Host
    gpus: tuple[Gpu, ...]
    runtime: Runtime
    """If the host has none of this name, its entry is copied there."""
    port: int | None = None
    """None keeps the one that it has."""


def require_renamable(fleet: Fleet, service: Service, name: str) -> None:
    _require_managed(service)
    faults = [fault for _, fault in service_faults(name, {"runtime": service.runtime})]
    if faults:
        raise InvalidInput(f"{name}: {faults[0]}")
    if name == service.name:
        raise InvalidInput(f"{service.label} has that name already")
    _require_free_name(fleet.hosts[service.host], name)


def require_movable(service: Service, host: Host) -> None:
    if service.pipeline:
        raise HostctlError(
            f"{service.label} is a rank of the pipeline {service.pipeline.name}, and a pipeline cannot be moved. "
            "Edit its ranks in the inventory, and run `hostctl deploy`."
        )
    if service.state == RETIRED:
        raise HostctlError(f"{service.label} is retired, so there is nothing to move. Enable it first.")
    _require_managed(service)
    if host.name != service.host:
        _require_free_name(host, service.name)


def _require_managed(service: Service) -> None:
    if not service.managed:
        raise HostctlError(
            f"the unit of {service.label} is hand-written, and hostctl does not rewrite it. "
            "Take it over with `hostctl adopt` first."
        )


def _require_free_name(host: Host, name: str) -> None:
    if other := host.services.get(name):
        raise HostctlError(f"{host.name} has a service named {name} already ({other.where()}). Rename one of them.")


def parse_destination(fleet: Fleet, target: str) -> tuple[Host, tuple[Gpu, ...]]:
    """Return the host and the cards of HOST, HOST:GPU or HOST:GPU,GPU."""
    first, *others = target.split(",")
    host, first_gpu = parse_target(fleet, first)
    if first_gpu is None and others:
        raise InvalidInput(f"{target} is not one place; write HOST, HOST:GPU or HOST:GPU,GPU")
    words = [first_gpu, *(parse_target(fleet, f"{host.name}:{other}")[1] for other in others)]
    return host, tuple(_find_gpu(host, word) for word in words if word)


def _find_gpu(host: Host, word: str) -> Gpu:
    for gpu in host.gpus.values():
        if word in (gpu.name, gpu.pci):
            return gpu
    raise InvalidInput(f"the inventory gives {host.name} no GPU at {word}; add it to hostctl_gpus")


def choose_gpus(
    service: Service, host: Host, placements: Sequence[Placement], blocked: Mapping[str, str]
) -> tuple[Gpu, ...]:
    """Return as many cards of this host as it has now, on which it fits best with nothing stopped for it.

    `blocked` says, by name, what keeps it off a card that the inventory shows as free.
    """
    count = len(service.gpus)
    candidates = [each for each in placements if each.host == host.name and len(each.gpus) == count and not each.is_own]
    if not candidates:
        raise HostctlError(f"{host.name} has no other place with as many GPUs as {service.name} has. Name its cards.")
    usable = [each for each in candidates if each.verdict != NO and not (service.enabled and each.must_stop)]
    usable = [each for each in usable if blocked.keys().isdisjoint(gpu.name for gpu in each.gpus)]
    if not usable:
        causes = "; ".join(_why_unusable(each, blocked) for each in candidates)
        raise HostctlError(
            f"{host.name} has no room for {service.name}: {causes}. "
            f"See `hostctl fit {service.label}`, and disable what is in the way or name a card."
        )

    def rank(placement: Placement) -> tuple[int, bool, int, int]:
        users = [other for other in host.services.values() if other.enabled and set(other.gpus) & set(placement.gpus)]
        is_other_vendor = placement.gpus[0].vendor != service.gpus[0].vendor
        return VERDICTS.index(placement.verdict), is_other_vendor, len(placement.notes), len(users)

    return min(usable, key=rank).gpus


def _why_unusable(placement: Placement, blocked: Mapping[str, str]) -> str:
    cards = " + ".join(gpu.name for gpu in placement.gpus)
    if placement.verdict == NO:
        return f"it does not fit on {cards}"
    for gpu in placement.gpus:
        if gpu.name in blocked:
            return f"{gpu.name} is {blocked[gpu.name]}"
    return f"{cards} is taken by {', '.join(placement.must_stop)}"


def choose_runtime(service: Service, host: Host, gpus: tuple[Gpu, ...], named: str | None) -> Runtime:
    """Return the host's runtime of the same name, or else the same build, or else the host's one of that engine."""
    current = service.runtime
    assert current is not None
    if named:
        if named not in host.runtimes:
            raise InvalidInput(f"{host.name} has no runtime named {named}; {suggestion(named, host.runtimes)}")
        return host.runtimes[named]
    namesake = host.runtimes.get(current.name)
    if namesake and namesake.engine == current.engine:
        return namesake
    is_same_vendor = {gpu.vendor for gpu in gpus} == {gpu.vendor for gpu in service.gpus}
    can_be_copied = namesake is None and is_same_vendor
    if can_be_copied and current.path is None:
        return current
    alternatives = _alternatives(service, host)
    if len(alternatives) == 1:
        return alternatives[0]
    if can_be_copied:
        return current
    raise no_suitable_runtime(service, host, f"{current.name} is set up for {service.host}")


def no_suitable_runtime(service: Service, host: Host, cause: str) -> HostctlError:
    advice = "Add one to its hostctl_runtimes, and name it with --runtime."
    if alternatives := _alternatives(service, host):
        advice = f"Name one with --runtime: it has {', '.join(runtime.name for runtime in alternatives)}."
    return HostctlError(f"{host.name} has no suitable runtime for {service.name}: {cause}. {advice}")


def _alternatives(service: Service, host: Host) -> list[Runtime]:
    """Only one build of a model server can stand in for another. Two plain commands have nothing in common."""
    current = service.runtime
    if current is None or not engine_of(service).serves_a_model:
        return []
    others = [runtime for runtime in host.runtimes.values() if runtime.name != current.name]
    return [runtime for runtime in others if (runtime.engine, runtime.program) == (current.engine, current.program)]
