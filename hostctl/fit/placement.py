"""Where in the fleet a service, or a pasted command, would fit."""

from collections.abc import Iterator
from dataclasses import replace
from itertools import combinations

from hostctl.agent.frozen import frozen
from hostctl.agent.messages.headers import HeaderProblem, is_damaged
from hostctl.agent.messages.service import describe_share
from hostctl.check.rules.conflicts import must_stop
from hostctl.check.rules.evidence import PREDICTED, STATED, SettledNeed, settled_need
from hostctl.check.rules.findings import ERROR, Finding
from hostctl.check.rules.formats import EMULATED, UNSUPPORTED, gpu_formats
from hostctl.check.rules.run import check_service
from hostctl.engines import engine_of, memory
from hostctl.engines.memory.estimate import (
    FITS,
    MARGIN,
    NO,
    TIGHT,
    UNKNOWN,
    VERDICTS,
    WEIGHTS,
    Estimate,
    longest_context,
    worst_verdict,
)
from hostctl.engines.memory.rule import memory_rule_for
from hostctl.engines.parsed_flags import InvalidFlagValue, parse_flags
from hostctl.errors import HostctlError, InvalidInput
from hostctl.fit.model_files import with_headers
from hostctl.inventory.model.fleet import ENABLED, MAIN_MODEL, RETIRED, Fleet, Gpu, Host, Service

# In a host with more GPUs than this, only runs of neighbours are tried.
ALL_SETS_UP_TO = 4
MOST_GPUS = 64
# These findings depend on a place or a runtime, which a pasted command does not have.
_FINDINGS_OF_A_PLACE = ("does-not-fit", EMULATED, UNSUPPORTED, "unified-share-unset")


@frozen
class Placement:
    """How a service would fare on one set of GPUs."""

    host: str
    gpus: tuple[Gpu, ...]
    estimate: Estimate
    verdict: str
    claims: tuple[int | None, ...]
    """The MiB that it would take of each GPU."""
    basis: str
    """Where `claims` comes from: STATED, MEASURED or PREDICTED."""
    must_stop: tuple[str, ...]
    longest_context: int | None
    notes: tuple[str, ...]
    is_own: bool
    """Whether the inventory has the service on these GPUs."""


@frozen
class Fit:
    service: Service
    estimate: Estimate
    shown_on: Placement | None
    """The place that `estimate` is for: a service's own GPUs, or the best that a command could have."""
    placements: list[Placement]
    findings: list[Finding]

    @property
    def unread_model(self) -> HeaderProblem | None:
        """Why the model could not be read, if that leaves no figure for its weights."""
        header = self.service.evidence.headers.get(MAIN_MODEL)
        if not isinstance(header, HeaderProblem) or self.estimate.need.part(WEIGHTS) is not None:
            return None
        if self.shown_on and self.shown_on.basis != PREDICTED:
            return None
        return header


def fit_service(fleet: Fleet, service: Service, *, offline: bool) -> Fit:
    """Try a service of the inventory on its own GPUs, and on every other set in the fleet."""
    if service.state == RETIRED and service.runtime is None:
        raise InvalidInput(f"{service.label} is retired, and the inventory no longer says what it ran")
    service = _read_models(fleet, service, offline=offline)
    placements = _placements(fleet, service)
    own = next((placement for placement in placements if placement.is_own), None)
    findings = [finding for finding in check_service(fleet, service) if finding.code != "does-not-fit"]
    estimate = own.estimate if own else memory.predict(service, ())
    return Fit(service, estimate, own, placements, findings)


def fit_command(fleet: Fleet, service: Service, *, offline: bool) -> Fit:
    """Try a pasted command on every set of GPUs, and show it on the best of the size that its flags ask for."""
    if service.model is None:
        raise InvalidInput("that command names no model that hostctl can find; give it a path, or a repository")
    service = replace(_read_models(fleet, service, offline=offline), host="")
    placements = _placements(fleet, service)
    count = _gpus_asked_for(service)
    suited = [placement for placement in placements if len(placement.gpus) == count]
    best = min(suited, key=lambda placement: (VERDICTS.index(placement.verdict), len(placement.notes)), default=None)
    gpus = best.gpus if best else tuple(Gpu(name=f"GPU {index}", vendor="nvidia") for index in range(count))
    findings = check_service(fleet, replace(service, gpus=gpus))
    findings = [finding for finding in findings if finding.code not in _FINDINGS_OF_A_PLACE]
    return Fit(service, memory.predict(service, gpus), best, placements, findings)


def _read_models(fleet: Fleet, service: Service, *, offline: bool) -> Service:
    service = with_headers(fleet, service, offline=offline)
    for header in service.evidence.headers.values():
        if is_damaged(header) and "model-damaged" not in service.ignore:
            raise HostctlError(f"{header.message}. Download it again, or correct the path.")
    return service


def _gpus_asked_for(service: Service) -> int:
    rule = memory_rule_for(engine_of(service))
    if rule is None:
        return 1
    try:
        return max(1, min(rule.gpus_asked_for(parse_flags(service)), MOST_GPUS))
    except InvalidFlagValue:
        return 1


def _placements(fleet: Fleet, service: Service) -> list[Placement]:
    """Return every placement, with the service's own first."""
    placements = []
    if service.host and service.gpus:
        placements.append(_place(fleet, service, fleet.hosts[service.host], service.gpus))
    for host in fleet.hosts.values():
        for gpus in _gpu_sets(host):
            if host.name != service.host or set(gpus) != set(service.gpus):
                placements.append(_place(fleet, service, host, gpus))
    return placements


def _gpu_sets(host: Host) -> Iterator[tuple[Gpu, ...]]:
    for vendor in dict.fromkeys(gpu.vendor for gpu in host.gpus.values()):
        gpus = tuple(gpu for gpu in host.gpus.values() if gpu.vendor == vendor)
        for size in range(1, len(gpus) + 1):
            is_power_of_two = size.bit_count() == 1
            if len(gpus) <= ALL_SETS_UP_TO:
                yield from combinations(gpus, size)
            elif is_power_of_two or size == len(gpus):
                for start in range(0, len(gpus) - size + 1, size):
                    yield gpus[start : start + size]


def _place(fleet: Fleet, service: Service, host: Host, gpus: tuple[Gpu, ...]) -> Placement:
    is_own = host.name == service.host and gpus == service.gpus
    nodes = len(fleet.members(service))
    moved = _moved(service, host, gpus, is_own=is_own)
    estimate = memory.predict(moved, gpus, nodes)

    settled_needs = [settled_need(moved, gpu) for gpu in gpus]
    verdicts = []
    claims = []
    for gpu, on_gpu, settled in zip(gpus, estimate.per_gpu, settled_needs, strict=True):
        verdicts.append(_verdict_on_settled(gpu, settled) if settled else on_gpu.verdict)
        claims.append(settled.mib if settled else on_gpu.whole_claim)

    format_findings = [finding for finding in gpu_formats(fleet, moved) if finding.code not in service.ignore]
    # On its own GPUs the flags may divide the model in another way, and the checks judge that.
    divides = is_own or _divides_among(moved, len(gpus))
    cannot_run = not divides or any(finding.severity == ERROR for finding in format_findings)
    if estimate.cpu_share:
        verdicts.append(estimate.verdict)  # The engine goes by no stated or measured figure.
    verdict = NO if cannot_run else worst_verdict(verdicts)
    notes = [finding.code for finding in format_findings if verdict != NO or finding.severity == ERROR]
    if not divides:
        notes.append("its heads do not divide among these")
    elif estimate.cpu_share and not cannot_run:
        notes.append(f"{describe_share(estimate.cpu_share)} on the CPU")
    longest: int | None = 0
    if not cannot_run:
        longest = longest_context(estimate, lambda context: memory.predict(moved, gpus, nodes, context))

    starts = verdict != NO or (estimate.spills_to_cpu and not cannot_run)
    return Placement(
        host=host.name,
        gpus=gpus,
        estimate=estimate,
        verdict=verdict,
        claims=tuple(claims),
        basis=settled_needs[0].basis if settled_needs[0] else PREDICTED,
        must_stop=_names_to_stop(fleet, host, moved, service) if starts else (),
        longest_context=longest,
        notes=tuple(notes),
        is_own=is_own,
    )


def _moved(service: Service, host: Host, gpus: tuple[Gpu, ...], *, is_own: bool) -> Service:
    """Return the service as it would be if it were enabled on these GPUs."""
    # A measurement holds for the cards that it was taken on, and `memory` for as many as it was written for.
    return replace(
        service,
        host=host.name,
        gpus=gpus,
        state=ENABLED,
        port=service.port if is_own else None,
        memory=service.memory if len(gpus) == len(service.gpus) else None,
        evidence=replace(service.evidence, is_current=service.evidence.is_current and is_own),
    )


def _divides_among(service: Service, gpu_count: int) -> bool:
    rule = memory_rule_for(engine_of(service))
    return rule is None or rule.divides_among(memory.model_info_for(service), gpu_count)


def _verdict_on_settled(gpu: Gpu, need: SettledNeed) -> str:
    if need.basis != STATED:
        return FITS  # It was measured on this very GPU.
    if gpu.memory is None:
        return UNKNOWN
    if need.mib > gpu.memory:
        return NO
    if need.mib > gpu.memory * (1 - MARGIN):
        return TIGHT
    return FITS


def _names_to_stop(fleet: Fleet, host: Host, moved: Service, original: Service) -> tuple[str, ...]:
    """Name what would have to stop. A pipeline stops as a whole, and its ranks elsewhere are named with their hosts."""
    # Another host may have a different service of the same name.
    arriving = moved if host.name == original.host else replace(moved, name=original.label)
    leaving = [member for rival in must_stop(host, [arriving]) for member in fleet.members(rival)]
    return tuple(dict.fromkeys(member.name if member.host == host.name else member.label for member in leaving))
