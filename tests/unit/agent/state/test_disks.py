import errno
import os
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


def test_a_disk_that_is_full_for_root_too_gives_up_its_spare_room_only_for_a_stop(fake_host, monkeypatch):
    fake_host.apply((StepKind.START, own("chat")))
    spare = fake_host.paths.state / "spare"
    full = shutil.disk_usage("/")._replace(free=0)

    def allocate(*_):
        if spare.exists():
            raise OSError(errno.ENOSPC, "No space left on device")

    monkeypatch.setattr(shutil, "disk_usage", lambda path: full)
    monkeypatch.setattr(os, "posix_fallocate", allocate)

    assert "is full" in str(fake_host.begin(fake_host.plan((StepKind.RESTART, own("chat")))))
    assert spare.stat().st_size > 0
    fake_host.apply((StepKind.STOP, own("chat", "disabled")))
    assert fake_host.running() == {}
