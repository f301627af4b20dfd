"""The monitor's duty to end the loans that are due."""

from hostctl.agent.context import Context
from hostctl.agent.monitor.background import run_in_background
from hostctl.agent.state.holds import read_holds

LOAN_UNIT = "hostctl-loans.service"


def watch_loans(context: Context) -> None:
    if context.paths.ending_loan.exists() or _is_any_due(context):
        run_in_background(context, LOAN_UNIT, "end a loan, if its GPU is free", "end-loans")


def _is_any_due(context: Context) -> bool:
    loans = [hold.loan for hold in read_holds(context.paths).values() if hold.loan]
    if not loans:
        return False
    # A host with no loan is spared this import.
    from hostctl.agent.gpus.loans.due import why_not_due

    return any(why_not_due(context, loan) is None for loan in loans)
