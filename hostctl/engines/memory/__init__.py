"""Predicts a service's memory, by giving its flags, model and GPUs to the memory rule of its engine."""

from collections.abc import Sequence
from dataclasses import replace

from hostctl.engines import engine_of
from hostctl.engines.memory.estimate import Device, Estimate, unknown_estimate
from hostctl.engines.memory.model_info import ModelInfo, build_model_info
from hostctl.engines.memory.rule import EstimateInput, memory_rule_for
from hostctl.engines.parsed_flags import InvalidFlagValue, parse_flags
from hostctl.inventory.model.fleet import MAIN_MODEL, Gpu, Service


def predict(service: Service, gpus: Sequence[Gpu], nodes: int | None = None, context: int | None = None) -> Estimate:
    """Return what the service would need on these GPUs.

    `nodes` is the number of services in its pipeline, and `context` replaces the length that its flags give.
    """
    inputs = replace(estimate_input(service, gpus, nodes), context=context)
    rule = memory_rule_for(engine_of(service))
    if rule is None:
        return unknown_estimate(inputs.devices, "everything, since hostctl has no rule for this program; set `memory`")
    if not service.managed:
        return unknown_estimate(inputs.devices, "everything, since a hand-written unit has its own flags; set `memory`")
    try:
        estimate = rule.estimate(inputs)
    except InvalidFlagValue as invalid:
        return unknown_estimate(inputs.devices, f"everything, since {invalid}")
    model = inputs.model
    unread = [name for name, other in inputs.other_models.items() if not other.size]
    return replace(
        estimate,
        trained_context=model.shape.trained_context if model.shape else None,
        assumptions=(*model.sources, *estimate.assumptions),
        doubts=(*rule.doubts_about_flags(inputs.flags), *estimate.doubts),
        gaps=(*model.gaps, *estimate.gaps, *(f"what {name} adds, since it was not read" for name in unread)),
    )


def estimate_input(service: Service, gpus: Sequence[Gpu], nodes: int | None = None) -> EstimateInput:
    rank = service.pipeline.rank if service.pipeline else 0
    if not nodes:
        nodes = max(2, rank + 1) if service.pipeline else 1
    return EstimateInput(
        flags=parse_flags(service),
        model=model_info_for(service),
        other_models={name: build_model_info(service.evidence.headers.get(name)) for name in other_models(service)},
        devices=tuple(Device(gpu.vendor, gpu.memory, gpu.unified) for gpu in gpus) or (Device(),),
        rank=rank,
        nodes=nodes,
        flags_are_hidden=service.runtime is not None and not service.runtime.pass_args,
    )


def model_info_for(service: Service) -> ModelInfo:
    """Return what the headers that were read, and the inventory, say of the service's model."""
    header = service.evidence.headers.get(MAIN_MODEL)
    model = service.model
    if model is None:
        return build_model_info(header)
    return replace(build_model_info(header, size_mib=model.size, shape=model.shape), stated_format=model.format)


def other_models(service: Service) -> list[str]:
    """Return the paths and repositories that the service's flags name beside its model."""
    rule = memory_rule_for(engine_of(service))
    if rule is None:
        return []
    try:
        return rule.other_models(parse_flags(service))
    except InvalidFlagValue:
        return []
