"""The fleet's owner, who types the changes, and knows from their exit statuses what should run."""

import time

from tests.lab.project import HOLD
from tests.soak.fleet import BROKEN, CARDS, CHAT_CARD, FIRST_VERSIONS, GUEST, RIVALS, Version
from tests.soak.hosts import declare, declared_version
from tests.soak.record import Command, Grant

OUTCOME_UNKNOWN = 3


class Owner:
    def __init__(self, project, record):
        self._project = project
        self._record = record
        self._wanted = FIRST_VERSIONS
        self._proposed = None
        self._last_chat = None
        """What had the chat card before its last change, and so what a rollback brings back."""
        self._typed = 0
        self.acceptable = (FIRST_VERSIONS,)
        self._grant(FIRST_VERSIONS, at=record.began)

    @property
    def can_roll_back(self):
        return self._last_chat is not None

    def on_card(self, card):
        return min(version for version in self._wanted if version.card == card)

    def change(self, act):
        """Make a change. For a trial or a loan, return once its time is up."""
        by_kind = {
            "switch": self._switch,
            "deploy": self._deploy,
            "rollback": self._roll_back,
            "try": self._try,
            "loan": self._lend,
        }
        by_kind[act.step.kind](act)

    def accept(self, found):
        """Take what a recovery found as the state from now on. After an unknown outcome, make the inventory agree."""
        if self._proposed:
            act, old, new = self._proposed
            self._proposed = None
            act.took_effect = new in found
            if act.took_effect:
                self._wanted = self._wanted - {old} | {new}
                if new.card == CHAT_CARD:
                    self._last_chat = old
            # Only a deploy's edit is the owner's own. hostctl must undo the others, if it knows that they failed.
            if len(self.acceptable) > 1 or act.step.kind == "deploy":
                declare(self._project, new.host, self._wanted)
        self.acceptable = (self._wanted,)
        self._grant(self._wanted)

    def _switch(self, act):
        old = self.on_card(CHAT_CARD)
        name = next(rival for rival in RIVALS if rival != old.service)
        if act.step.variant == "broken":
            name = BROKEN
        self._replace(act, old, declared_version(self._project, old.host, name), "switch", name)

    def _deploy(self, act):
        old = self.on_card(act.step.card)
        new = old._replace(number=self._typed + 1)
        declare(self._project, old.host, self._wanted - {old} | {new})
        self._replace(act, old, new, "deploy", old.host)

    def _roll_back(self, act):
        old = self.on_card(CHAT_CARD)
        self._replace(act, old, self._last_chat, "rollback", old.service)

    def _replace(self, act, old, new, *arguments):
        act.services = (new.service,)
        self._proposed = (act, old, new)
        changed = self._wanted - {old} | {new}
        self._grant(self._wanted | changed)
        status = self._type(act, *arguments)
        if status == 0:
            self.acceptable = (changed,)
        elif status == OUTCOME_UNKNOWN:
            self.acceptable = (self._wanted, changed)
        self._grant(frozenset().union(*self.acceptable))

    def _try(self, act):
        old = self.on_card(CHAT_CARD)
        guest = Version(old.host, GUEST)
        act.services = (GUEST,)
        # A boot ends a trial early, so the old service never loses its grant.
        self._grant(self._wanted | {guest})
        limit = "1h" if act.step.variant == "ended" else f"{act.step.seconds:g}s"
        self._type(act, "try", GUEST, "--for", limit)
        time.sleep(act.step.seconds)
        if act.step.variant == "ended" and self._type(act, "try", "--end", GUEST) == 0:
            self._grant(self._wanted)

    def _lend(self, act):
        step = act.step
        if step.variant == "command":
            borrower = [HOLD, CARDS[step.card].service_mib, "--", "sleep", step.seconds]
            self._type(act, "free-gpu", step.card, program=borrower)
            return
        earliest_end = time.time() + step.seconds
        if self._type(act, "free-gpu", step.card, "--for", f"{step.seconds:g}s") == 0:
            # The host keeps the end to the second.
            if time.time() < earliest_end - 1:
                self._grant({version for version in self._wanted if version.card != step.card})
                self._grant(self._wanted, at=earliest_end - 1)
            time.sleep(step.seconds)

    def _type(self, act, *arguments, program=()):
        self._typed += 1
        reason = f"command {self._typed}"
        words = [*arguments, "--yes", "--reason", reason]
        if program:
            words += ["--", *program]
        began = time.time()
        done = self._project.hostctl(*words, expect=None, timeout=600)
        act.commands.append(Command(arguments, reason, began, time.time(), done.returncode, done.stdout + done.stderr))
        return done.returncode

    def _grant(self, versions, at=None):
        self._record.grants.append(Grant(at or time.time(), frozenset(versions)))
