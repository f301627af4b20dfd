"""`hostctl status`: one call to each host, all at once."""

from collections.abc import Sequence

from hostctl.agent.protocol import Json
from hostctl.errors import Exit, HostctlError, InvalidInput
from hostctl.gpus.pipeline_health import judge_pipeline
from hostctl.inventory.model.fleet import ENABLED, Fleet, Host, Service
from hostctl.inventory.model.targets import parse_target, parse_targets
from hostctl.transport.command_line import Unreachable


def read_status(fleet: Fleet, targets: Sequence[str] = ()) -> list[Json]:
    named = parse_targets(fleet, targets)
    heads = {
        fleet.members(service)[0].label: fleet.members(service) for service in fleet.services() if service.pipeline
    }
    pipelines = [members for members in heads.values() if any(member.host in named for member in members)]
    asked = dict.fromkeys([*named, *(member.host for members in pipelines for member in members if member.enabled)])
    replies = _ask(fleet, [fleet.hosts[name] for name in asked])
    hosts = {name: _host_json(fleet, fleet.hosts[name], reply) for name, reply in replies.items()}
    for members in pipelines:
        _judge(members, hosts)
    for service in (service for host in hosts.values() for service in host["services"]):
        del service["timing"]  # Only for judging pipelines.
    singled_out = {(host.name, gpu) for host, gpu in (parse_target(fleet, target) for target in targets) if gpu}
    for name, gpu in ((name, gpu) for name, host in hosts.items() for gpu in host["gpus"]):
        gpu["named"] = bool(singled_out & {(name, gpu["name"]), (name, gpu["pci"])})
    return [_narrowed(hosts[name], gpus) for name, gpus in named.items()]


def request_for(fleet: Fleet, host: Host) -> Json:
    if not fleet.sources:
        return {"gpus": [], "services": None}
    from hostctl.deploy.plan.manifest import manifest_of

    manifests = [manifest_of(fleet, service) for service in host.services.values()]
    return {"gpus": [gpu.for_node() for gpu in host.gpus.values()], "services": manifests}


def exit_code(hosts: list[Json], *, free: bool) -> Exit:
    if any(host["problems"] for host in hosts):
        return Exit.UNKNOWN
    # A host's name does not stand for its iGPU, unless it declares no GPU at all.
    named = [[gpu for gpu in host["gpus"] if gpu["declared"] or gpu["named"]] or host["gpus"] for host in hosts]
    states = {gpu["state"] for gpus in named for gpu in gpus}
    return Exit.FAILED if free and states != {"free"} else Exit.DONE


def _ask(fleet: Fleet, hosts: list[Host]) -> dict[str, Json | HostctlError]:
    """With no inventory, sudo is tried only if it could show more. Each way imports only what it needs."""
    if not fleet.sources:
        from hostctl.transport.local import call_here

        if not (reply := call_here("status", request_for(fleet, hosts[0])))["root_sees_more"]:
            return {hosts[0].name: reply}
    from hostctl.transport.ssh import call_all

    return call_all(hosts, "status", lambda host: request_for(fleet, host))


def _host_json(fleet: Fleet, host: Host, reply: Json | HostctlError) -> Json:
    seen = _unread(fleet, host, reply) if isinstance(reply, HostctlError) else reply
    for service in seen["services"]:
        service["url"] = host.url(Service(state=ENABLED, listen=service.pop("listen"), port=service.pop("port")))
    if news := seen.get("news"):
        from hostctl.history.last_change import news_of

        seen["notes"] += news_of(fleet, host, news)
    shown = {key: seen[key] for key in ("problems", "notes", "gpus", "services")}
    return {"name": host.name, "reachable": not isinstance(reply, Unreachable), **shown}


def _unread(fleet: Fleet, host: Host, error: HostctlError) -> Json:
    """What the inventory says, in the shape of a reply in which nothing is known."""
    from hostctl.agent.gpus.assignments import assignments
    from hostctl.agent.gpus.occupancy import Gpu
    from hostctl.agent.reports.status import gpu_json, service_json

    request = request_for(fleet, host)
    return {
        "gpus": [gpu_json(Gpu(spec)) for spec in request["gpus"]],
        "services": [service_json(each, None) for each in assignments(request["services"] or [], {}, ()).values()],
        "problems": [str(error)],
        "notes": [],
    }


def _judge(members: list[Service], hosts: dict[str, Json]) -> None:
    if any(member.host not in hosts for member in members):
        return  # It is not enabled, and was asked about in part.
    seen = {m.label: next(each for each in hosts[m.host]["services"] if each["name"] == m.name) for m in members}
    assert members[0].pipeline is not None
    for label, judged in judge_pipeline(members[0].pipeline.name, seen).items():
        seen[label].update(judged)


def _narrowed(host: Json, names: list[str]) -> Json:
    """With only these GPUs and their services, and with each GPU's problem among the host's."""
    gpus = [gpu for gpu in host["gpus"] if not names or gpu["name"] in names or gpu["pci"] in names]
    missing = set(names) - {gpu[key] for gpu in gpus for key in ("name", "pci")}
    if missing and not host["problems"] and not any(gpu["problem"] for gpu in host["gpus"]):
        raise InvalidInput(f"{host['name']} has no GPU at {min(missing)}; `hostctl status {host['name']}` lists them")
    shown = {gpu["name"] for gpu in gpus}
    troubled = [f"{gpu['name']}: {gpu['problem']}" for gpu in (host["gpus"] if missing else gpus) if gpu["problem"]]
    services = [service for service in host["services"] if not names or shown & set(service["gpus"])]
    return {**host, "gpus": gpus, "services": services, "problems": host["problems"] + troubled}
