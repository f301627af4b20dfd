"""Deciding what to do about one service: what is wanted, against what was observed, gives at most one step.

A service restarts when its revision, a secret, the user's template or its program changes. A change to its unit's text
alone is not enough, so that a new hostctl restarts nothing.
"""

from dataclasses import field

from hostctl.agent.frozen import frozen
from hostctl.agent.messages.change import STOPPING, StepKind
from hostctl.agent.messages.failure import Failure, FailureCode
from hostctl.agent.messages.host_state import ObservedService
from hostctl.agent.messages.observation import Actual
from hostctl.agent.messages.service import Manifest, Ownership, State
from hostctl.deploy.plan.differences import describe_start, launch_differences, manifest_differences
from hostctl.deploy.plan.pending import as_last_proved

_NEW_SECRET = "a secret has a new value"
_NEW_PROGRAM = "its program has changed since it was proved; if it fails, the old one cannot be brought back"


@frozen
class Step:
    kind: StepKind
    manifest: Manifest
    """What is to be committed."""
    observed: ObservedService
    changes: tuple[str, ...] = ()
    keeps_unit: bool = False
    """The unit that is on the host stays as it is, whatever the inventory now says."""
    renews: bool = False
    """It starts the service as this hostctl would, and not as it was last proved."""
    adopts: str | None = None
    """The digest of the hand-written files that it takes over, and leaves in place."""
    archives: tuple[str, ...] = ()
    """Those files, of which the host keeps a copy."""
    adopted_inputs: dict[str, str] = field(default_factory=dict)
    """A hash of each other file that its entry was made from."""

    @property
    def name(self) -> str:
        return self.manifest.name

    @property
    def needs_artifacts(self) -> bool:
        """Whether its runtime and model must be there first. An adopted unit goes on with its own."""
        return self.manifest.enabled and not self.keeps_unit and self.adopts is None

    @property
    def stops_something(self) -> bool:
        return self.kind in STOPPING and self.observed.running


@frozen
class Verdict:
    """An empty one means that the service is as it should be."""

    step: Step | None = None
    refusal: Failure | None = None
    """Why its host will not be changed."""
    note: str | None = None
    """Why it is left otherwise than the inventory says."""


@frozen(kw_only=True)
class PlanOptions:
    """What else bears on the decision."""

    restart: bool = False
    renew: bool = False
    """If it is started, what is pending is to be used."""
    overwrite: bool = False
    asked_by_name: bool = False
    """Then it cannot be left stopped with only a note."""
    has_runtime: bool = True
    unprepared: tuple[str, ...] = ()
    """The labels of its runtime and model, if they are yet to be built, downloaded or verified."""
    template_changed: bool = False
    """The user's templates now add something else to its unit."""
    unit_is_outdated: bool = False
    """This hostctl would write other text for the record that the host has."""


def decide(wanted: Manifest, observed: ObservedService, options: PlanOptions) -> Verdict:
    """Return the least that makes the service as it is wanted."""
    if wanted.state is State.RETIRED:
        return _decide_retired(wanted, observed, options)
    if not wanted.managed and not observed.exists:
        missing = _failure(wanted, f"the host has no unit {wanted.unit}", "Write it, or remove managed: false")
        return Verdict(refusal=missing) if wanted.enabled else Verdict(note=missing.message)
    if not wanted.managed and wanted.enabled and observed.file_state.startswith("masked"):
        hint = f"Run `systemctl unmask {wanted.name}` on the host"
        return Verdict(refusal=_failure(wanted, "its unit is masked", hint))
    if wanted.enabled:
        return _decide_enabled(wanted, observed, options)
    return _decide_disabled(wanted, observed, options)


def _decide_retired(wanted: Manifest, observed: ObservedService, options: PlanOptions) -> Verdict:
    if observed.was_retired and observed.hand_written and not (options.asked_by_name or options.overwrite):
        return Verdict(
            note=f"left as it is: {', '.join(observed.hand_written)} was written after its retirement. "
            f"Give it managed: false and a state, or remove it with `hostctl retire {wanted.name}`"
        )
    if observed.record or observed.running or observed.boots or observed.installed or observed.hand_written:
        return Verdict(Step(StepKind.RETIRE, wanted, observed))
    return Verdict()


def _decide_disabled(wanted: Manifest, observed: ObservedService, options: PlanOptions) -> Verdict:
    record = observed.record
    proved = as_last_proved(wanted, record)
    objection = _hand_edit_objection(wanted, observed, options)
    cannot_rewrite = objection is not None or _is_adopted(observed) or not options.has_runtime
    keeps_unit = record is not None and wanted.managed and cannot_rewrite
    is_on = observed.running or observed.boots or (record is not None and record.enabled)
    if is_on and (keeps_unit or objection is None):
        return Verdict(Step(StepKind.STOP, proved, observed, keeps_unit=keeps_unit))
    if objection:
        return Verdict(refusal=objection)
    if keeps_unit and _is_adopted(observed) and options.unit_is_outdated:
        return Verdict(Step(StepKind.UPDATE, proved, observed, (_outdated_unit(observed),), keeps_unit=True))
    if keeps_unit or not options.has_runtime:
        return Verdict()
    if wanted.managed:
        if not _is_own(observed) or not observed.installed or observed.hand_written:
            return Verdict(Step(StepKind.INSTALL, proved, observed, tuple(_replaced_files(observed))))
        if reasons := _reasons_to_restart(wanted, observed, options):
            return Verdict(Step(StepKind.INSTALL, proved, observed, tuple(reasons)))
    return Verdict(_update(proved, observed, options))


def _decide_enabled(wanted: Manifest, observed: ObservedService, options: PlanOptions) -> Verdict:
    if objection := _hand_edit_objection(wanted, observed, options):
        return Verdict(refusal=objection)
    proved = as_last_proved(wanted, observed.record)
    reasons = _reasons_to_restart(wanted, observed, options) + _reasons_to_replace_unit(wanted, observed)
    if observed.program_changed and observed.record and observed.record.program == wanted.program:
        reasons.append(_NEW_PROGRAM)
    if not reasons and not options.restart and _may_stay_as_it_is(wanted, observed):
        return Verdict(_update(proved, observed, options))
    if reasons or options.restart or not observed.running:
        if observed.hold is None:
            return Verdict(_start(wanted, observed, options, reasons))
        if options.asked_by_name:
            return Verdict(refusal=Failure(observed.hold, FailureCode.HELD, wanted.name))
        note = f"left as it is: {observed.hold}"
        if observed.record and observed.record.enabled and options.unit_is_outdated and not reasons:
            return Verdict(_update(proved, observed, options), note=note)
        return Verdict(note=note)
    if observed.actual is Actual.READY:
        return Verdict(_update(proved, observed, options))
    if observed.actual is Actual.STARTING:
        return Verdict(Step(StepKind.AWAIT, proved, observed, keeps_unit=_is_adopted(observed)))
    return Verdict(_start(wanted, observed, options, reasons))


def _may_stay_as_it_is(wanted: Manifest, observed: ObservedService) -> bool:
    """Whether an on-demand service has been proved as it is wanted, and need not be running."""
    record = observed.record
    if not wanted.on_demand or record is None or not record.enabled:
        return False
    # A new way to reach it can be checked only while it runs.
    if (record.listen, record.port, record.probe.health) != (wanted.listen, wanted.port, wanted.probe.health):
        return False
    if observed.actual is Actual.STARTING:
        return record.on_demand
    return observed.actual in (Actual.IDLE, Actual.STOPPED, Actual.HELD)


def _start(wanted: Manifest, observed: ObservedService, options: PlanOptions, reasons: list[str]) -> Step:
    """Return a start or a restart. One that only heals the service keeps to what was last proved."""
    record = observed.record
    kind = StepKind.RESTART if observed.running else StepKind.START
    changes = list(reasons)
    if observed.running and not reasons and (observed.actual is Actual.UNHEALTHY or not options.restart):
        changes.append(f"it is {observed.actual}: {'; '.join(observed.remarks[:1])}")
    if record and record.on_demand != wanted.on_demand:
        changes.append(describe_start(wanted))
    # Enabling a service is a change, and hostctl's launch of an adopted one has never been proved.
    only_heals = record is not None and record.enabled and not (reasons or options.renew or _is_adopted(observed))
    if only_heals:
        return Step(kind, as_last_proved(wanted, record), observed, tuple(changes))
    if record and record.has_settings_of(wanted):
        changes += launch_differences(record.launch, wanted.launch)
    return Step(kind, wanted, observed, tuple(changes), renews=True)


def _update(manifest: Manifest, observed: ObservedService, options: PlanOptions) -> Step | None:
    """Return the step that puts things right without a restart, if there is anything to put right."""
    record = observed.record
    if record is None:
        return Step(StepKind.UPDATE, manifest, observed, ("adds hostctl's guard, as a drop-in",))
    changes = manifest_differences(record, manifest)
    if not observed.secrets_match:
        changes.append(_NEW_SECRET)
    if manifest.enabled and not _is_adopted(observed):
        changes += [f"prepares the {label}" for label in options.unprepared]
    if manifest.starts_at_boot and observed.boots is False:
        changes.append("enables it at boot")
    if manifest.wakes_on_request and observed.boots:
        changes.append("disables it at boot")
    if observed.guard_missing:
        changes.append("puts its missing guard back")
    if record.is_own and not observed.installed:
        changes.append("puts its missing unit back")
    if options.unit_is_outdated:
        changes.append(_outdated_unit(observed))
    if not changes:
        return None
    keeps_unit = _is_adopted(observed) and manifest.managed
    return Step(StepKind.UPDATE, manifest, observed, tuple(changes), keeps_unit=keeps_unit)


def _hand_edit_objection(wanted: Manifest, observed: ObservedService, options: PlanOptions) -> Failure | None:
    """Return why hostctl may not write this unit: it would overwrite what a person wrote."""
    if not wanted.managed or options.overwrite:
        return None
    files = ", ".join(observed.hand_written)
    if observed.drift:
        hint = "Move the edit into the inventory, then run `hostctl deploy --overwrite`, which keeps a copy"
        return _failure(wanted, f"its unit was edited by hand ({files})", hint)
    is_foreign = observed.exists and not observed.installed and not _is_own(observed)
    if (files or is_foreign) and not _is_adopted(observed):
        summary = "the host has a unit of this name that hostctl did not write"
        if files:
            summary += f" ({files})"
        hint = "Set managed: false, take it over with `hostctl adopt`, or replace it with `hostctl deploy --overwrite`"
        return _failure(wanted, summary, hint)
    return None


def _reasons_to_restart(wanted: Manifest, observed: ObservedService, options: PlanOptions) -> list[str]:
    """Return what the user has changed about the process. Nothing that a new hostctl does is among them."""
    record = observed.record
    if wanted.launch is None or record is None:
        return []
    if not record.managed:
        return ["it is no longer managed: false"]
    reasons = []
    if not record.has_settings_of(wanted):
        reasons += launch_differences(record.launch, wanted.launch) or ["changed its settings"]
    has_same_secret_names = record.launch is not None and record.launch.secret_names == wanted.launch.secret_names
    if has_same_secret_names and not observed.secrets_match:
        reasons.append(_NEW_SECRET)
    if options.template_changed:
        reasons.append("changed its template")
    return reasons


def _reasons_to_replace_unit(wanted: Manifest, observed: ObservedService) -> list[str]:
    if not wanted.managed or (_is_adopted(observed) and not observed.drift):
        return []
    if observed.hand_written:
        return _replaced_files(observed)
    if observed.running and observed.record is None:
        return ["its unit is not on record"]
    return []


def _replaced_files(observed: ObservedService) -> list[str]:
    return [f"replaces the hand-written {path}" for path in observed.hand_written]


def _outdated_unit(observed: ObservedService) -> str:
    return "brings its unit up to date" if _is_own(observed) else "brings its guard up to date"


def _is_own(observed: ObservedService) -> bool:
    return observed.record is not None and observed.record.is_own


def _is_adopted(observed: ObservedService) -> bool:
    return observed.record is not None and observed.record.ownership is Ownership.ADOPTED


def _failure(manifest: Manifest, summary: str, hint: str) -> Failure:
    return Failure(summary, service=manifest.name, hint=hint)
