"""What a soak does, in which order. It is pure, and the seed decides all of it."""

import random
from dataclasses import dataclass, replace

from tests.soak.fleet import CARDS, CHAT_CARD, HOSTS, host_with

CHANGES = ("switch", "try", "rollback", "loan", "deploy")
FAULTS = ("kill", "hang", "foreign-holder", "lost-mount", "cut-link", "full-disk", "reboot", "power-cut")
KINDS = CHANGES + FAULTS
BOOTS = ("reboot", "power-cut")
FULL_MINUTES = 20

_VARIANTS = {
    "switch": ("", "", "broken"),
    "try": ("timed", "ended"),
    "loan": ("timed", "command"),
    "kill": ("", "", "gateway"),
}
# The longer ones outlast the 20 s in which a gateway gives up on a peer, and the 30 s after which an outage is history.
_SECONDS = {
    "try": (10, 20),
    "loan": (10, 20),
    "foreign-holder": (5, 20, 70),
    "lost-mount": (2, 20, 35),
    "cut-link": (3, 12, 35),
    "full-disk": (20,),
    "power-cut": (0, 5, 30),
}


@dataclass(frozen=True)
class Step:
    kind: str
    card: str
    """HOST:GPU. A fault of a whole host takes only the host from it."""
    variant: str = ""
    seconds: float = 0
    """How long the fault's cause, the trial or the loan lasts."""

    @property
    def host(self):
        return host_with(self.card)

    @property
    def ends_gateway(self):
        return self.kind in BOOTS or self.variant == "gateway"

    def __str__(self):
        words = [self.kind, self.card]
        if self.variant:
            words.append(f"({self.variant})")
        if self.seconds:
            words.append(f"for {self.seconds:g} s")
        return " ".join(words)


@dataclass(frozen=True)
class Episode:
    """A step, and perhaps another that begins `delay_s` into it. The fleet must then recover before the next."""

    first: Step
    second: Step | None = None
    delay_s: float = 0

    @property
    def steps(self):
        return [step for step in (self.first, self.second) if step]


def schedule(seed, kinds=KINDS):
    """Yield episodes without end. Each pass has every kind alone, and every fault across a change."""
    chance = random.Random(seed)
    # One gateway lives through the whole run, or a slow leak could not be seen.
    spared = chance.choice(HOSTS)
    changes = [kind for kind in kinds if kind in CHANGES]
    while True:
        episodes = [_alone(chance, kind, spared) for kind in kinds]
        if changes:
            episodes += [_crossed(chance, kind, chance.choice(changes), spared) for kind in kinds if kind in FAULTS]
        chance.shuffle(episodes)
        yield from episodes


def is_over(minutes, elapsed_s, kinds_left):
    """A run of full length goes on until it has met every kind, however slow the machine is."""
    if minutes >= FULL_MINUTES and kinds_left:
        return False
    return elapsed_s >= minutes * 60


def _alone(chance, kind, spared):
    step = _step(chance, kind, spared)
    if kind == "full-disk":
        # By itself it would ask nothing of the host.
        return Episode(step, Step("kill", step.card), 1)
    return Episode(step)


def _crossed(chance, fault_kind, change_kind, spared):
    change = _step(chance, change_kind, spared)
    near = None
    if chance.random() < 0.75:
        near = change.card
    fault = _step(chance, fault_kind, spared, near)
    if change.kind == "loan" and fault.kind == "foreign-holder" and fault.card == change.card:
        # A loan would rightly stop the foreign holder.
        change = Step("deploy", change.card)
    if change.kind in ("try", "loan"):
        # The host must end it by itself, since the fault may keep the owner from it.
        change = replace(change, variant="timed")
    if fault.kind == "full-disk" or chance.random() < 0.3:
        return Episode(fault, change, round(chance.uniform(0, 2), 1))
    return Episode(change, fault, round(chance.uniform(0, 2 + change.seconds / 2), 1))


def _step(chance, kind, spared, near=None):
    variant = chance.choice(_VARIANTS.get(kind, ("",)))
    seconds = chance.choice(_SECONDS.get(kind, (0,)))
    cards = list(CARDS)
    if kind in ("switch", "try", "rollback"):
        cards = [CHAT_CARD]
    steps = [Step(kind, card, variant, seconds) for card in cards]
    steps = [step for step in steps if not (step.ends_gateway and step.host == spared)]
    return chance.choice([step for step in steps if step.card == near] or steps)
