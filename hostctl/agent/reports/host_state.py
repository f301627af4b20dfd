"""All that a plan needs to know about a host, in one call that changes nothing."""

import sys

from hostctl.agent.context import Context
from hostctl.agent.gpus.capacity import hold_on
from hostctl.agent.handlers import handles
from hostctl.agent.messages.headers import HeaderReport
from hostctl.agent.messages.holds import Hold
from hostctl.agent.messages.host_state import OBSERVE, HostState, ObservedService, ObserveRequest
from hostctl.agent.messages.observation import ServiceState
from hostctl.agent.messages.service import Manifest, ServiceSecrets
from hostctl.agent.prepare.state import unmet_artifacts
from hostctl.agent.routing.observe import observe_gateway
from hostctl.agent.services.observe import PATIENT_HEALTH_TIMEOUT_S, observe_services
from hostctl.agent.services.renamed_program import installed_program
from hostctl.agent.state.changes import recent_changes
from hostctl.agent.state.holds import read_holds
from hostctl.agent.state.install import units_call_this_agent
from hostctl.agent.state.monitor_units import monitor_is_running
from hostctl.agent.state.notify import read_receiver
from hostctl.agent.state.secrets import read_secrets
from hostctl.agent.state.store import read_committed
from hostctl.agent.state.trials import trials_in_force
from hostctl.agent.system.accounts import gpu_groups
from hostctl.agent.system.files import is_missing
from hostctl.agent.system.mounts import unmounted


@handles(OBSERVE)
def observe_host(context: Context, request: ObserveRequest) -> HostState:
    paths = context.paths
    holds = read_holds(paths)
    committed = read_committed(paths)
    states = observe_services(context, request.services, holds, PATIENT_HEALTH_TIMEOUT_S)
    services = {name: ObservedService(**vars(state)) for name, state in states.items()}
    for manifest in request.services:
        state = states[manifest.name]
        missing = _missing_files(manifest)
        stored_secrets = read_secrets(paths, state.record.secrets) if state.record else None
        services[manifest.name] = ObservedService(
            **vars(state),
            missing=missing,
            was_retired=manifest.name in committed.retired,
            header=_header_to_load(manifest, state, missing),
            hold=_describe_hold(manifest, holds),
            secrets_match=stored_secrets == request.secrets.get(manifest.name),
            keys_accepted_by=_services_accepting(stored_secrets, request),
        )
    receiver_differs = read_receiver(paths) != request.receiver
    return HostState(
        commit_number=committed.number,
        services=services,
        unmounted=tuple(unmounted(request.mounts)),
        unmet=tuple(unmet_artifacts(context, request.artifacts)),
        python=sys.executable,
        groups=gpu_groups(),
        agent_is_outdated=bool(committed.services) and (receiver_differs or not _agent_is_current(context)),
        receiver_differs=receiver_differs,
        gateway=observe_gateway(context, request.gateway_keys),
        changes=recent_changes(context),
        trials=tuple(trials_in_force(paths)),
    )


def _agent_is_current(context: Context) -> bool:
    return units_call_this_agent(context.paths) and monitor_is_running(context)


def _services_accepting(stored: ServiceSecrets | None, request: ObserveRequest) -> tuple[str, ...] | None:
    if stored is None or stored.api_key is None:
        return None
    keys = {stored.api_key, *stored.other_api_keys}
    return tuple(name for name, new in request.secrets.items() if keys <= {new.api_key, *new.other_api_keys})


def _missing_files(manifest: Manifest) -> tuple[str, ...]:
    missing = [path for path in manifest.files if is_missing(path)]
    if manifest.program and is_missing(installed_program(manifest.program, manifest.launch)):
        missing.insert(0, manifest.program)
    return tuple(missing)


def _describe_hold(manifest: Manifest, holds: dict[str, Hold]) -> str | None:
    for gpu in manifest.gpus:
        if failure := hold_on(gpu, None, holds):
            return failure.message
    return None


def _header_to_load(manifest: Manifest, state: ServiceState, missing: tuple[str, ...]) -> HeaderReport | None:
    """Read the header of a model that is about to be loaded, so that the plan knows what it needs."""
    keeps_running = state.running and state.record is not None and state.record.revision == manifest.revision
    if keeps_running or not manifest.enabled or not manifest.files or manifest.files[0] in missing:
        return None
    # The readers are slow to import, and a deploy with nothing to change needs none.
    from hostctl.agent.headers.reports import read_header

    return read_header(manifest.files[0])
