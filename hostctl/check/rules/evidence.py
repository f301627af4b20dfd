"""What is known of a service beyond the inventory, and the need that follows from it."""

from collections.abc import Callable, Mapping
from dataclasses import replace

from hostctl.agent.protocol import Json
from hostctl.engines import engine_of, memory
from hostctl.engines.launch import revision_of
from hostctl.inventory.model.fleet import MAIN_MODEL, Evidence, Fleet, Gpu, Service

STATED, MEASURED, PREDICTED = "memory", "measured", "predicted"


def with_evidence(fleet: Fleet, evidence_of: Callable[[Service], Evidence]) -> Fleet:
    hosts = {
        name: replace(host, services={s.name: replace(s, evidence=evidence_of(s)) for s in host.services.values()})
        for name, host in fleet.hosts.items()
    }
    return replace(fleet, hosts=hosts)


def with_observed(fleet: Fleet, observations: Mapping[str, Json]) -> Fleet:
    """With the headers and the measurements that hosts have just reported."""

    def evidence_of(service: Service) -> Evidence:
        seen, evidence = observations.get(service.host, {}).get("services", {}).get(service.name, {}), service.evidence
        if (header := seen.get("header")) and engine_of(service).serves_a_model:
            evidence = replace(evidence, headers={**evidence.headers, MAIN_MODEL: found_on(service.host, header)})
        record = seen.get("record") or {}
        if record.get("memory_mib") and record["revision"] and record["revision"] == revision_of(fleet, service):
            evidence = replace(evidence, measured_mib=record["memory_mib"], is_current=True)
        return evidence

    return with_evidence(fleet, evidence_of)


def found_on(place: str, header: Json) -> Json:
    if "problem" in header:
        return {**header, "problem": f"on {place}, {header['problem']}"}
    return {**header, "source": f"{'the GGUF header' if header['kind'] == 'gguf' else 'config.json'} on {place}"}


def settled_need(service: Service, gpu: Gpu) -> tuple[int, str] | None:
    """The figure that takes the place of a prediction, and its kind."""
    if service.memory is not None:
        return service.memory, STATED
    # What has answered no request when it is measured, a worker or any command, may have most of its loading to come.
    if service.evidence.is_current and engine_of(service).has_api(service):
        measured = service.evidence.measured_mib.get(gpu.name)
        return (measured, MEASURED) if measured else None
    return None


def predicted_need(service: Service, gpu: Gpu) -> int | None:
    return memory.estimate(service, service.gpus).shares[service.gpus.index(gpu)].whole_claim
