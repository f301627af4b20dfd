import sys
import threading
from types import SimpleNamespace

from hostctl.agent.gpus.drivers import read_cards, reading


def test_a_driver_call_that_never_returns_is_left_behind_and_not_repeated(monkeypatch):
    released = threading.Event()
    calls = []

    def hang():
        calls.append("read")
        released.wait()

    monkeypatch.setitem(sys.modules, "hostctl.agent.gpus.drivers.nvidia", SimpleNamespace(read=hang))
    monkeypatch.setattr(reading, "_latest_calls", {})
    results = [read_cards(["nvidia"], timeout=0.05) for _ in range(2)]
    released.set()
    for result in results:
        assert "did not answer" in result.problems["nvidia"].summary
        assert result.cards == ()
    assert calls == ["read"]
