"""free-gpu and restore-gpu when they are cut off, or the disk is full."""

import gc
import shutil
from dataclasses import replace
from unittest.mock import Mock

import pytest

from hostctl.agent.errors import Refused
from hostctl.agent.gpus.freeing import free, restore
from hostctl.agent.messages.change import StepKind
from hostctl.agent.messages.freeing import FreeRequest, RestoreRequest
from hostctl.agent.messages.status import HostInventory
from hostctl.agent.state.events import settle_provisional_events
from hostctl.agent.state.holds import hold_path, read_holds, save_hold
from hostctl.agent.state.start_status import last_start
from hostctl.history.events import parse
from hostctl.history.wiki.timeline import replay
from tests.unit.agent.fake_host import GPU, Cut, own

REQUEST = {"inventory": HostInventory(gpus=(GPU,), services=(own("a"),)), "gpu": None, "by": "me"}
FREE = FreeRequest(**REQUEST, kill=False, timeout_s=5, approved=("a.service:None",))
RESTORE = RestoreRequest(**REQUEST, start=True)


@pytest.fixture
def host(fake_host, monkeypatch):
    fake_host.apply((StepKind.START, own("a")))
    show = fake_host.systemd.show_matching

    def show_any_property(patterns, properties, uid=None):
        return [dict.fromkeys(properties, "") | unit for unit in show(patterns, properties)]

    monkeypatch.setattr(fake_host.systemd, "show_matching", show_any_property)
    return fake_host


def cut(*arguments, **options):
    raise Cut


def history_after(host, command, request):
    try:
        command(host.context, request)
    except Cut:
        settle_provisional_events(host.paths)
        assert host.paths.provisional_events.exists(), "its process is still there"
    gc.collect()  # The process has gone, and with it its open files.
    settle_provisional_events(host.paths)
    return list(parse(host.paths.events.read_bytes(), "events").events.values())


@pytest.mark.filterwarnings("ignore::pytest.PytestUnraisableExceptionWarning", "ignore::ResourceWarning")
def test_a_hold_that_was_placed_and_lifted_is_in_the_history_though_both_were_cut_off(host, monkeypatch):
    monkeypatch.setattr(free, "_release_memory", cut)
    monkeypatch.setattr(restore, "_start", cut)

    events = history_after(host, free.free, FREE)
    assert (events[-1].action, events[-1].service, events[-1].failure.code) == ("free-gpu", "a", "cut-off")
    assert [gpu for _, gpu in replay(events).holds] == list(read_holds(host.paths)) == ["rtx"]

    events = history_after(host, restore.restore, RESTORE)
    assert (events[-1].action, events[-1].failure.code) == ("restore-gpu", "cut-off")
    assert replay(events).holds == read_holds(host.paths) == {}


def test_one_that_ends_leaves_only_its_own_outcome(host):
    events = history_after(host, free.free, FREE)

    assert [(event.action, event.outcome) for event in events[1:]] == [("free-gpu", "done")]


def test_a_service_that_runs_again_before_the_hold_ends_keeps_its_proof(host):
    free.free(host.context, FREE)
    (hold,) = read_holds(host.paths).values()
    hold_path(host.paths, hold.gpu).unlink()
    host.systemd.start("a.service")
    save_hold(host.paths, replace(hold, gpu="its-old-card", pci="0000:09:00.0"))
    proof = last_start(host.paths, "a")

    restore.restore(host.context, RESTORE)

    assert proof.outcome == "proved"
    assert last_start(host.paths, "a") == proof


def test_a_full_disk_is_refused_before_anything_stops(host, monkeypatch):
    full = shutil.disk_usage("/")._replace(free=0)
    monkeypatch.setattr(shutil, "disk_usage", lambda path: full)
    monkeypatch.setattr("os.posix_fallocate", Mock(side_effect=OSError("No space left on device")))

    with pytest.raises(Refused, match=r"nothing was stopped, since the disk .* is full"):
        free.free(host.context, FREE)

    assert (host.running(), read_holds(host.paths)) == ({"a": "serve"}, {})
