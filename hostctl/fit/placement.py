"""Where in the fleet a service, or a pasted command, would fit."""

import math
from collections.abc import Iterator
from dataclasses import dataclass, replace
from itertools import combinations

from hostctl.check.rules.conflicts import must_stop
from hostctl.check.rules.evidence import PREDICTED, STATED, settled_need
from hostctl.check.rules.findings import ERROR, Finding
from hostctl.check.rules.formats import UNSUPPORTED, gpu_formats
from hostctl.check.rules.run import check_service
from hostctl.engines import engine_of, memory
from hostctl.engines.llamacpp.memory import proportions
from hostctl.engines.memory import gpu_share
from hostctl.engines.memory.estimate import FITS, MARGIN, NO, TIGHT, UNKNOWN, VERDICTS, Estimate, longest_context, worst
from hostctl.engines.parsed_flags import OddValue, given_to
from hostctl.errors import HostctlError, InvalidInput
from hostctl.fit.model_files import with_headers
from hostctl.inventory.model.fleet import ENABLED, RETIRED, Fleet, Gpu, Host, Service

# With more GPUs than this in a host, only runs of neighbours are tried.
ALL_SETS_UP_TO = 4
MOST_GPUS = 64
# These depend on a place or a runtime, which a pasted command does not have.
_OF_A_PLACE = ("does-not-fit", "format-emulated", UNSUPPORTED, "unified-share-unset")


@dataclass(frozen=True)
class Placement:
    host: str
    gpus: tuple[Gpu, ...]
    estimate: Estimate
    verdict: str
    claims: tuple[int | None, ...]
    """On each GPU."""
    basis: str
    must_stop: tuple[str, ...]
    longest_context: int | None
    notes: tuple[str, ...]
    is_own: bool


@dataclass(frozen=True)
class Fit:
    service: Service
    estimate: Estimate
    """On its own GPUs; for a command, on the best that it could have."""
    shown_on: Placement | None
    placements: list[Placement]
    findings: list[Finding]


def fit_service(fleet: Fleet, service: Service, *, offline: bool) -> Fit:
    if service.state == RETIRED and service.runtime is None:
        raise InvalidInput(f"{service.label} is retired, and the inventory no longer says what it ran")
    service = _read(fleet, service, offline=offline)
    placements = _placements(fleet, service)
    own = next((placement for placement in placements if placement.is_own), None)
    findings = [each for each in check_service(fleet, service) if each.code != "does-not-fit"]
    return Fit(service, own.estimate if own else memory.estimate(service, ()), own, placements, findings)


def fit_command(fleet: Fleet, service: Service, *, offline: bool) -> Fit:
    if service.model is None:
        raise InvalidInput("that command names no model that hostctl can find; give it a path, or a repository")
    service = replace(_read(fleet, service, offline=offline), host="")
    placements, count = _placements(fleet, service), _gpus_asked_for(service)
    suited = [placement for placement in placements if len(placement.gpus) == count]
    best = min(suited, key=lambda each: (VERDICTS.index(each.verdict), len(each.notes)), default=None)
    gpus = best.gpus if best else tuple(Gpu(name=f"GPU {index}", vendor="nvidia") for index in range(count))
    findings = [each for each in check_service(fleet, replace(service, gpus=gpus)) if each.code not in _OF_A_PLACE]
    return Fit(service, memory.estimate(service, gpus), best, placements, findings)


def _read(fleet: Fleet, service: Service, *, offline: bool) -> Service:
    service = with_headers(fleet, service, offline=offline)
    for header in service.evidence.headers.values():
        if header.get("damaged") and "model-damaged" not in service.ignore:
            raise HostctlError(f"{header['problem']}. Download it again, or correct the path.")
    return service


def _gpus_asked_for(service: Service) -> int:
    engine, given = engine_of(service).name, given_to(service)
    try:
        if engine == "llamacpp":
            count = len((given.text("device") or "").split(",")) if given.has("device") else len(proportions(given))
        else:
            count = math.prod(gpu_share.sizes_of(given, engine)) // (given.positive("nnodes") or 1)
    except OddValue:
        count = 1
    return max(1, min(count, MOST_GPUS))


def _placements(fleet: Fleet, service: Service) -> list[Placement]:
    places = [(fleet.hosts[service.host], service.gpus)] if service.host and service.gpus else []
    for host in fleet.hosts.values():
        places += [
            (host, gpus) for gpus in _sets_of(host) if (host.name, set(gpus)) != (service.host, set(service.gpus))
        ]
    return [_placement(fleet, service, host, gpus) for host, gpus in places]


def _sets_of(host: Host) -> Iterator[tuple[Gpu, ...]]:
    for vendor in dict.fromkeys(gpu.vendor for gpu in host.gpus.values()):
        gpus = tuple(gpu for gpu in host.gpus.values() if gpu.vendor == vendor)
        for size in range(1, len(gpus) + 1):
            if len(gpus) <= ALL_SETS_UP_TO:
                yield from combinations(gpus, size)
            elif size.bit_count() == 1 or size == len(gpus):
                yield from (gpus[at : at + size] for at in range(0, len(gpus) - size + 1, size))


def _placement(fleet: Fleet, service: Service, host: Host, gpus: tuple[Gpu, ...]) -> Placement:
    is_own, nodes = (host.name, gpus) == (service.host, service.gpus), len(fleet.members(service))
    # A measurement holds for the cards that it was taken on, and `memory` for as many as it was written for.
    moved = replace(
        service,
        host=host.name,
        gpus=gpus,
        state=ENABLED,
        port=service.port if is_own else None,
        memory=service.memory if len(gpus) == len(service.gpus) else None,
        evidence=replace(service.evidence, is_current=service.evidence.is_current and is_own),
    )
    estimate = memory.estimate(moved, gpus, nodes)
    settled = [settled_need(moved, gpu) for gpu in gpus]
    verdicts, claims = [], []
    for gpu, share, need in zip(gpus, estimate.shares, settled, strict=True):
        verdicts.append(_verdict_on(gpu, *need) if need else share.verdict)
        claims.append(need[0] if need else share.whole_claim)
    faults = [each for each in gpu_formats(fleet, moved) if each.code not in service.ignore]
    heads = (shape := memory.facts_of(moved).shape) and shape.heads
    engine = engine_of(service).name
    is_uneven = engine in gpu_share.SHARE_FLAGS and not is_own and bool(heads and heads % len(gpus))
    refused = is_uneven or any(fault.severity == ERROR for fault in faults)
    verdict = NO if refused else worst(verdicts)
    faults = [fault for fault in faults if verdict != NO or fault.severity == ERROR]
    return Placement(
        host=host.name,
        gpus=gpus,
        estimate=estimate,
        verdict=verdict,
        claims=tuple(claims),
        basis=settled[0][1] if settled[0] else PREDICTED,
        must_stop=() if verdict == NO else _must_stop(fleet, host, moved, service),
        longest_context=0 if refused else longest_context(estimate, lambda at: memory.estimate(moved, gpus, nodes, at)),
        notes=(*(fault.code for fault in faults), *["its heads do not divide among these"] * is_uneven),
        is_own=is_own,
    )


def _verdict_on(gpu: Gpu, mib: int, basis: str) -> str:
    if gpu.memory is None:
        return UNKNOWN if basis == STATED else FITS
    if mib > gpu.memory and basis == STATED:
        return NO
    return TIGHT if basis == STATED and mib > gpu.memory * (1 - MARGIN) else FITS


def _must_stop(fleet: Fleet, host: Host, moved: Service, original: Service) -> tuple[str, ...]:
    """A pipeline stops as a whole. Its ranks on other hosts are named with their hosts."""
    arriving = moved if host.name == original.host else replace(moved, name=original.label)
    leaving = [member for rival in must_stop(host, [arriving]) for member in fleet.members(rival)]
    return tuple(dict.fromkeys(each.name if each.host == host.name else each.label for each in leaving))
