"""Deleting what the plan showed, as far as nothing has come to need it since."""

from collections.abc import Sequence
from contextlib import suppress

from hostctl.agent.context import Context
from hostctl.agent.disk.claims import FoundItem
from hostctl.agent.disk.survey import survey_disk
from hostctl.agent.errors import AgentError, Refused
from hostctl.agent.handlers import handles
from hostctl.agent.messages.disk import PRUNE, PRUNE_ACTION, DiskItem, PruneReply, PruneRequest
from hostctl.agent.messages.events import Event
from hostctl.agent.messages.failure import Failure, FailureCode, describe_failures
from hostctl.agent.prepare.file_lock import file_lock
from hostctl.agent.prepare.formatting import size_in_words
from hostctl.agent.prepare.job_files import job_unit, jobs_folder
from hostctl.agent.state.disks import keep_spare_room, release_spare_room_if_full
from hostctl.agent.state.events import ProvisionalEvents, append_events, new_event
from hostctl.agent.system.mounts import unmounted
from hostctl.agent.system.systemd import is_running
from hostctl.agent.transaction.lock import host_lock

_CUT_OFF = Failure("it was cut off", FailureCode.CUT_OFF, hint="Run `hostctl prune` again to finish it")


@handles(PRUNE)
def prune(context: Context, request: PruneRequest) -> PruneReply:
    """Delete those of the approved items that are still prunable. No change, download or build can begin meanwhile."""
    paths = context.paths
    # Taking the lock ends any change that was cut off, and some file systems need room even to delete.
    release_spare_room_if_full(paths)
    with host_lock(context, PRUNE_ACTION, request.by), file_lock(jobs_folder(paths) / "start.lock"):
        _refuse_unless_settled(context, request)
        approved = [
            each for each in survey_disk(context, request.inventory).found if each.item.path in request.approved
        ]
        warnings = [f"{each.item.name} stays: {_new_need(each.item)}" for each in approved if not each.item.prunable]
        leaving = [each for each in approved if each.item.prunable]
        if not leaving:
            return PruneReply(warnings=tuple(warnings))
        provisional = None
        # A full disk must not keep its own cure from running.
        with suppress(OSError):
            provisional = ProvisionalEvents(paths, [_event(context, request, [], [_CUT_OFF])])
        deleted, failures = _delete(context, leaving)
        try:
            if provisional:
                provisional.withdraw()
            append_events(paths, [_event(context, request, deleted, failures)])
        except OSError as error:
            warnings.append(f"this could not be written to the host's history: {error.strerror}")
        keep_spare_room(paths)
    return PruneReply(deleted=tuple(deleted), failures=tuple(failures), warnings=tuple(warnings))


def _refuse_unless_settled(context: Context, request: PruneRequest) -> None:
    if absent := unmounted(request.inventory.mounts):
        # A path model on that disk may be a link into the cache.
        summary = f"{absent[0]} is not mounted, so nothing was deleted"
        raise Refused(Failure(summary, FailureCode.NOT_MOUNTED, hint="Mount it, and run this again"))
    for job in context.systemd.show_matching([job_unit("*")], ["ActiveState", "Job"]):
        if is_running(job):
            summary = f"a download or a build is under way ({job['Id']}), so nothing was deleted"
            raise Refused(Failure(summary, FailureCode.BUSY, hint="Run this again when that has ended"))


def _new_need(item: DiskItem) -> str:
    return item.kept_because or f"{', '.join(item.used_by)} now uses it"


def _delete(context: Context, leaving: Sequence[FoundItem]) -> tuple[list[DiskItem], list[Failure]]:
    deleted = []
    failures = []
    for each in leaving:
        assert each.delete is not None
        context.say(f"deleting {each.item.kind} {each.item.name}")
        try:
            each.delete()
        except (AgentError, OSError) as error:
            hint = "Put that right on the host, and run this again"
            failures.append(Failure(f"{each.item.name} could not be deleted: {error}", hint=hint))
        else:
            deleted.append(each.item)
    return deleted, failures


def _event(context: Context, request: PruneRequest, deleted: list[DiskItem], failures: list[Failure]) -> Event:
    event = new_event(context, action=PRUNE_ACTION, by=request.by, outcome="failed" if failures else "done")
    changes = [f"deleted {item.kind} {item.name} ({size_in_words(item.freed_bytes)})" for item in deleted]
    event = event._replace(reason=request.reason, changes=changes or None)
    if failures:
        event = event._replace(error=describe_failures(failures), failure=failures[0])
    return event
