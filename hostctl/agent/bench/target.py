"""What a benchmark measures, as it runs now: the inventory may have moved on."""

from collections.abc import Sequence

from hostctl.agent.context import Context
from hostctl.agent.handlers import handles
from hostctl.agent.messages.bench import DESCRIBE_TARGET, WAKE_TARGET, BenchTarget, RunningService, TargetState
from hostctl.agent.messages.collect import CardFacts
from hostctl.agent.messages.service import GpuSpec, ServiceRecord
from hostctl.agent.reports.host_facts import describe_gpus
from hostctl.agent.services.endpoint import Endpoint
from hostctl.agent.services.helper import wake
from hostctl.agent.state.paths import Paths
from hostctl.agent.state.secrets import api_key
from hostctl.agent.state.store import records_in_force
from hostctl.agent.system.processes import command_line

_ASK_TIMEOUT_S = 10


@handles(DESCRIBE_TARGET)
def describe_target(context: Context, target: BenchTarget) -> TargetState:
    unit = target.manifest.unit
    state = context.systemd.show([unit], ["ActiveState", "MainPID", "InvocationID"])[unit]
    if state["ActiveState"] != "active":
        return TargetState(state["ActiveState"])
    record = _own_record(context.paths, target)
    if record and record.launch:
        argv = record.launch.argv
        env = record.launch.env
    else:
        argv = [word for word in command_line(int(state["MainPID"])) if word]
        env = {}
    endpoint = find_endpoint(context.paths, target)
    models = endpoint.request(f"{endpoint.service.probe.prefix}/v1/models", _ASK_TIMEOUT_S).field("data") or ()
    running = RunningService(
        invocation_id=state["InvocationID"],
        revision=record.revision if record else None,
        argv=argv,
        env=env,
        gpus=_cards((record or target.manifest).gpus),
        served_names=tuple(str(model["id"]) for model in models if isinstance(model, dict) and "id" in model),
        in_flight=endpoint.in_flight(_ASK_TIMEOUT_S),
    )
    return TargetState("active", running)


@handles(WAKE_TARGET)
def wake_target(context: Context, target: BenchTarget) -> TargetState:
    """Load an on-demand service as a request would, and describe it."""
    wake(context, target.manifest.name, "a benchmark")
    return describe_target(context, target)


def find_endpoint(paths: Paths, target: BenchTarget) -> Endpoint:
    """Return where the service answers: as the host's record says, or for a hand-written unit as the inventory does."""
    record = _own_record(paths, target)
    if record is None:
        return Endpoint(target.manifest, target.api_key)
    return Endpoint(record, api_key(paths, record) or target.api_key)


def _own_record(paths: Paths, target: BenchTarget) -> ServiceRecord | None:
    record = records_in_force(paths).get(target.manifest.name)
    return record if record and record.is_own else None


def _cards(declared: Sequence[GpuSpec]) -> tuple[CardFacts, ...]:
    """Describe each of these GPUs. One that cannot be read has only its name."""
    if not declared:
        return ()
    cards = {card.name: card for card in describe_gpus(declared) or ()}
    return tuple(cards.get(gpu.name, CardFacts(gpu.name)) for gpu in declared)
