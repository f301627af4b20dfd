"""Installing the gateway, with a stand-in for systemd that holds the port as the socket's unit would."""

import errno
import os
import socket
from dataclasses import replace
from types import SimpleNamespace

import pytest

from hostctl.agent.errors import Refused
from hostctl.agent.messages.gateway import GatewayChange, GatewayConfig, GatewayPayload, GatewaySettings
from hostctl.agent.routing import install
from hostctl.agent.routing.paths import GATEWAY_SOCKET, GatewayPaths
from hostctl.agent.state.documents import read_document
from hostctl.agent.state.paths import Paths
from tests.unit.agent.fake_host import Cut

PUBLIC = GatewaySettings(host="box", listen="0.0.0.0", port=4000, package="1")
PRIVATE = replace(PUBLIC, listen="127.0.0.1")
KEYS = {"webui": "a-key"}


class GatewayHost:
    def __init__(self, root):
        self.paths = Paths(root)
        self.files = GatewayPaths(self.paths)
        self.systemd = self
        self.has_port = False
        for folder in (self.paths.agents / "gateway-1", self.paths.state, self.paths.units):
            folder.mkdir(parents=True, exist_ok=True)

    def systemctl(self, verb, *words, check=True):
        if verb in ("start", "stop") and GATEWAY_SOCKET in words:
            self.has_port = verb == "start"
        return SimpleNamespace(returncode=0)

    def show(self, units, properties):
        return {unit: {"ActiveState": "inactive", "MainPID": "0"} for unit in units}

    def bind(self, address, family):
        if address[0] not in (PUBLIC.listen, PRIVATE.listen):
            raise OSError(errno.EADDRNOTAVAIL, "no such address")
        if self.has_port and address[1] == PUBLIC.port:
            raise OSError(errno.EADDRINUSE, "in use")
        return SimpleNamespace(close=lambda: None)

    def deploy(self, settings, keys):
        install.change_gateway(self, GatewayChange(settings=settings, summary=""), GatewayPayload(keys, None))

    def config(self):
        return read_document(self.files.config, GatewayConfig)

    def is_open_to_all(self):
        config = self.config()
        is_public = "ListenStream=0.0.0.0" in (self.paths.units / GATEWAY_SOCKET).read_text()
        return is_public and config is not None and not config.keys


@pytest.fixture
def host(tmp_path, monkeypatch):
    host = GatewayHost(tmp_path)
    monkeypatch.setattr(socket, "create_server", host.bind)
    monkeypatch.setattr(install, "ensure_system_user", lambda name, home: None)
    monkeypatch.setattr(install.pwd, "getpwnam", lambda name: SimpleNamespace(pw_gid=os.getgid()))
    monkeypatch.setattr(os, "fsync", lambda descriptor: None)
    return host


@pytest.mark.parametrize("step", ["write_if_changed", "write_for_gateway", "publish_routes"])
@pytest.mark.parametrize(("old", "new"), [((PUBLIC, KEYS), (PRIVATE, {})), ((PRIVATE, {}), (PUBLIC, KEYS))])
def test_a_move_that_is_cut_off_leaves_no_open_gateway_and_can_be_repeated(host, monkeypatch, old, new, step):
    def cut(*arguments):
        raise Cut

    host.deploy(*old)
    with monkeypatch.context() as patch:
        patch.setattr(install, step, cut)
        with pytest.raises(Cut):
            host.deploy(*new)
    assert not host.is_open_to_all()

    host.has_port = True  # The boot starts its socket.
    host.deploy(*new)

    assert host.config() == GatewayConfig(*new)


def test_damaged_settings_are_repaired_although_the_gateway_has_its_port(host):
    host.deploy(PUBLIC, KEYS)
    host.files.config.write_text("{")

    host.deploy(PUBLIC, KEYS)

    assert host.config() == GatewayConfig(PUBLIC, KEYS)
    assert host.has_port


def test_a_move_to_an_address_that_the_host_lacks_is_refused_and_stops_nothing(host):
    host.deploy(PUBLIC, KEYS)

    with pytest.raises(Refused, match="which this host does not have"):
        host.deploy(replace(PUBLIC, listen="192.0.2.1"), KEYS)

    assert host.config() == GatewayConfig(PUBLIC, KEYS)
    assert host.has_port
