"""A GPU with no memory of its own, as in the DGX Spark."""

from dataclasses import replace

from hostctl.agent.gpus.drivers.card import Card
from hostctl.agent.system import processes


def with_host_memory(card: Card) -> Card:
    """MemAvailable, not MemFree: the page cache gives way to a model."""
    rows = (line.split() for line in (processes.PROC / "meminfo").read_text().splitlines())
    mib = {row[0]: int(row[1]) // 1024 for row in rows}
    total, available = mib["MemTotal:"], mib["MemAvailable:"]
    return replace(card, total_mib=total, used_mib=total - available, available_mib=available)
