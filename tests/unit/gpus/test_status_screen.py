import pytest
from hypothesis import given
from hypothesis import strategies as st

from hostctl.agent.messages.cards import Card, GpuState, Holder, OwnerKind
from hostctl.agent.messages.holds import Hold
from hostctl.agent.messages.observation import Actual
from hostctl.agent.messages.service import State
from hostctl.agent.messages.status import GpuStatus, ProcessStatus, ServiceStatus
from hostctl.gpus.status import HostStatus
from hostctl.gpus.status_clients import Address, ClientView
from hostctl.gpus.status_screen import render_status

NAME = "a-model-with-a-long-name-and-a-long-context"
URL = "http://box.example.org:8000"


@given(st.text(max_size=20), st.integers(0, 122570))
def test_the_screen_fits_80_columns_and_what_hosts_say_stays_text(text, used):
    text = f"\x1b[2J{text}"[:12]
    holder = Holder(4194304, used, name=text, user="someone")
    card = Card("nvidia", "000f:01:00.0", text, None, None, True, 122570, used, 0, 100, 1000, (holder,))
    gpu = GpuStatus(
        name="000f:01:00.0",
        declared=False,
        card=card,
        state=GpuState.BUSY,
        hold=Hold("gb10", None, "alice", "2026-01-01T00:00:00Z", f"{text} " * 9),
        processes=(ProcessStatus(holder=holder, kind=OwnerKind.UNIT, owner=f"{NAME}.service"),),
    )
    service = ServiceStatus(
        name=NAME,
        managed=True,
        listen="0.0.0.0",
        port=8000,
        gpus=(),
        wanted=State.ENABLED,
        actual=Actual.UNHEALTHY,
        uptime_s=used,
        remarks=(f"{text} " * 9,),
    )
    view = ClientView(model=text, names=(text,), address=Address(url=URL, needs_key=False, is_local=False))
    host = HostStatus(name="box", problems=(text,), gpus=(gpu,), services=(service,), client_views={NAME: view})
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("NO_COLOR", "1")
        shown = render_status([host], 80)
    assert "\x1b" not in shown
    assert URL in shown
    assert max(map(len, shown.split("\n"))) <= 80


@pytest.mark.parametrize(("displaced_by", "is_offered"), [(None, True), ("new", False)])
def test_clients_are_not_sent_to_a_service_that_a_trial_keeps_off(displaced_by, is_offered):
    keys = {"managed": True, "listen": "0.0.0.0", "port": 8000, "gpus": (), "wanted": State.ENABLED}
    service = ServiceStatus(name="chat", actual=Actual.STOPPED, displaced_by=displaced_by, **keys)
    view = ClientView(model="small", names=("small",), address=Address(url=URL, needs_key=False, is_local=False))
    host = HostStatus(name="box", services=(service,), client_views={"chat": view})
    assert (URL in render_status([host], 80)) == is_offered
