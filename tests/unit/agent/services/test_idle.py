"""Clients of a service's own port, on real loopback sockets."""

import os
import socket

import pytest

from hostctl.agent.context import Context
from hostctl.agent.services import idle
from hostctl.agent.services.endpoint import Endpoint
from hostctl.agent.state.paths import Paths
from hostctl.agent.system.accounts import Account
from tests.unit.agent.fake_host import own


@pytest.mark.parametrize(
    ("client_is_gateway", "in_flight", "is_idle"),
    [(False, None, False), (False, 1, False), (False, 0, True), (True, None, True)],
)
def test_a_connection_counts_unless_it_is_the_gateways_or_the_engine_says_it_is_unused(
    client_is_gateway, in_flight, is_idle, monkeypatch, tmp_path
):
    gateway_uid = os.getuid() if client_is_gateway else os.getuid() + 1
    monkeypatch.setattr(idle, "find_account", lambda name: Account(gateway_uid, 0, ()))
    monkeypatch.setattr(Endpoint, "in_flight", lambda self, timeout: in_flight)
    with socket.create_server(("127.0.0.1", 0)) as server, socket.create_connection(server.getsockname()):
        record = own("chat", on_demand=True, port=server.getsockname()[1])
        with idle.claim_if_idle(Context(Paths(tmp_path)), record) as found:
            assert found is is_idle
