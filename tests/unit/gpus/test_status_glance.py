"""What an owner reads off the screen of `status`, from the hosts' replies."""

from dataclasses import replace

import click
import pytest

from hostctl.agent.messages.cards import Card, GpuState
from hostctl.agent.messages.observation import Actual
from hostctl.agent.messages.service import State
from hostctl.agent.messages.status import DeployedModel, GatewayStatus, GpuStatus, ServiceStatus, StatusReply
from hostctl.gpus import status
from hostctl.gpus.attention import attention_exit_code, describe_attention
from hostctl.gpus.status_json import status_json
from hostctl.gpus.status_screen import render_status
from hostctl.inventory.model.fleet import Fleet, Gpu, Host, Model, Runtime, Service
from hostctl.inventory.model.host_settings import Connection, Gateway
from hostctl.inventory.model.values import Secret
from hostctl.transport.errors import Unreachable

CHAT = Service(
    name="chat",
    host="box",
    state="enabled",
    runtime=Runtime(name="llama", engine="llamacpp", path="/opt/llama-server"),
    model=Model(name="gemma", hf="unsloth/gemma-3-12b-it-GGUF", quant="Q6_K"),
    listen="0.0.0.0",
    port=8000,
)
READY = ServiceStatus(
    name="chat",
    managed=True,
    listen="0.0.0.0",
    port=8000,
    gpus=("a",),
    wanted=State.ENABLED,
    actual=Actual.READY,
    uptime_s=9,
    aliases=("default",),
)
CARDS = (
    GpuStatus(name="a", card=Card("amd", None), state=GpuState.BUSY),
    GpuStatus(name="0000:0e:00.0", declared=False, card=Card("amd", "0000:0e:00.0"), state=GpuState.FREE),
)
GATEWAY = Gateway(listen="0.0.0.0", api_keys={"me": Secret()})
ANSWERING = GatewayStatus(actual=Actual.READY, listen="0.0.0.0", port=4000, needs_key=True)


@pytest.fixture
def read(monkeypatch):
    def read_box(*services, entry=CHAT, gateway=None, found=None, error=None, targets=()):
        box = Host(
            name="box",
            connection=Connection(address="box"),
            gpus={"a": Gpu(name="a", vendor="amd")},
            services={"chat": entry},
            gateway=gateway,
        )
        reply = error or StatusReply(gpus=CARDS, services=services, gateway=found)
        monkeypatch.setattr(status, "ask_all", lambda *_: {"box": reply})
        return status.read_status(Fleet(hosts={"box": box}, sources=("i",)), targets)

    return read_box


def screen(hosts, width=120, **options):
    return click.unstyle(render_status(hosts, width, **options))


@pytest.mark.parametrize("width", [40, 80, 120])
def test_a_service_has_its_model_its_name_and_its_url_at_any_width(read, width):
    shown = screen(read(READY), width)

    assert max(map(len, shown.splitlines())) <= width
    words = " ".join(shown.split())
    assert "gemma-3-12b-it Q6_K" in words
    assert "gemma at http://box:8000/v1 (OPEN: no key)" in words
    assert words.endswith("Nothing needs attention: 1 service ready; 0 of 1 GPU free.")


def test_edits_that_are_not_deployed_change_neither_the_model_nor_the_name_nor_the_open_port(read):
    old = DeployedModel(path="/models/Qwen3-8B-Q4_K_M.gguf")
    deployed = replace(READY, is_outdated=True, model=old, served_name="qwen", has_secrets=False)
    with_key = replace(CHAT, api_key=Secret())

    assert "Qwen3-8B Q4_K_M  qwen at http://box:8000/v1 (OPEN" in screen(read(deployed, entry=with_key))
    assert "\nEdited, and not yet deployed: box/chat.\n" in screen(read(deployed))
    assert "gemma at http://box:8000/v1 (key)" in screen(read(replace(READY, has_secrets=True), entry=with_key))


def test_behind_a_gateway_clients_get_its_url_and_an_open_engine_is_still_marked(read):
    hosts = read(READY, gateway=GATEWAY, found=ANSWERING)

    assert "gateway ready at http://box:4000/v1 (key)" in screen(hosts)
    assert "anyone who reaches port 8000" in screen(hosts)
    (service,) = status_json(hosts)["hosts"][0]["services"]
    assert (service["names"], service["base_url"], service["key"]) == (["chat", "default"], "http://box:4000/v1", True)
    assert (service["url"], service["open"]) == ("http://box:8000", True)


@pytest.mark.parametrize(
    ("gateway", "found", "said"),
    [
        (GATEWAY, None, "absent: `hostctl deploy` installs it"),
        (GATEWAY, replace(ANSWERING, actual=Actual.STOPPED, problem="start it"), "stopped: start it"),
        (None, ANSWERING, "ready: the inventory no longer has it. `hostctl deploy` removes it"),
    ],
)
def test_a_gateway_that_is_not_as_it_should_be_needs_attention(read, gateway, found, said):
    hosts = read(READY, gateway=gateway, found=found)

    assert describe_attention(hosts) == [f"box: its gateway is {said}"]
    assert attention_exit_code(hosts) == 1
    assert screen(hosts).endswith("1 host needs attention: box.")


def test_the_gateway_of_a_host_that_is_off_is_unknown_and_not_absent(read):
    hosts = read(gateway=GATEWAY, error=Unreachable("no route"))

    assert "gateway unknown at http://box:4000/v1" in screen(hosts)
    assert attention_exit_code(hosts) == 3
    assert screen(hosts).endswith("\nbox could not be reached.")


def test_what_is_disabled_or_undeclared_folds_away_unless_it_runs_or_is_asked_for(read):
    spare = replace(READY, name="spare", wanted=State.DISABLED, actual=Actual.STOPPED)
    hosts = read(READY, spare, replace(spare, name="rogue", actual=Actual.READY))

    assert "spare" not in screen(hosts)
    assert "0000:0e" not in screen(hosts)
    assert screen(hosts).splitlines()[-2:] == [
        "--all also shows 1 disabled service and 1 undeclared card.",
        "1 of 2 services needs attention: box/rogue.",
    ]
    assert all(name in screen(hosts, show_all=True) for name in ("spare", "0000:0e"))
    assert "0000:0e" in screen(read(READY, targets=["box:0e:00.0"]))
    assert len(status_json(hosts)["hosts"][0]["services"]) == 3
