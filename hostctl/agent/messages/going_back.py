"""Which generation a rollback goes back to, and the call that reads them. `prune` keeps what that one needs."""

from collections.abc import Sequence
from dataclasses import replace
from itertools import pairwise

from hostctl.agent.frozen import frozen
from hostctl.agent.messages.call import Call
from hostctl.agent.messages.generations import Generation
from hostctl.agent.messages.outcome import Attempt, Outcome, UnfinishedChange
from hostctl.agent.messages.service import ServiceRecord
from hostctl.agent.messages.trials import Trial


@frozen(kw_only=True)
class FailedAttempt(Attempt):
    """A change that tried a service's settings, and did not go through."""

    change: str | None
    outcome: Outcome
    cause: str


@frozen
class PastRequest:
    revisions: dict[str, str | None]
    """For each service of the host, the revision that the inventory now asks for."""


@frozen(kw_only=True)
class ServicePast:
    generations: tuple[Generation, ...] = ()
    """The oldest comes first."""
    committed: ServiceRecord | None = None
    failed_attempt: FailedAttempt | None = None
    """The last attempt at the revision that was asked about, if it failed."""


@frozen(kw_only=True)
class HostPast:
    commit_number: int
    services: dict[str, ServicePast]
    under_way: UnfinishedChange | None = None
    trials: tuple[Trial, ...] = ()


READ_PAST = Call("read-past", "reports.past", PastRequest, HostPast)


def one_step_back(generations: Sequence[Generation]) -> Generation | None:
    """Return the generation that `rollback` restores, of one service's, which come oldest first.

    It passes over changes that concerned only a secret, or what a newer hostctl adds.
    """
    for earlier, later in reversed(list(pairwise(generations))):
        found = replace(earlier.record, entry=later.entry_before or earlier.record.entry)
        if not asks_the_same(found, later.record):
            return earlier
    return None


def asks_the_same(one: ServiceRecord, other: ServiceRecord) -> bool:
    """Whether the inventory gave both records the same state, process and template, secrets apart."""
    if (one.state, one.managed, one.template_digest) != (other.state, other.managed, other.template_digest):
        return False
    return (one.has_settings_of(other) and other.has_settings_of(one)) or (
        one.entry is not None and one.entry == other.entry
    )
