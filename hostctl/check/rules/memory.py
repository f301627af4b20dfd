"""Whether a service fits its own GPUs."""

from collections.abc import Iterator, Mapping

from hostctl.agent.messages.service import describe_share
from hostctl.check.rules.evidence import STATED, settled_need
from hostctl.check.rules.findings import ERROR, WARNING, Finding, about, from_engine
from hostctl.engines import engine_of, memory
from hostctl.engines.checks import checks_for
from hostctl.engines.memory.estimate import NO, WEIGHTS, Estimate, GpuEstimate, longest_context
from hostctl.engines.memory.rule import memory_rule_for
from hostctl.engines.parsed_flags import parse_flags
from hostctl.inventory.model.fleet import Fleet, Gpu, Service


def gib(mib: float) -> str:
    return f"{mib / 1024:,.1f} GiB"


def does_not_fit(fleet: Fleet, service: Service) -> Iterator[Finding]:
    """Report the first of the service's GPUs that is too small for it, or the share that will be on the CPU."""
    nodes = len(fleet.members(service))
    estimate = memory.predict(service, service.gpus, nodes)
    for gpu, on_gpu in zip(service.gpus, estimate.per_gpu, strict=False):
        settled = settled_need(service, gpu)
        if settled and settled.basis == STATED and gpu.memory is not None and settled.mib > gpu.memory:
            message = f"its `memory` is {gib(settled.mib)}, and {gpu.name} has {gib(gpu.memory)}"
            yield about(service, "does-not-fit", message, "correct `memory`, which is for each GPU")
            return
        if settled is None and on_gpu.verdict == NO and not estimate.spills_to_cpu:
            yield _finding(service, estimate, on_gpu, nodes, _describe_shortfall(gpu, on_gpu))
            return
    # This is said whatever `memory` says or was measured, since the engine goes by neither.
    if estimate.cpu_share and not _was_measured_whole(service, estimate):
        fullest = max(estimate.per_gpu, key=lambda on_gpu: on_gpu.need.at_least - (on_gpu.device.memory or 0))
        shortfall = _describe_shortfall(service.gpus[estimate.per_gpu.index(fullest)], fullest)
        engine = f"{engine_of(service).title}, which keeps {gib(fullest.margin)} free,"
        message = f"{shortfall}, so {engine} will run {describe_share(estimate.cpu_share)} of it on the CPU"
        yield _finding(service, estimate, fullest, nodes, message)


def unified_share_unset(fleet: Fleet, service: Service) -> Iterator[Finding]:
    """Report a service that would take so much of a unified memory that its host can freeze."""
    unified = [gpu for gpu in service.gpus if gpu.unified]
    if not unified or service.runtime is None or not service.runtime.pass_args:
        return
    if found := checks_for(engine_of(service)).unset_share(service, parse_flags(service), unified[0]):
        yield from_engine(service, "unified-share-unset", found)


def _was_measured_whole(service: Service, estimate: Estimate) -> bool:
    footprint = estimate.footprint
    if footprint is None or not service.evidence.is_current or estimate.verdict == NO:
        return False
    return sum(service.evidence.measured_mib.values()) >= footprint.model_mib


def _finding(service: Service, estimate: Estimate, on_gpu: GpuEstimate, nodes: int, message: str) -> Finding:
    """It is an error only if the service certainly cannot start."""
    if estimate.doubts:
        message += f"; but hostctl does not know {', or '.join(estimate.doubts)}"
    fix = f"{_suggest_remedy(service, estimate, on_gpu, nodes)} (`hostctl fit {service.name}` has the sums)"
    return about(service, "does-not-fit", message, fix, WARNING if estimate.doubts or estimate.cpu_share else ERROR)


def _describe_shortfall(gpu: Gpu, on_gpu: GpuEstimate) -> str:
    need = on_gpu.need
    needs = f"needs {gib(need.at_least)}" if need.total else f"needs at least {gib(need.at_least)}"
    if need.mib[WEIGHTS]:
        needs += f" ({gib(need.mib[WEIGHTS])} of weights)"
    if on_gpu.budget and on_gpu.budget != gpu.memory:
        return f"{needs}, and its flags give it {gib(on_gpu.budget)} of {gpu.name}"
    return f"{needs}, and {gpu.name} has {gib(gpu.memory or 0)}"


def _suggest_remedy(service: Service, estimate: Estimate, on_gpu: GpuEstimate, nodes: int) -> str:
    rule = memory_rule_for(engine_of(service))
    assert rule is not None, "only a memory rule gives the verdict that a service does not fit"
    ways = []
    longest = longest_context(estimate, lambda context: memory.predict(service, service.gpus, nodes, context))
    if longest:
        ways.append(f"lower {_as_spelt_in_entry(service, rule.context_flag)} to {longest}")
    budget_flag = rule.budget_flag(parse_flags(service))
    if budget_flag and on_gpu.need.at_least < (on_gpu.device.memory or 0):
        ways.append(f"raise {budget_flag}")
    if estimate.cpu_share and estimate.verdict != NO:
        ways.append(f"set {rule.whole_model_setting} to use the whole card")
    if not ways:
        ways.append("take a smaller quantisation or more GPUs")
        if rule.offload_flag and not on_gpu.device.unified and not estimate.spills_to_cpu:
            ways.append(f"keep part on the CPU with {rule.offload_flag}")
    return ", or ".join(ways)


def _as_spelt_in_entry(service: Service, flag_name: str) -> str:
    """Name a flag as the service's `args` spell it, since adding a second spelling would be an error."""
    if isinstance(service.args, Mapping):
        for key in service.args:
            if key != flag_name and engine_of(service).flags.usual_name(key) == flag_name:
                return f"{key} ({flag_name})"
    return flag_name
