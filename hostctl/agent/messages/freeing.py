"""The calls of `free-gpu` and `restore-gpu`. Each asks for a plan to show, and then sends the same request to act."""

from hostctl.agent.frozen import frozen
from hostctl.agent.messages.call import Call, Nothing
from hostctl.agent.messages.failure import Failure
from hostctl.agent.messages.holds import Hold, Loan, Workload
from hostctl.agent.messages.status import HostInventory


@frozen(kw_only=True)
class GpuRequest:
    inventory: HostInventory
    gpu: str | None
    """A GPU's name or PCI address. None means the whole host."""
    by: str
    reason: str | None = None


@frozen(kw_only=True)
class FreeRequest(GpuRequest):
    kill: bool
    timeout_s: float
    """How long the driver may take to give the memory back."""
    approved: tuple[str, ...] = ()
    """The keys of the workloads and processes that the user saw in the plan. Nothing else is ended."""
    loan_s: float | None = None
    for_command: bool = False

    @property
    def is_loan(self) -> bool:
        return self.loan_s is not None or self.for_command


@frozen
class PlannedProcess:
    key: str
    label: str


@frozen(kw_only=True)
class FreePlan:
    holds: dict[str, Hold | None]
    """For each GPU that is to be freed, the hold that it has already."""
    stop: tuple[Workload, ...]
    kill: tuple[PlannedProcess, ...]
    leave: tuple[PlannedProcess, ...]
    refusal: Failure | None


@frozen
class FreeReply:
    occupied_mib: dict[str, int | None]
    """What is still in use on each GPU that was freed."""
    loan: Loan | None = None


@frozen(kw_only=True)
class RestoreRequest(GpuRequest):
    start: bool
    """False ends the hold and starts nothing."""


@frozen(kw_only=True)
class RestorePlan:
    holds: tuple[Hold, ...]
    """The holds that end."""
    start: tuple[Workload, ...]
    leave: tuple[tuple[Workload, str], ...]
    """What stays stopped, each with the reason."""


@frozen
class RestoreReply:
    not_started: tuple[str, ...]
    """The enabled services on those GPUs that the hold did not stop, and that do not run."""


@frozen
class HoldsReply:
    gpus: tuple[str, ...]


LIST_HOLDS = Call("list-holds", "gpus.freeing.restore", Nothing, HoldsReply)
PLAN_FREE = Call("plan-free", "gpus.freeing.free", FreeRequest, FreePlan)
FREE = Call("free", "gpus.freeing.free", FreeRequest, FreeReply)
PLAN_RESTORE = Call("plan-restore", "gpus.freeing.restore", RestoreRequest, RestorePlan)
RESTORE = Call("restore", "gpus.freeing.restore", RestoreRequest, RestoreReply)
