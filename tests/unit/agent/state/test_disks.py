import shutil

from hostctl.agent.messages.change import StepKind
from tests.unit.agent.fake_host import own


def test_a_disk_with_room_only_for_root_lets_a_service_stop_and_none_start(fake_host, monkeypatch):
    fake_host.apply((StepKind.START, own("chat")))
    full = shutil.disk_usage("/")._replace(free=0)
    monkeypatch.setattr(shutil, "disk_usage", lambda path: full)

    fake_host.apply((StepKind.STOP, own("chat", "disabled")))

    assert fake_host.running() == {}
    assert "is full" in str(fake_host.begin(fake_host.plan((StepKind.START, own("chat")))))
