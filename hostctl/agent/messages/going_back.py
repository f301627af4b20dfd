"""Which generation a rollback goes back to. `prune` keeps what that one needs."""

from collections.abc import Sequence

from hostctl.agent.messages.generations import Generation
from hostctl.agent.messages.service import ServiceRecord


def one_step_back(generations: Sequence[Generation]) -> Generation | None:
    """Return the generation that `rollback` restores, of one service's, which come oldest first.

    It passes over those that differ from the newest only by a secret, or by what a newer hostctl adds.
    """
    for generation in reversed(generations):
        if not _asks_the_same(generation.record, generations[-1].record):
            return generation
    return None


def _asks_the_same(one: ServiceRecord, other: ServiceRecord) -> bool:
    if (one.state, one.managed, one.template_digest) != (other.state, other.managed, other.template_digest):
        return False
    return one.revision == other.revision or (one.entry is not None and one.entry == other.entry)
