"""Whose a change is, and how it ended."""

from dataclasses import field

from hostctl.agent.frozen import frozen
from hostctl.agent.messages.codec import StrEnum
from hostctl.agent.messages.events import Event
from hostctl.agent.messages.failure import Failure, describe_failures
from hostctl.agent.messages.relocation import Relocation
from hostctl.agent.messages.service import State


class Outcome(StrEnum):
    DONE = "done"
    REFUSED = "refused"
    ROLLED_BACK = "rolled-back"
    FAILED = "failed"


@frozen(kw_only=True)
class Attempt:
    """Who asked for what, and when."""

    action: str
    by: str
    time: str

    def describe(self) -> str:
        return f"{self.action} by {self.by} at {self.time}"


@frozen(kw_only=True)
class UnfinishedChange(Attempt):
    id: str
    cut_off: bool = False
    """Its process has gone, so the next change ends it first."""


@frozen(kw_only=True)
class ChangeResult(Attempt):
    id: str
    outcome: Outcome
    failures: tuple[Failure, ...] = ()
    """A change that is DONE has some if systemd would not enable or disable a unit after the commit."""
    rollback_failures: tuple[Failure, ...] = ()
    not_restored: tuple[str, ...] = ()
    """The services that a failed rollback was to start again."""
    warnings: tuple[str, ...] = ()
    duration_s: float = 0
    downtime_s: float | None = None
    states: dict[str, tuple[State, State]] = field(default_factory=dict)
    """For each service, the state that it had and the one that was tried."""
    unrecorded: tuple[Event, ...] = ()
    """The events that the host could not store, since its disk is full. The controller keeps them."""
    relocation: Relocation | None = None
    """The rename or the move that it is a part of."""

    @property
    def error(self) -> str | None:
        """All that went wrong, ready to print."""
        text = describe_failures(self.failures)
        if self.rollback_failures:
            names = ", ".join(self.not_restored) or "the host"
            text += f"\nTHE ROLLBACK FAILED TOO, so {names} may be DOWN and needs you now:\n"
            text += describe_failures(self.rollback_failures)
        return text or None


@frozen(kw_only=True)
class RecentChanges:
    under_way: UnfinishedChange | None = None
    last: ChangeResult | None = None
    last_event: str | None = None
    """The id of the newest event on the host."""
    last_asked_event: str | None = None
    """The same, leaving out the monitor's."""
