"""Phrases that `status`, `free-gpu` and `restore-gpu` share."""

from datetime import UTC, datetime

from hostctl.agent.messages.events import TIME_FORMAT
from hostctl.agent.messages.holds import Hold, Loan


def format_size(mib: int | None) -> str:
    if mib is None:
        return "? MiB"
    if mib < 1024:
        return f"{mib} MiB"
    return f"{mib / 1024:.1f} GiB"


def describe_hold(hold: Hold) -> str:
    """Say who placed it, when in this machine's time zone, and why."""
    text = f"held by {hold.by} since {_local_time(hold.time)}"
    if hold.loan:
        text += f", {describe_loan(hold.loan)}"
    if hold.reason:
        return f"{text}: {hold.reason}"
    return text


def describe_loan(loan: Loan) -> str:
    until = _local_time(loan.until) if loan.until else None
    return loan.describe_end(datetime.now(UTC).strftime(TIME_FORMAT), until)


def _local_time(timestamp: str) -> str:
    return datetime.fromisoformat(timestamp).astimezone().strftime("%Y-%m-%d %H:%M %Z")
