"""The Fleet note's tables of services, which hold what an owner looks up."""

from collections.abc import Iterable

from hostctl.agent.redact import mask_likely_secrets
from hostctl.engines import engine_of
from hostctl.engines.endpoints import describe_endpoint
from hostctl.engines.memory.rule import memory_rule_for
from hostctl.engines.parsed_flags import InvalidFlagValue, parse_flags
from hostctl.history.benchmarks.results import BenchResult, recorded_runs
from hostctl.history.wiki import usage
from hostctl.history.wiki.context import WikiContext
from hostctl.history.wiki.host_page import gpu_names
from hostctl.history.wiki.markdown import cell, code, table, text
from hostctl.history.wiki.timeline import ServiceKey
from hostctl.inventory.model.fleet import Service
from hostctl.inventory.model.model_names import find_quant, source_name

_MODEL_HEADS = ("Service", "Where", "Model", "Quant", "Context", "Build", "Tokens/s")


def active_table(context: WikiContext, keys: Iterable[ServiceKey]) -> str:
    rows = [(*_model_cells(context, key), _for_clients(context, key), _state(context, key)) for key in keys]
    return table((*_MODEL_HEADS, "Name for clients", f"Recorded ({context.fleet.timezone})"), rows)


def disabled_table(context: WikiContext, keys: Iterable[ServiceKey]) -> str:
    return table(_MODEL_HEADS, (_model_cells(context, key) for key in keys))


def _model_cells(context: WikiContext, key: ServiceKey) -> tuple[str, ...]:
    place = (cell(context.service_link(key)), f"{cell(context.host_link(key.host))} {gpu_names(context, key)}")
    service = context.service(key)
    if service is None:
        return (*place, "", "", "", "", "")
    runs = recorded_runs(context.history(key).events, limit=1)
    run = runs[0][1].result if runs else None
    is_current = run is not None and not usage.differs(context.fleet, service, run.revision)
    return (
        *place,
        text(source_name(service.model)) if service.model else "",
        text(find_quant(service.model) or "") if service.model else "",
        _context_length(service),
        _build(service, run if is_current else None),
        _speed(run, is_current) if run else "",
    )


def _context_length(service: Service) -> str:
    """Return the context that its flags ask for, or nothing where hostctl does not know its flags."""
    rule = memory_rule_for(engine_of(service))
    if rule is None or not service.managed or service.runtime is None or not service.runtime.pass_args:
        return ""
    flags = parse_flags(service)
    try:
        tokens = flags.positive(rule.context_flag)
    except InvalidFlagValue:
        return text(flags.text(rule.context_flag) or "")
    return f"{tokens:,}" if tokens else "default"


def _build(service: Service, run: BenchResult | None) -> str:
    """Return the runtime with its pin or, if it has none, with the version that the last benchmark read."""
    runtime = service.runtime
    if runtime is None:
        return ""
    pin = usage.runtime_pin(runtime)
    if pin is None and run and run.build:
        pin = mask_likely_secrets(run.build)
    return f"{text(runtime.name)} {code(pin)}" if pin else text(runtime.name)


def _speed(run: BenchResult, is_current: bool) -> str:
    rates = [test.decode_tokens_per_s for test in run.runs if test.kind == "decode" and test.decode_tokens_per_s]
    if not rates:
        return ""
    return f"{rates[0]:.1f}" if is_current else f"{rates[0]:.1f} (with other settings)"


def _for_clients(context: WikiContext, key: ServiceKey) -> str:
    service = context.service(key)
    endpoint = describe_endpoint(context.fleet.hosts[key.host], service) if service else None
    if endpoint is None:
        return ""
    return f"{', '.join(map(code, endpoint.names))}<br>at {code(endpoint.url)}"


def _state(context: WikiContext, key: ServiceKey) -> str:
    wanted = context.wanted(key)
    recorded = context.recorded_since(key)
    return recorded if wanted == "enabled" else f"{recorded}, though it is {wanted}"
