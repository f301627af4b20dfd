"""Where a rollback goes: the states and settings that a service, and those that changed with it, are to get. Pure."""

from collections.abc import Mapping, Sequence
from dataclasses import field, replace
from datetime import date

from hostctl.agent.frozen import frozen
from hostctl.agent.messages.generations import Generation
from hostctl.agent.messages.going_back import HostPast, ServicePast, asks_the_same, one_step_back
from hostctl.agent.messages.relocation import MOVE, RENAME
from hostctl.agent.messages.trials import TRY
from hostctl.check.rules.conflicts import conflict
from hostctl.deploy import states
from hostctl.deploy.plan.differences import launch_differences
from hostctl.deploy.plan.entry import resolved_entry
from hostctl.deploy.plan.entry_changes import ResolvedEntry, differing_keys, undo_change
from hostctl.deploy.plan.request import SWITCH
from hostctl.deploy.undeployed import describe_lines, undeployed_keys
from hostctl.errors import HostctlError
from hostctl.inventory.model.fleet import DISABLED, ENABLED, RETIRED, Fleet, Service

ROLLBACK = "rollback"
_SWITCHING_ACTIONS = (SWITCH, ROLLBACK, TRY)


@frozen
class Goal:
    service: Service
    state: str
    entry: ResolvedEntry | None = None
    """It is None if the settings stay as they are."""
    neighbours: Mapping[str, ResolvedEntry] = field(default_factory=dict)
    """The entries that the host's other services had at the time, by name."""


@frozen
class Destination:
    summary: str
    goals: list[Goal]
    notes: tuple[str, ...] = ()
    discards_edits: bool = False
    """Whether it overwrites something in the inventory that no generation has."""
    committed: Mapping[str, ResolvedEntry] = field(default_factory=dict)
    """By label."""


@frozen
class _Rewind:
    """A service's generations, split at the point to go back to."""

    service: Service
    kept: Sequence[Generation]
    undone: Sequence[Generation]


def choose_destination(fleet: Fleet, service: Service, hosts: Mapping[str, HostPast], day: date | None) -> Destination:
    """Return where one step back leads, or the end of a day. It raises HostctlError if there is no way there."""
    chooser = _Chooser(fleet, hosts)
    members = fleet.members(service)
    for trial in hosts[service.host].trials:
        if service.name in trial.records:
            raise HostctlError(f"{service.label}: {trial.describe_for(service.name)}. {trial.hint}.")
    destination = chooser.to_day(members, day) if day else chooser.one_step(service, members)
    committed = {
        f"{host}/{name}": past.committed.entry
        for host, host_past in hosts.items()
        for name, past in host_past.services.items()
        if past.committed and past.committed.entry
    }
    return replace(destination, goals=_with_rivals_disabled(fleet, destination.goals), committed=committed)


@frozen
class _Chooser:
    fleet: Fleet
    hosts: Mapping[str, HostPast]

    def one_step(self, service: Service, members: list[Service]) -> Destination:
        edited = [member for member in members if self._undeployed_keys(member)]
        attempts = [attempt for member in edited if (attempt := self._past(member).failed_attempt)]
        # A rollback that failed is tried again, and any other failed change is taken out of the inventory.
        if attempts and attempts[0].action != ROLLBACK:
            goals = [self._goal(self._split(member, None)) for member in members]
            goals += self._states_before_attempt(members, attempts[0].change)
            summary = f"Taking the {attempts[0].describe()}, which did not go through, out of the inventory."
            return Destination(summary, goals, discards_edits=True)

        first = self._last_change(service, members)
        rewinds = [self._split(member, first) for member in members]
        goals = [self._goal(rewind) for rewind in rewinds]
        companions = [Goal(other, state) for other, state in self._companions(members, first)]
        if not companions and not any(rewind.kept for rewind in rewinds) and first.state_before != ENABLED:
            problem = f"{service.label} has had no change since its {_describe(first)}, so there is no way back."
            raise HostctlError(f"{problem} `hostctl disable {service.name}` stops it." if service.enabled else problem)
        for goal in goals:
            self._require_nothing_lost(goal)
        notes = _template_notes(rewinds, goals) + _relocation_notes(self._past(service).generations, first)
        return Destination(f"Undoing the {_describe(first)}.", goals + companions, notes)

    def to_day(self, members: list[Service], day: date) -> Destination:
        rewinds = [self._split_at_day(member, day) for member in members]
        for rewind in rewinds:
            if not rewind.kept:
                raise HostctlError(_describe_too_early(rewind, day))
        goals = [self._goal(rewind) for rewind in rewinds]
        others = {}
        for generation in rewinds[0].undone:
            others.update({other.label: other for other, _ in self._companions(members, generation)})
        for other in others.values():
            kept = self._split_at_day(other, day).kept
            goals.append(Goal(other, kept[-1].record.state if kept else DISABLED))
        target = rewinds[0].kept[-1]
        summary = f"Going back to the end of {day}, as the {_describe(target)} left it."
        if target.time is None:
            summary = f"Going back to a generation with no date, so {members[0].name} may have been otherwise on {day}."
        discards_edits = any(map(self._undeployed_keys, members))
        return Destination(summary, goals, _template_notes(rewinds, []), discards_edits)

    def _past(self, service: Service) -> ServicePast:
        return self.hosts[service.host].services[service.name]

    def _undeployed_keys(self, service: Service) -> list[str]:
        committed = self._past(service).committed
        return undeployed_keys(self.fleet, service, committed) if committed else []

    def _last_change(self, service: Service, members: list[Service]) -> Generation:
        """Return the generation that the last change to any of these services made."""
        candidates = []
        for member in members:
            generations = self._past(member).generations
            if target := one_step_back(generations):
                candidates.append(generations[generations.index(target) + 1])
        if not candidates:
            candidates = list(self._past(service).generations[:1])
        if not candidates:
            raise HostctlError(
                f"{service.host} has kept no generation of {service.name}, so there is nothing to go back to. "
                "It keeps one at each start, stop or restart that a change makes."
            )
        last = max(candidates, key=lambda generation: generation.time or "")
        if last.action == MOVE:
            raise HostctlError(f"its last change was the {_describe(last)}. `hostctl move` takes {service.name} back.")
        return last

    def _split(self, service: Service, first_undone: Generation | None) -> _Rewind:
        generations = self._past(service).generations
        for index, generation in enumerate(generations):
            if first_undone and _is_same_change(generation, first_undone):
                return _Rewind(service, generations[:index], [generation])
        return _Rewind(service, generations, [])

    def _split_at_day(self, service: Service, day: date) -> _Rewind:
        generations = self._past(service).generations
        for index, generation in enumerate(generations):
            if generation.time and generation.time[:10] > day.isoformat():
                return _Rewind(service, generations[:index], generations[index:])
        return _Rewind(service, generations, [])

    def _goal(self, rewind: _Rewind) -> Goal:
        service = rewind.service
        past = self._past(service)
        if not past.generations and past.committed is None:
            return Goal(service, service.state)
        current = past.committed or past.generations[-1].record
        state = _state_before(rewind.kept, rewind.undone[0]) if rewind.undone else current.state
        if state == RETIRED:
            return Goal(service, state)
        entry: ResolvedEntry = resolved_entry(service)
        is_a_stub = service.state == RETIRED and service.runtime is None
        if is_a_stub or set(self._undeployed_keys(service)) - {"state"}:
            entry = current.entry or entry
        elif current.entry is None and not rewind.undone:
            return Goal(service, state)
        generations = [*rewind.kept, *rewind.undone]
        for index in reversed(range(max(len(rewind.kept), 1), len(generations))):
            entry = _undo_generation(service, entry, generations[index - 1], generations[index])
        return Goal(service, state, entry, self._neighbours(rewind))

    def _neighbours(self, rewind: _Rewind) -> dict[str, ResolvedEntry]:
        host = self.hosts[rewind.service.host]
        limit = rewind.undone[0].number if rewind.undone else host.commit_number + 1
        entries: dict[str, ResolvedEntry] = {}
        for name, past in host.services.items():
            earlier = [generation.record for generation in past.generations if generation.number < limit]
            if name != rewind.service.name and earlier and earlier[-1].entry:
                entries[name] = earlier[-1].entry
        return entries

    def _others(self, members: list[Service]) -> list[Service]:
        return [other for other in self.fleet.services() if other.host in self.hosts and other not in members]

    def _companions(self, members: list[Service], change: Generation) -> list[tuple[Service, str]]:
        """Return the services that this change switched with these, each with the state that it had before."""
        rewinds = [self._split(member, change) for member in members]
        if not any(map(_changed_state, rewinds)):
            return []
        companions = []
        for other in self._others(members):
            rewind = self._split(other, change)
            if change.change is None or not _changed_state(rewind):
                continue
            traded_places = rewind.undone[0].record.enabled != change.record.enabled
            is_rival = _conflicts_with_any(other, members)
            if change.action not in _SWITCHING_ACTIONS and not (traded_places and is_rival):
                continue
            state = _state_before(rewind.kept, rewind.undone[0])
            if other.state != RETIRED or rewind.undone[0].record.state == RETIRED:
                companions.append((other, state))
            elif state == ENABLED:
                raise HostctlError(
                    f"{other.label}, which the {_describe(change)} stopped, has been retired since. "
                    f"`hostctl rollback {other.name}` brings it back."
                )
        self._require_none_gone(members, change)
        return companions

    def _require_none_gone(self, members: list[Service], change: Generation) -> None:
        """A switch that started these cannot be undone if the inventory has lost what it stopped."""
        for member in members:
            for name, past in self.hosts[member.host].services.items():
                if name in self.fleet.hosts[member.host].services or change.action not in _SWITCHING_ACTIONS:
                    continue
                if any(_is_same_change(each, change) and not each.record.enabled for each in past.generations):
                    raise HostctlError(
                        f"{name}, which the {_describe(change)} stopped, has gone from the inventory. "
                        f"Put its entry back, or stop {member.name} with `hostctl disable {member.name}`."
                    )

    def _states_before_attempt(self, members: list[Service], change: str | None) -> list[Goal]:
        """Return the committed state of each other service whose state that failed change was to alter."""
        goals = []
        for other in self._others(members):
            past = self._past(other)
            if not past.failed_attempt or past.failed_attempt.change != change:
                continue
            state = past.committed.state if past.committed else DISABLED
            is_rival = _conflicts_with_any(other, members)
            if state != other.state and is_rival:
                goals.append(Goal(other, state))
        return goals

    def _require_nothing_lost(self, goal: Goal) -> None:
        """Raise if the inventory has edits that were never tried, and that are not this rollback's own."""
        service = goal.service
        differing = differing_keys(resolved_entry(service), goal.entry) if goal.entry else []
        if goal.state != service.state:
            differing.append("state")
        keys = [key for key in self._undeployed_keys(service) if key in differing]
        committed = self._past(service).committed
        if keys and committed:
            lines = describe_lines(service, keys, committed.entry)
            raise HostctlError(
                f"{service.label} has edits that were never deployed: {lines}. "
                f"Deploy them first, or drop them with `hostctl rollback {service.name} --to today`."
            )


def _conflicts_with_any(service: Service, others: list[Service]) -> bool:
    return any(other.host == service.host and conflict(other, service) for other in others)


def _is_same_change(one: Generation, other: Generation) -> bool:
    return one == other or (one.change is not None and one.change == other.change)


def _state_before(earlier: Sequence[Generation], generation: Generation) -> str:
    # A retirement removes the record, so the change after it takes the service for a disabled one.
    if earlier and (generation.state_before is None or earlier[-1].record.state == RETIRED):
        return earlier[-1].record.state
    return generation.state_before or DISABLED


def _changed_state(rewind: _Rewind) -> bool:
    return bool(rewind.undone) and _state_before(rewind.kept, rewind.undone[0]) != rewind.undone[0].record.state


def _undo_generation(service: Service, entry: ResolvedEntry, earlier: Generation, later: Generation) -> ResolvedEntry:
    if later.action == MOVE or asks_the_same(earlier.record, later.record):
        return entry
    if later.record.managed and not earlier.record.managed:
        raise HostctlError(
            f"before the {_describe(later)}, {service.label} ran from a hand-written unit, which hostctl does not put "
            "back. If it was replaced, its copy is in /var/lib/hostctl/archive on the host."
        )
    before = later.entry_before or earlier.record.entry
    if before and later.record.entry:
        return undo_change(entry, before, later.record.entry)
    if later.record.has_settings_of(earlier.record):
        return entry
    lines = "".join(f"\n  {line}" for line in launch_differences(later.record.launch, earlier.record.launch))
    raise HostctlError(
        f"the settings of {service.label} from before the {_describe(later)} have gone: the hostctl that deployed "
        f"them kept only their command. Edit {service.where()} to this effect, and run `hostctl deploy`:{lines}"
    )


def _template_notes(rewinds: list[_Rewind], goals: list[Goal]) -> tuple[str, ...]:
    """Return a note for each unit template that has changed since. It raises if these goals alter nothing else."""
    notes = []
    for rewind in rewinds:
        if not rewind.kept or not rewind.undone:
            continue
        if rewind.kept[-1].record.template_digest != rewind.undone[-1].record.template_digest:
            notes.append(f"the unit template of {rewind.service.label} has changed, and hosts keep no templates")
    if notes and goals and all(map(_is_reached, goals)):
        raise HostctlError(f"{notes[0]}. Take that edit back in templates/ yourself, and run `hostctl deploy`.")
    return tuple(notes)


def _relocation_notes(generations: Sequence[Generation], undone: Generation) -> tuple[str, ...]:
    """Say that a later rename or move stays, since the owner may have meant that one."""
    notes = []
    for generation in generations:
        if generation.action in (MOVE, RENAME) and (generation.time or "") > (undone.time or ""):
            notes.append(f"the later {_describe(generation)} stays. `hostctl {generation.action}` takes that back")
    return tuple(notes)


def _is_reached(goal: Goal) -> bool:
    if goal.state != goal.service.state:
        return False
    return goal.entry is None or not differing_keys(resolved_entry(goal.service), goal.entry)


def _with_rivals_disabled(fleet: Fleet, goals: list[Goal]) -> list[Goal]:
    """Add the other ranks of each pipeline, and whatever has since taken the place of a service that comes back."""
    by_label = {goal.service.label: goal for goal in goals}
    for goal in goals:
        for member in fleet.members(goal.service):
            by_label.setdefault(member.label, Goal(member, goal.state))
    returning = [goal.service for goal in by_label.values() if goal.state == ENABLED and not goal.service.enabled]
    for edit in states.to_switch(fleet, returning):
        by_label.setdefault(edit.service.label, Goal(edit.service, edit.state))
    return list(by_label.values())


def _describe(generation: Generation) -> str:
    if generation.time is None:
        return "last change"
    return f"{generation.action} by {generation.by} at {generation.time}"


def _describe_too_early(rewind: _Rewind, day: date) -> str:
    service = rewind.service
    problem = f"{service.host} has no generation of {service.name} from {day} or before"
    if not rewind.undone:
        return f"{problem}, nor any later one. It keeps one at each start, stop or restart that a change makes."
    return f"{problem}. It keeps the last ten, and the oldest is from the {_describe(rewind.undone[0])}."
