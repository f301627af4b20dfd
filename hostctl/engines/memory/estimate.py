"""What a service needs on each GPU, and the verdict on that. Figures are in MiB."""

import math
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field

from hostctl.agent.frozen import frozen
from hostctl.agent.messages.service import Footprint

MIB = 1 << 20

WEIGHTS = "weights"
KV_CACHE = "kv_cache"
STATE = "state"
COMPUTE = "compute"
OVERHEAD = "overhead"
PARTS = (WEIGHTS, KV_CACHE, STATE, COMPUTE, OVERHEAD)

FITS = "fits"
TIGHT = "tight"
UNKNOWN = "unknown"
NO = "no"
VERDICTS = (FITS, TIGHT, UNKNOWN, NO)
"""From the best to the worst."""

# With less than this part of a GPU to spare, the errors of the rules could decide whether a service fits.
MARGIN = 0.05
# Unified memory needs more to spare, since it also holds the system.
UNIFIED_MARGIN = 0.08
# A driver keeps up to this part of what a card is sold as.
DRIVER_RESERVE = 0.02
# NVIDIA's keeps at least this part, up to the 480 MiB that it keeps of an H100.
LEAST_NVIDIA_RESERVE = 0.01
NVIDIA_RESERVE_MIB = 480
CONTEXT_STEP = 256


@frozen
class Device:
    """A GPU, or the CPU if it has no vendor."""

    vendor: str | None = None
    memory: int | None = None
    unified: bool = False

    @property
    def usable(self) -> float | None:
        """The most that processes can take of it."""
        if self.memory is None or self.vendor != "nvidia" or self.unified:
            return self.memory
        return self.memory - min(NVIDIA_RESERVE_MIB, self.memory * LEAST_NVIDIA_RESERVE)


@dataclass
class Need:
    """Memory by part. For a part that is `unknown`, `mib` holds only as much as is certain."""

    mib: dict[str, float] = field(default_factory=lambda: dict.fromkeys(PARTS, 0.0))
    unknown: set[str] = field(default_factory=set)

    def add_bytes(self, part: str, size: float) -> None:
        self.mib[part] += size / MIB

    def include(self, other: "Need") -> None:
        for part in PARTS:
            self.mib[part] += other.mib[part]
        self.unknown |= other.unknown

    def part(self, name: str) -> float | None:
        return None if name in self.unknown else self.mib[name]

    @property
    def at_least(self) -> float:
        return sum(self.mib.values())

    @property
    def total(self) -> float | None:
        return None if self.unknown else self.at_least


@frozen(kw_only=True)
class GpuEstimate:
    """One GPU's part of a service. A figure is None where it is unknown."""

    device: Device
    need: Need
    claims: float | None
    """What it takes from other services."""
    budget: float | None
    """What it may use: the GPU, or the part of it that its flags allow."""
    least: float
    """With a smaller budget it certainly does not start."""
    wanted: float | None
    """The budget that serves the whole context."""
    margin: float = 0
    """What the engine leaves free, by moving part of the model to the CPU if it must."""

    @property
    def whole_claim(self) -> int | None:
        return None if self.claims is None else math.ceil(self.claims)

    @property
    def verdict(self) -> str:
        memory = self.device.memory
        if any(limit and self.least > limit for limit in (self.budget, self.device.usable)):
            return NO
        if memory is None or self.budget is None or self.wanted is None:
            return UNKNOWN
        starves_the_host = self.device.unified and (self.claims or 0) > memory * (1 - UNIFIED_MARGIN)
        spare = max(memory * MARGIN, self.margin + memory * DRIVER_RESERVE)
        if starves_the_host or self.wanted + spare > self.budget:
            return TIGHT
        return FITS

    @property
    def holds_the_context(self) -> bool | None:
        memory = self.device.memory
        if memory is None or self.budget is None or self.wanted is None:
            return None
        spare = memory * (UNIFIED_MARGIN if self.device.unified else DRIVER_RESERVE)
        return self.wanted + self.margin <= min(self.budget, memory - spare)


@frozen
class Estimate:
    per_gpu: tuple[GpuEstimate, ...]
    context: int | None = None
    request_context: int | None = None
    """The most tokens that one request gets, where the engine gives it fewer than `context`."""
    trained_context: int | None = None
    host_mib: float = 0
    """What stays in the host's memory."""
    assumptions: tuple[str, ...] = ()
    gaps: tuple[str, ...] = ()
    """What is unknown, and why."""
    doubts: tuple[str, ...] = ()
    """What may make the figures wrong, each to finish the phrase "hostctl does not know"."""
    spills_to_cpu: bool = False
    """Whether the engine moves to the CPU what does not fit."""
    cpu_share: float = 0
    """The part of the weights, cache and state that it is predicted to move."""
    footprint: Footprint | None = None
    """Only an engine that can run part of a model on the CPU unasked has one."""

    @property
    def need(self) -> Need:
        """The need on all its GPUs together."""
        whole = Need()
        for on_gpu in self.per_gpu:
            whole.include(on_gpu.need)
        return whole

    @property
    def verdict(self) -> str:
        return worst_verdict(on_gpu.verdict for on_gpu in self.per_gpu)


def worst_verdict(verdicts: Iterable[str]) -> str:
    return max(verdicts, key=VERDICTS.index, default=UNKNOWN)


def unknown_estimate(devices: Iterable[Device], why: str) -> Estimate:
    per_gpu = [
        GpuEstimate(
            device=device, need=Need(unknown=set(PARTS)), claims=None, budget=device.memory, least=0, wanted=None
        )
        for device in devices
    ]
    return Estimate(tuple(per_gpu), gaps=(why,))


def longest_context(estimate: Estimate, estimate_at: Callable[[int], Estimate]) -> int | None:
    """Return the longest context that fits: 0 if none does, and None if that cannot be known.

    The search ends at what the model was trained for, or at what was asked for if that is more.
    """
    ceiling = max(estimate.context or 0, estimate.trained_context or 0)
    if not ceiling or any(on_gpu.holds_the_context is None for on_gpu in estimate.per_gpu):
        return None
    # This is a binary search in steps of CONTEXT_STEP. It tries the ceiling first, since that often fits.
    low = 0
    high = math.ceil(ceiling / CONTEXT_STEP)
    middle = high
    while low < high:
        trial = estimate_at(min(ceiling, middle * CONTEXT_STEP))
        if all(on_gpu.holds_the_context for on_gpu in trial.per_gpu):
            low = middle
        else:
            high = middle - 1
        middle = (low + high + 1) // 2
    return min(ceiling, low * CONTEXT_STEP)


def round_up(count: int, multiple: int) -> int:
    return (count + multiple - 1) // multiple * multiple
