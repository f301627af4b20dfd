"""`hostctl prune`: having each host delete what its plan showed."""

from collections.abc import Callable, Sequence

from hostctl.agent.frozen import frozen
from hostctl.agent.messages.call import Progress
from hostctl.agent.messages.disk import PRUNE, DiskItem, PruneReply, PruneRequest
from hostctl.disk.survey import FleetDisks, disk_request, survey_hosts
from hostctl.errors import Exit, HostctlError, InvalidInput, Unreadable
from hostctl.history.operator import operator
from hostctl.inventory.model.fleet import Fleet
from hostctl.transport.calls import ask
from hostctl.transport.errors import Unreachable


@frozen
class PrunePlan:
    disks: FleetDisks
    items: dict[str, list[DiskItem]]
    """What would be deleted, for each host that has any."""


@frozen
class HostPrune:
    reply: PruneReply
    error: HostctlError | None = None

    def was_deleted(self, item: DiskItem) -> bool | None:
        """Return None where the host did not say."""
        if self.exit_code is Exit.UNKNOWN:
            return None
        return any(each.path == item.path for each in self.reply.deleted)

    @property
    def exit_code(self) -> Exit:
        if self.error:
            return self.error.exit_code
        return Exit.FAILED if self.reply.failures else Exit.DONE


def plan_prune(fleet: Fleet, names: Sequence[str]) -> PrunePlan:
    if not fleet.sources:
        raise InvalidInput("there is no inventory here to say what is needed. Name one with -i")
    disks = survey_hosts(fleet, names)
    items = {name: [item for item in reply.items if item.prunable] for name, reply in disks.replies.items()}
    return PrunePlan(disks, {name: prunable for name, prunable in items.items() if prunable})


def prune_host(
    fleet: Fleet, name: str, items: Sequence[DiskItem], reason: str | None, say: Callable[[str], None]
) -> HostPrune:
    def show(progress: Progress) -> None:
        for line in progress.lines:
            say(f"{name}: {line}")

    host = fleet.hosts[name]
    approved = tuple(item.path for item in items)
    request = PruneRequest(inventory=disk_request(fleet, host), approved=approved, by=operator(), reason=reason)
    try:
        return HostPrune(ask(host, PRUNE, request, root=True, timeout=None, on_progress=show))
    except Unreachable as error:
        return HostPrune(PruneReply(), Unreadable(f"{error} The outcome is unknown: see `hostctl disk`."))
    except HostctlError as error:
        return HostPrune(PruneReply(), error)
    except KeyboardInterrupt:
        raise Unreadable(f"interrupted, and {name} may carry on alone. See `hostctl disk`.") from None
