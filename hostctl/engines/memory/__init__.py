"""Each engine's memory rule: a module of its name, with `estimate(case)` and `other_models(given)`."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from importlib import import_module
from typing import Any

from hostctl.engines import engine_of
from hostctl.engines.memory.estimate import Card, Estimate, unknown_estimate
from hostctl.engines.memory.model_info import Facts, facts_from
from hostctl.engines.parsed_flags import Given, OddValue, given_to
from hostctl.inventory.model.fleet import MAIN_MODEL, Gpu, Service

RULES = ("llamacpp", "vllm", "sglang")


@dataclass(frozen=True)
class Case:
    given: Given
    model: Facts
    others: dict[str, Facts]
    """Projectors, adapters and drafts, by the word that names each."""
    cards: tuple[Card, ...]
    rank: int = 0
    nodes: int = 1
    context: int | None = None
    """In place of the one that the flags give."""
    flags_are_hidden: bool = False

    @property
    def is_on_cpu(self) -> bool:
        return self.cards[0].vendor is None


def case_of(service: Service, gpus: Sequence[Gpu], nodes: int | None = None) -> Case:
    """`nodes` is the number of services in its pipeline."""
    given, rank = given_to(service), service.pipeline.rank if service.pipeline else 0
    return Case(
        given=given,
        model=facts_of(service),
        others={name: facts_from(service.evidence.headers.get(name)) for name in other_models(service)},
        cards=tuple(Card(gpu.vendor, gpu.memory, gpu.unified) for gpu in gpus) or (Card(),),
        rank=rank,
        nodes=nodes or (max(2, rank + 1) if service.pipeline else 1),
        flags_are_hidden=bool(service.runtime and not service.runtime.pass_args),
    )


def estimate(service: Service, gpus: Sequence[Gpu], nodes: int | None = None, context: int | None = None) -> Estimate:
    case = replace(case_of(service, gpus, nodes), context=context)
    if (rule := _rule(service)) is None:
        return unknown_estimate(case.cards, "everything, since hostctl has no rule for this program; set `memory`")
    if not service.managed:
        return unknown_estimate(case.cards, "everything, since a hand-written unit has its own flags; set `memory`")
    try:
        result: Estimate = rule.estimate(case)
    except OddValue as odd:
        return unknown_estimate(case.cards, f"everything, since {odd}")
    unread = [f"what {name} adds, since it was not read" for name, facts in case.others.items() if not facts.size]
    return replace(
        result,
        trained_context=case.model.shape.trained_context if case.model.shape else None,
        assumptions=(*case.model.sources, *dict.fromkeys(result.assumptions)),
        gaps=(*case.model.gaps, *dict.fromkeys(result.gaps), *unread),
    )


def facts_of(service: Service) -> Facts:
    header, model = service.evidence.headers.get(MAIN_MODEL), service.model
    if model is None:
        return facts_from(header)
    return replace(facts_from(header, size_mib=model.size, shape=model.shape), stated_format=model.format)


def other_models(service: Service) -> list[str]:
    """The paths and repositories that its flags name beside its model."""
    rule = _rule(service)
    try:
        return list(rule.other_models(given_to(service))) if rule else []
    except OddValue:
        return []


def _rule(service: Service) -> Any:
    name = engine_of(service).name
    return import_module(f"hostctl.engines.{name}.memory") if name in RULES else None
