"""A GPU with no memory of its own, as in the DGX Spark."""

from dataclasses import replace

from hostctl.agent.messages.cards import Card
from hostctl.agent.system import processes


def with_host_memory(card: Card) -> Card:
    """Return the card as a unified one, whose figures are those of the host's memory."""
    rows = (line.split() for line in (processes.PROC / "meminfo").read_text().splitlines())
    mib = {row[0]: int(row[1]) // 1024 for row in rows}
    total = mib["MemTotal:"]
    # MemFree would leave out the page cache, which gives way to a model.
    available = mib["MemAvailable:"]
    return replace(card, unified=True, total_mib=total, used_mib=total - available, available_mib=available)
