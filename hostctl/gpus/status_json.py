"""The JSON of `hostctl status --json`. It is public, and docs/reference/gpus.md lists its fields."""

from collections.abc import Iterable

from hostctl.agent.messages.codec import Json
from hostctl.agent.messages.holds import Hold
from hostctl.agent.messages.status import GpuStatus, ProcessStatus, ServiceStatus, describe_problem
from hostctl.gpus.attention import host_faults
from hostctl.gpus.status import HostStatus
from hostctl.gpus.status_clients import Address, ClientView, HostGateway


def status_json(hosts: Iterable[HostStatus]) -> Json:
    return {"hosts": [_host(host) for host in hosts]}


def _host(host: HostStatus) -> Json:
    return {
        "name": host.name,
        "reachable": host.reachable,
        "problems": list(host.problems),
        "notes": list(host.notes),
        "alerts": host_faults(host),
        "gateway": _gateway(host.gateway) if host.gateway else None,
        "gpus": [_gpu(gpu, named=gpu.name in host.named_gpus) for gpu in host.gpus],
        "services": [
            _service(service, host.urls[service.name], host.client_views[service.name]) for service in host.services
        ],
    }


def _gateway(gateway: HostGateway) -> Json:
    return {"actual": gateway.actual, "problem": gateway.problem, **_address(gateway.address)}


def _address(address: Address | None) -> Json:
    if address is None:
        return {"base_url": None, "key": None}
    return {"base_url": address.url, "key": address.needs_key}


def _gpu(gpu: GpuStatus, *, named: bool) -> Json:
    card = gpu.card
    return {
        "name": gpu.name,
        "declared": gpu.declared,
        "vendor": card.vendor,
        "model": card.model,
        "arch": card.arch,
        "pci": card.pci,
        "uuid": card.uuid,
        "unified": card.unified,
        "state": gpu.state,
        "problem": describe_problem(gpu.problem) if gpu.problem else None,
        "hold": _hold(gpu.hold) if gpu.hold else None,
        "memory_total_mib": card.total_mib,
        "memory_used_mib": card.used_mib,
        "memory_unattributed_mib": card.unattributed_mib,
        "temperature_c": card.temperature_c,
        "power_w": card.power_w,
        "holders": [_holder(process) for process in gpu.processes],
        "named": named,
    }


def _hold(hold: Hold) -> Json:
    return {"by": hold.by, "time": hold.time, "until": hold.until, "reason": hold.reason, "stopped": hold.stopped}


def _holder(process: ProcessStatus) -> Json:
    return {
        "pid": process.holder.pid,
        "name": process.holder.name,
        "user": process.holder.user,
        "memory_mib": process.holder.memory_mib,
        "kind": process.kind,
        "unit": process.unit,
        "container": process.container,
        "owner": process.owner,
        "desktop": process.desktop,
    }


def _service(service: ServiceStatus, url: str | None, view: ClientView) -> Json:
    return {
        "name": service.name,
        "managed": service.managed,
        "gpus": list(service.gpus),
        "wanted": service.wanted,
        "actual": service.actual,
        "drift": service.drift,
        "pending": service.pending,
        "until": service.until,
        "displaced_by": service.displaced_by,
        "uptime_s": service.uptime_s,
        "remarks": list(service.remarks),
        "url": url,
        "model": view.model,
        "names": list(view.names),
        **_address(view.address),
        "open": view.own_port_is_open,
    }
