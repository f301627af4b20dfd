"""A host's plan as the `Change` that its transaction carries out, with every record made and every unit rendered."""

from dataclasses import replace

from hostctl.agent.frozen import frozen
from hostctl.agent.messages.change import STARTING, Change, ChangeStep, Retirement, StepKind
from hostctl.agent.messages.host_state import ObservedService
from hostctl.agent.messages.observation import Actual
from hostctl.agent.messages.service import HandOver, Ownership, ServiceRecord, ServiceSecrets, State
from hostctl.deploy.plan.entry import resolved_entry
from hostctl.deploy.plan.manifest import has_secrets, secrets_by_service
from hostctl.deploy.plan.plans import HostPlan
from hostctl.deploy.plan.request import Request
from hostctl.deploy.plan.steps import Step
from hostctl.deploy.units.render import UnitRenderer
from hostctl.engines.flag_probe import flag_query_for
from hostctl.inventory.model.fleet import Fleet, Host, Service


@frozen
class UnitDiff:
    unit: str
    before: str
    after: str


def build_change(
    fleet: Fleet, plan: HostPlan, renderer: UnitRenderer, request: Request, decision_timeout_s: float | None = None
) -> Change:
    return Change(
        id=request.id,
        action=request.action,
        by=request.by,
        reason=request.reason,
        commit_number=plan.observed.commit_number,
        enabled=tuple(service.name for service in plan.host.services.values() if service.enabled),
        steps=tuple(_change_step(fleet, plan.host.services[step.name], step, renderer, request) for step in plan.steps),
        decision_timeout_s=decision_timeout_s,
        gateway=plan.gateway,
    )


def secrets_for_change(fleet: Fleet, host: Host, change: Change) -> dict[str, ServiceSecrets]:
    """Return the secrets that the host is to write, by service. A `Change` itself holds none."""
    secrets = secrets_by_service(fleet, host)
    return {step.name: secrets[step.name] for step in change.steps if step.new_secrets}


def unit_diffs(change: Change) -> list[UnitDiff]:
    """Return the text that hostctl wrote and will write, where it differs.

    A hand-written unit may hold a secret, so its own text is never among them.
    """
    diffs = []
    for step in change.steps:
        before = step.old.unit_text if step.old else ""
        after = step.new.unit_text if step.new else ""
        if before != after:
            diffs.append(UnitDiff(step.unit, before, after))
    return diffs


def _change_step(fleet: Fleet, service: Service, step: Step, renderer: UnitRenderer, request: Request) -> ChangeStep:
    observed = step.observed
    common = ChangeStep(
        kind=step.kind,
        manifest=step.manifest,
        new=None,
        old=observed.record,
        old_state=_state_before(observed),
        changes=step.changes,
        keeps_unit=step.keeps_unit,
        archives=step.archives,
        boots=observed.boots,
        was_loading=observed.actual is Actual.STARTING,
    )
    if step.kind is StepKind.RETIRE:
        reason = request.reason or service.reason
        retirement = Retirement(reason=reason, successor=service.successor, date=request.date)
        return replace(common, displaces=observed.hand_written, retirement=retirement)
    if observed.record and step.keeps_unit and not (observed.record.ownership is Ownership.ADOPTED and service.enabled):
        return replace(common, new=_kept_record(service, observed.record, step.manifest.state, renderer))

    kept_secrets = observed.record.secrets if observed.record and observed.secrets_match else None
    new_secrets = None
    if kept_secrets is None and has_secrets(fleet, service):
        new_secrets = f"{service.name}.{request.id[:8]}"
    record = _new_record(service, step, kept_secrets or new_secrets, renderer)
    return replace(
        common,
        new=record,
        new_secrets=new_secrets,
        displaces=observed.hand_written if record.is_own else (),
        flag_query=flag_query_for(fleet, service) if record.is_own and step.kind in STARTING else None,
    )


def _state_before(observed: ObservedService) -> State:
    if observed.record:
        return observed.record.state
    return State.ENABLED if observed.running or observed.boots else State.DISABLED


def _kept_record(service: Service, old: ServiceRecord, state: State, renderer: UnitRenderer) -> ServiceRecord:
    """Return the record of a service whose settings stay as they are. Only a guard in a drop-in is renewed."""
    record = replace(old, state=state)
    return record if record.is_own else renderer.with_unit_text(service, record)


def _new_record(service: Service, step: Step, secrets: str | None, renderer: UnitRenderer) -> ServiceRecord:
    old = step.observed.record
    record = ServiceRecord(
        **vars(step.manifest),
        ownership=_ownership(step),
        secrets=secrets,
        template_digest=renderer.template_digest(service),
        entry=resolved_entry(service),
        adopted_digest=step.adopts,
        adopted_inputs=step.adopted_inputs,
    )
    if old and old.revision == record.revision:
        record = replace(record, measured_mib=old.measured_mib)
    if old and step.keeps_unit:
        record = replace(record, adopted_digest=old.adopted_digest, adopted_inputs=old.adopted_inputs)
    if old and not record.is_own:
        record = replace(record, hand_over=_hand_over(old))
    return renderer.with_unit_text(service, record)


def _ownership(step: Step) -> Ownership:
    if not step.manifest.managed:
        return Ownership.HAND_WRITTEN
    if step.keeps_unit or step.adopts:
        return Ownership.ADOPTED
    return Ownership.MANAGED


def _hand_over(old: ServiceRecord) -> HandOver | None:
    if old.is_own:
        return HandOver(
            agent_paths=old.agent_paths,
            secrets=old.secrets,
            pin_by_index=old.pin_by_index,
            launch=old.launch,
            files=old.files,
        )
    return old.hand_over
