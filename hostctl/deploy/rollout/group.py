"""What the threads of hosts that change together share: how far each host has come, and the one decision."""

import threading
from collections import defaultdict
from collections.abc import Iterable, Sequence

from hostctl.agent.messages.change import Barrier, Decision, RankVersion
from hostctl.agent.messages.failure import Failure, FailureCode
from hostctl.deploy.plan.ranks import mixed_versions


class ChangeGroup:
    """Hosts that commit only if all of them can. A host that changes alone is a group of one, which may be cancelled.

    The first decision stands. It is to commit once every host is proved, unless something has cancelled it by then.
    """

    def __init__(self, change_id: str, hosts: Iterable[str]) -> None:
        self._change_id = change_id
        self._hosts = frozenset(hosts)
        self._changed = threading.Condition()
        self._decision: Decision | None = None
        self._versions: dict[str, Sequence[RankVersion]] = {}
        self._at_barrier: dict[Barrier, set[str]] = defaultdict(set)
        self._proved: set[str] = set()
        self._left: set[str] = set()

    @property
    def is_decided(self) -> bool:
        return self._decision is not None

    @property
    def is_cancelled(self) -> bool:
        return self._decision is not None and self._decision.cancel is not None

    @property
    def is_committed(self) -> bool:
        return self._decision is not None and self._decision.cancel is None

    def cancel(self, why: Failure) -> None:
        """Decide to roll back, unless a decision has been made."""
        self._decide(Decision(self._change_id, cancel=why))

    def cancel_because_of(self, host: str, cause: str) -> None:
        self.cancel(Failure(f"it changes together with {host}, where {cause}", FailureCode.CANCELLED))

    def wait_for_rehearsals(self, host: str, versions: Sequence[RankVersion]) -> None:
        """Note that a host has passed its rehearsal, and wait until all have, or the change is cancelled."""
        with self._changed:
            self._versions[host] = versions
            if self._versions.keys() == self._hosts and (mismatch := mixed_versions(self._versions)):
                self.cancel(mismatch)
            self._changed.notify_all()
            self._changed.wait_for(lambda: self.is_decided or self._versions.keys() == self._hosts)

    def wait_at_barrier(self, host: str, barrier: Barrier, timeout_s: float) -> bool:
        """Note that a host waits at a barrier, and return whether that opens within the time."""
        with self._changed:
            self._at_barrier[barrier].add(host)
            self._changed.notify_all()
            was_decided = self.is_decided
            self._changed.wait_for(lambda: self._is_open(barrier) or self.is_decided != was_decided, timeout_s)
            return self._is_open(barrier)

    def wait_as_proved(self, host: str, timeout_s: float) -> None:
        """Note that a host is proved, and wait up to the time for the decision."""
        with self._changed:
            self._proved.add(host)
            if self._proved == self._hosts:
                self._decide(Decision(self._change_id))
            self._changed.wait_for(lambda: self.is_decided, timeout_s)

    def withdraw_proof(self, host: str) -> None:
        """Keep a commit from being decided while this host could not be told of it."""
        with self._changed:
            self._proved.discard(host)

    def leave(self, host: str) -> None:
        """Note that a host is no longer followed, so that no rollback waits for it."""
        with self._changed:
            self._left.add(host)
            self._changed.notify_all()

    def wait_for_decision(self, host: str) -> Decision | None:
        """Return the decision, or None if the host leaves before there is one."""
        with self._changed:
            self._changed.wait_for(lambda: self.is_decided or host in self._left)
            return self._decision

    def _decide(self, decision: Decision) -> None:
        with self._changed:
            if self._decision is None:
                self._decision = decision
                self._changed.notify_all()

    def _is_open(self, barrier: Barrier) -> bool:
        if barrier is Barrier.UNDONE:
            return self._at_barrier[barrier] | self._left == self._hosts
        # A host that has not yet heard of the cancellation must not go on to stop or start anything.
        return self._at_barrier[barrier] == self._hosts and not self.is_cancelled
