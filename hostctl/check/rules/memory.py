"""Whether a service fits its own GPUs."""

from collections.abc import Iterator, Mapping

from hostctl.check.rules.evidence import STATED, settled_need
from hostctl.check.rules.findings import ERROR, WARNING, Finding, about
from hostctl.engines import engine_of, memory
from hostctl.engines.memory.estimate import NO, WEIGHTS, Estimate, Share, longest_context
from hostctl.engines.memory.gpu_share import SHARE_FLAGS
from hostctl.engines.parsed_flags import given_to
from hostctl.engines.vllm.memory import POOL_FLAG, default_share
from hostctl.inventory.model.fleet import Fleet, Gpu, Service

CONTEXT_FLAGS = {"llamacpp": "ctx-size", "vllm": "max-model-len", "sglang": "context-length"}
OFFLOAD_FLAGS = {"llamacpp": "gpu-layers or n-cpu-moe", "vllm": "cpu-offload-gb", "sglang": "cpu-offload-gb"}


def gib(mib: float) -> str:
    return f"{mib / 1024:,.1f} GiB"


def does_not_fit(fleet: Fleet, service: Service) -> Iterator[Finding]:
    nodes = len(fleet.members(service))
    estimate = memory.estimate(service, service.gpus, nodes)
    for gpu, share in zip(service.gpus, estimate.shares, strict=False):
        if settled := settled_need(service, gpu):
            if settled[1] == STATED and gpu.memory is not None and settled[0] > gpu.memory:
                message = f"its `memory` is {gib(settled[0])}, and {gpu.name} has {gib(gpu.memory)}"
                yield about(service, "does-not-fit", message, "correct `memory`, which is for each GPU")
                return
        elif share.verdict == NO:
            spills = ", so llama.cpp will run part of it on the CPU" * estimate.adapts
            fix = f"{_remedy(service, estimate, share, nodes)} (`hostctl fit {service.name}` has the sums)"
            yield about(service, "does-not-fit", _shortfall(gpu, share) + spills, fix, WARNING if spills else ERROR)
            return


def _shortfall(gpu: Gpu, share: Share) -> str:
    need, whole = share.need, gpu.memory or 0
    needs = f"needs {gib(need.at_least)}" if need.total else f"needs at least {gib(need.at_least)}"
    weights = f" ({gib(need.mib[WEIGHTS])} of weights)" * bool(need.mib[WEIGHTS])
    if share.budget and share.budget != whole:
        return f"{needs}{weights}, and its flags give it {gib(share.budget)} of {gpu.name}"
    return f"{needs}{weights}, and {gpu.name} has {gib(whole)}"


def _remedy(service: Service, estimate: Estimate, share: Share, nodes: int) -> str:
    engine = engine_of(service).name
    longest = longest_context(estimate, lambda context: memory.estimate(service, service.gpus, nodes, context))
    ways = [f"lower {_context_key(service)} to {longest}"] if longest else []
    if engine in SHARE_FLAGS and share.need.at_least < (share.card.memory or 0):
        ways.append(f"raise {POOL_FLAG if given_to(service).has(POOL_FLAG) else SHARE_FLAGS[engine]}")
    flag = None if share.card.unified else OFFLOAD_FLAGS.get(engine)
    offload = f", or keep part on the CPU with {flag}" if flag else ""
    return ", or ".join(ways) or f"take a smaller quantisation or more GPUs{offload}"


def _context_key(service: Service) -> str:
    """As the entry spells it, since a second spelling beside that one is an error."""
    engine = engine_of(service)
    usual = CONTEXT_FLAGS.get(engine.name, "its context")
    keys = service.args if isinstance(service.args, Mapping) else ()
    return next((f"{key} ({usual})" for key in keys if key != usual == engine.flags.usual_name(key)), usual)


def unified_share_unset(fleet: Fleet, service: Service) -> Iterator[Finding]:
    engine, given = engine_of(service).name, given_to(service)
    unified = [gpu.name for gpu in service.gpus if gpu.unified]
    if not (unified and engine in SHARE_FLAGS and service.runtime and service.runtime.pass_args):
        return
    if not given.has(SHARE_FLAGS[engine], POOL_FLAG, "config"):
        takes_all = engine == "vllm" and default_share(given) == 1
        taken = "all" if takes_all else "about nine tenths"
        message = f"{unified[0]} shares the host's memory, of which it would take {taken}; the host can freeze"
        fix = f"set {SHARE_FLAGS[engine]} in args"
        yield about(service, "unified-share-unset", message, fix, ERROR if takes_all else WARNING)
