"""How much of a model llama.cpp keeps on its GPUs: what a start must hold there, and what goes to the CPU."""

from collections.abc import Sequence

from hostctl.agent.messages.service import Footprint
from hostctl.engines.llamacpp import auto_fit
from hostctl.engines.llamacpp.coverage import has_known_cache, unplaced_tensors
from hostctl.engines.memory.estimate import COMPUTE, KV_CACHE, MIB, STATE, WEIGHTS, GpuEstimate, Need
from hostctl.engines.memory.rule import EstimateInput


def cpu_share(per_gpu: Sequence[GpuEstimate], smallest_needs: Sequence[Need]) -> float:
    """Return the part of the weights, cache and state that --fit must move off the GPUs to keep its margins."""
    room = 0.0
    for on_gpu in per_gpu:
        if on_gpu.device.usable is None:
            return 0
        room += on_gpu.device.usable - on_gpu.margin
    model_mib = _total_mib(smallest_needs, WEIGHTS, KV_CACHE, STATE)
    excess = sum(need.at_least for need in smallest_needs) - room
    if excess <= 0 or not model_mib:
        return 0
    return min(1, excess / model_mib)


def build_footprint(
    inputs: EstimateInput,
    per_gpu: Sequence[GpuEstimate],
    smallest_needs: Sequence[Need],
    *,
    moves_layers: bool,
    knows_the_flags: bool,
) -> Footprint | None:
    """Return what a host holds a start to. `smallest_needs` are those at the shortest context that it may choose.

    On unified memory there is none, since what a driver reports there does not tell the GPU's part from the CPU's.
    """
    if inputs.is_on_cpu or inputs.devices[0].unified or inputs.flags_are_hidden:
        return None
    model = inputs.model
    # Only what is certain counts, since a figure that is too high would fail a healthy start.
    model_mib = _total_mib(smallest_needs, WEIGHTS) - sum(unplaced_tensors(model).values()) / MIB
    if knows_the_flags and has_known_cache(model):
        model_mib += _total_mib(smallest_needs, KV_CACHE, STATE)

    is_required = bool(model.tensors) and knows_the_flags
    if moves_layers:
        fits = all(_keeps_its_margin(on_gpu, need) for on_gpu, need in zip(per_gpu, smallest_needs, strict=True))
        is_required = is_required and fits and not auto_fit.was_asked_for(inputs.flags)
    return Footprint(
        model_mib=max(0, int(model_mib)),
        other_mib=int(sum(need.at_least for need in smallest_needs) - model_mib),
        is_required=is_required,
        margin_mib=int(per_gpu[0].margin) if is_required else 0,
        is_from_files=bool(model.tensors) and all(other.size for other in inputs.other_models.values()),
    )


def _keeps_its_margin(on_gpu: GpuEstimate, need: Need) -> bool:
    """Whether the GPU is predicted to hold its part. An unknown compute buffer is taken to be as large as the rest."""
    usable = on_gpu.device.usable
    if usable is None or need.unknown - {COMPUTE}:
        return False
    mib = need.at_least * 2 if need.unknown else need.at_least
    return mib + on_gpu.margin <= usable


def _total_mib(needs: Sequence[Need], *parts: str) -> float:
    return sum(need.mib[part] for need in needs for part in parts)
