from types import SimpleNamespace

import pytest

from hostctl.agent.context import Context
from hostctl.agent.messages.gateway import GatewaySettings
from hostctl.agent.reports.gateway_health import read_gateway_status
from hostctl.agent.routing.paths import GATEWAY_SOCKET, GATEWAY_UNIT, HELPER_SOCKET, GatewayPaths
from hostctl.agent.services.endpoint import Endpoint
from hostctl.agent.state.documents import write_document
from hostctl.agent.state.paths import Paths

ACTIVE = {"ActiveState": "active", "Result": "success", "NRestarts": "0"}


@pytest.mark.parametrize(
    ("unit", "properties", "silence", "actual", "said"),
    [
        (GATEWAY_UNIT, {}, None, "ready", None),
        (GATEWAY_UNIT, {"ActiveState": "reloading"}, None, "ready", None),
        (GATEWAY_UNIT, {}, "no answer", "unhealthy", "no answer"),
        (GATEWAY_UNIT, {"ActiveState": "inactive"}, None, "stopped", "hostctl deploy"),
        (GATEWAY_UNIT, {"ActiveState": "activating"}, None, "starting", None),
        (GATEWAY_UNIT, {"ActiveState": "activating", "NRestarts": "7"}, None, "failed", "keeps starting"),
        (GATEWAY_UNIT, {"ActiveState": "failed", "Result": "timeout"}, None, "failed", "timeout"),
        (GATEWAY_SOCKET, {"ActiveState": "failed"}, None, "failed", "its port"),
        (HELPER_SOCKET, {"ActiveState": "inactive"}, None, "unhealthy", "wake no service"),
    ],
)
def test_a_gateway_is_judged_and_asked_only_if_it_runs(tmp_path, monkeypatch, unit, properties, silence, actual, said):
    paths = Paths(tmp_path)
    write_document(GatewayPaths(paths).installed, GatewaySettings(host="box", listen="0.0.0.0", port=4000))
    units = dict.fromkeys([GATEWAY_UNIT, GATEWAY_SOCKET, HELPER_SOCKET], ACTIVE) | {unit: ACTIVE | properties}

    def health_problem(endpoint, timeout):
        assert units[GATEWAY_UNIT]["ActiveState"] in ("active", "reloading"), "a request would have started it"
        return silence

    monkeypatch.setattr(Endpoint, "health_problem", health_problem)

    found = read_gateway_status(Context(paths, SimpleNamespace(show=lambda *_: units)))

    assert (found.actual, found.port) == (actual, 4000)
    if said:
        assert said in found.problem
    else:
        assert found.problem is None


def test_an_installation_that_was_cut_off_has_failed(tmp_path):
    assert read_gateway_status(Context(Paths(tmp_path))).actual == "failed"
