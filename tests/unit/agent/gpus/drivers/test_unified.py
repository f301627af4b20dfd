from hostctl.agent.gpus.drivers import Card
from hostctl.agent.gpus.drivers.unified import with_host_memory
from hostctl.agent.system import processes


def test_the_page_cache_is_not_counted_as_taken(tmp_path, monkeypatch):
    (tmp_path / "meminfo").write_text("MemTotal: 125829120 kB\nMemFree: 1048576 kB\nMemAvailable: 115343360 kB\n")
    monkeypatch.setattr(processes, "PROC", tmp_path)
    card = with_host_memory(Card("nvidia", None, unified=True))
    assert (card.total_mib, card.used_mib, card.available_mib) == (122880, 10240, 112640)
