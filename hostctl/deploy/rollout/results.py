"""How a rollout ended on one host."""

from hostctl.agent.frozen import frozen
from hostctl.agent.messages.outcome import ChangeResult, Outcome
from hostctl.errors import Exit, HostctlError
from hostctl.transport.errors import AgentRefused, Unreachable

_CARRIES_ON = "The host finishes or rolls back by itself; `hostctl status` will say which."
_HEADINGS = {
    Outcome.DONE: "it went through, but",
    Outcome.REFUSED: "refused, and nothing was stopped",
    Outcome.ROLLED_BACK: "rolled back",
    Outcome.FAILED: "FAILED",
}


@frozen(kw_only=True)
class HostResult:
    outcome: Outcome | None
    """None if it is unknown."""
    message: str = ""
    """What went wrong, ready to print. It is empty if nothing did."""
    exit_code: Exit = Exit.DONE
    result: ChangeResult | None = None
    """The host's own account. There is none if the change never began, or if the outcome is unknown."""
    unreachable: bool = False
    interrupted: bool = False
    """Whether Ctrl-C came during the rollout, even if too late for this host."""

    @property
    def succeeded(self) -> bool:
        return self.exit_code is Exit.DONE

    @property
    def is_unknown(self) -> bool:
        return self.outcome is None

    @property
    def never_began(self) -> bool:
        """Whether the host is as it was, and has no record of the attempt."""
        return self.result is None and not self.is_unknown


def ended(result: ChangeResult) -> HostResult:
    if result.outcome is Outcome.DONE and not result.error:
        return HostResult(outcome=Outcome.DONE, result=result)
    message = f"{_HEADINGS[result.outcome]}: {result.error}"
    return HostResult(outcome=result.outcome, message=message, exit_code=Exit.FAILED, result=result)


def not_begun(cause: HostctlError) -> HostResult:
    return HostResult(
        outcome=Outcome.REFUSED if isinstance(cause, AgentRefused) else Outcome.FAILED,
        message=f"nothing was changed: {cause}",
        exit_code=cause.exit_code,
        unreachable=isinstance(cause, Unreachable),
    )


def unknown(cause: Exception | None = None) -> HostResult:
    message = f"the outcome is unknown. {_CARRIES_ON}"
    if cause:
        message = f"the outcome is unknown: {str(cause).rstrip('.')}. {_CARRIES_ON}"
    return HostResult(outcome=None, message=message, exit_code=Exit.UNKNOWN, unreachable=isinstance(cause, Unreachable))
