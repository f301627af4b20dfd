"""Phrases that `status`, `free-gpu` and `restore-gpu` share."""

from datetime import datetime

from hostctl.agent.messages.holds import Hold


def format_size(mib: int | None) -> str:
    if mib is None:
        return "? MiB"
    if mib < 1024:
        return f"{mib} MiB"
    return f"{mib / 1024:.1f} GiB"


def describe_hold(hold: Hold) -> str:
    """Say who placed it, when by this machine's clock, and why."""
    since = datetime.fromisoformat(hold.time).astimezone().strftime("%Y-%m-%d %H:%M")
    text = f"held by {hold.by} since {since}"
    if hold.reason:
        return f"{text}: {hold.reason}"
    return text
