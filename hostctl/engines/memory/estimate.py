"""What a service needs on each GPU, and the verdict on that. Figures are in MiB."""

import math
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field

MIB = 1 << 20
WEIGHTS, KV_CACHE, STATE, COMPUTE, OVERHEAD = PARTS = ("weights", "kv_cache", "state", "compute", "overhead")
FITS, TIGHT, UNKNOWN, NO = VERDICTS = ("fits", "tight", "unknown", "no")
# With less than this part of a GPU to spare, the rules' errors could decide. Unified memory also holds the system.
MARGIN, UNIFIED_MARGIN = 0.05, 0.08
# A driver keeps up to this part of what a card is sold as.
RESERVED = 0.02
CONTEXT_STEP = 256


@dataclass(frozen=True)
class Card:
    vendor: str | None = None
    memory: int | None = None
    unified: bool = False


@dataclass
class Need:
    """Of a part that is `unknown`, `mib` holds only what is certain."""

    mib: dict[str, float] = field(default_factory=lambda: dict.fromkeys(PARTS, 0.0))
    unknown: set[str] = field(default_factory=set)

    def add(self, part: str, size_bytes: float) -> None:
        self.mib[part] += size_bytes / MIB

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


@dataclass(frozen=True)
class Share:
    """One GPU's part of a service."""

    card: Card
    need: Need
    claims: float | None
    """What it takes from others."""
    budget: float | None
    """What it may use: the GPU, or the part of it that its flags allow."""
    least: float
    """With a smaller budget it certainly does not start."""
    wanted: float | None
    """The budget that serves the whole context."""

    @property
    def whole_claim(self) -> int | None:
        return None if self.claims is None else math.ceil(self.claims)

    @property
    def verdict(self) -> str:
        memory = self.card.memory
        limit = min(filter(None, (self.budget, memory)), default=None)
        if limit is not None and self.least > limit:
            return NO
        if memory is None or self.budget is None or self.wanted is None:
            return UNKNOWN
        starves_the_host = self.card.unified and (self.claims or 0) > memory * (1 - UNIFIED_MARGIN)
        return TIGHT if starves_the_host or self.wanted + memory * MARGIN > self.budget else FITS

    @property
    def holds_the_context(self) -> bool | None:
        if self.card.memory is None or self.budget is None or self.wanted is None:
            return None
        spare = self.card.memory * (UNIFIED_MARGIN if self.card.unified else RESERVED)
        return self.wanted <= min(self.budget, self.card.memory - spare)


@dataclass(frozen=True)
class Estimate:
    shares: tuple[Share, ...]
    context: int | None = None
    trained_context: int | None = None
    host_mib: float = 0
    """What stays in the host's memory."""
    assumptions: tuple[str, ...] = ()
    gaps: tuple[str, ...] = ()
    """What is unknown, and why."""
    adapts: bool = False
    """Whether the engine was asked to move to the CPU what does not fit."""

    @property
    def need(self) -> Need:
        """On all its GPUs together."""
        whole = Need()
        for share in self.shares:
            whole.include(share.need)
        return whole

    @property
    def verdict(self) -> str:
        return worst(share.verdict for share in self.shares)


def worst(verdicts: Iterable[str]) -> str:
    return max(verdicts, key=VERDICTS.index, default=UNKNOWN)


def unknown_estimate(cards: Iterable[Card], why: str) -> Estimate:
    shares = (Share(card, Need(unknown=set(PARTS)), None, card.memory, 0, None) for card in cards)
    return Estimate(tuple(shares), gaps=(why,))


def longest_context(estimate: Estimate, at: Callable[[int], Estimate]) -> int | None:
    """Up to what the model was trained for, or what was asked for if that is more. 0 if none fits."""
    ceiling = max(estimate.context or 0, estimate.trained_context or 0)
    if not ceiling or any(share.holds_the_context is None for share in estimate.shares):
        return None
    low, high = 0, -(-ceiling // CONTEXT_STEP)
    middle = high
    while low < high:
        if all(share.holds_the_context for share in at(min(ceiling, middle * CONTEXT_STEP)).shares):
            low = middle
        else:
            high = middle - 1
        middle = (low + high + 1) // 2
    return min(ceiling, low * CONTEXT_STEP)


def padded(count: int, multiple: int) -> int:
    return -(-count // multiple) * multiple
