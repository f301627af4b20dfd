"""What a benchmark measures, as it runs now: the inventory may have moved on."""

from hostctl.agent.protocol import Json
from hostctl.agent.reports.host_facts import describe_gpus
from hostctl.agent.services.endpoint import Endpoint
from hostctl.agent.state.store import is_own, records_in_force, unit_name
from hostctl.agent.system import systemd
from hostctl.agent.system.processes import command_line

_ASK_TIMEOUT_S = 10


def endpoint_of(service: Json) -> Endpoint:
    """`service` has the inventory's name, listen, port, probe and key, which hold for a hand-written unit."""
    endpoint = Endpoint(_own_record(service) or service)
    endpoint.key = endpoint.key or service["key"]
    return endpoint


def describe(request: Json) -> Json:
    service = request["service"]
    unit = unit_name(service["name"])
    state = systemd.show([unit], ["ActiveState", "MainPID", "InvocationID"])[unit]
    if state["ActiveState"] != "active":
        return {"state": state["ActiveState"], "start": None}
    record, endpoint = _own_record(service), endpoint_of(service)
    # A hand-written unit's words may hold a key. The controller masks it before anything is shown or kept.
    settings = record["settings"] if record else {"argv": list(filter(None, command_line(int(state["MainPID"]))))}
    declared = (record or service)["gpus"]
    cards = {card["name"]: card for card in (declared and describe_gpus(declared)) or ()}
    models = endpoint.request("/v1/models", _ASK_TIMEOUT_S).field("data") or ()
    return {
        "state": "active",
        "start": state["InvocationID"],
        "revision": record and record["revision"],
        "argv": settings["argv"],
        "env": settings.get("env", {}),
        "gpus": [cards.get(gpu["name"], {"model": None, "driver": None}) for gpu in declared],
        "served_names": [model["id"] for model in models if isinstance(model, dict) and "id" in model],
        "in_flight": endpoint.in_flight(_ASK_TIMEOUT_S),
    }


def _own_record(service: Json) -> Json | None:
    record = records_in_force().get(service["name"])
    return record if is_own(record) else None
