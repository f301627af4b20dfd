"""The calls that follow a loan to a command, once `free-gpu` has made it."""

from hostctl.agent.frozen import frozen
from hostctl.agent.messages.call import Call


@frozen
class LoanEndRequest:
    loan: str
    """Its id."""
    timeout_s: float
    """How long the driver may take to give the memory back."""


@frozen(kw_only=True)
class LoanEndReply:
    exit_status: int | None
    """The command's, if it has ended with one."""
    waits_for: str | None = None
    """Why the loan goes on. The host then ends it later, by itself."""
    not_started: tuple[str, ...] = ()
    """The enabled services on its GPUs that it did not stop, and that do not run."""


@frozen
class SignalRequest:
    loan: str
    signal: str
    """A name, such as SIGINT."""


@frozen
class SignalReply:
    was_running: bool


END_LOAN = Call("end-loan", "gpus.loans.end", LoanEndRequest, LoanEndReply)
SIGNAL_BORROWER = Call("signal-borrower", "gpus.loans.borrower", SignalRequest, SignalReply)
