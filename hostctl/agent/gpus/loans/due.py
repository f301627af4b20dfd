"""When a loan is due to end. It reads no driver, so the monitor can ask at every round."""

from hostctl.agent.context import Context
from hostctl.agent.gpus.loans.borrower import why_command_keeps_loan
from hostctl.agent.messages.holds import Loan


def why_not_due(context: Context, loan: Loan) -> str | None:
    """A loan to a command lasts as long as the command does, whatever time was given."""
    if loan.for_command:
        return why_command_keeps_loan(context, loan.id)
    if loan.is_past(context.clock.timestamp()):
        return None
    return f"it lasts until {loan.until}"
