"""What a rollback chooses from: each service's generations, and what was tried since."""

from hostctl.agent.context import Context
from hostctl.agent.handlers import handles
from hostctl.agent.messages.generations import Generation
from hostctl.agent.messages.going_back import READ_PAST, HostPast, PastRequest, ServicePast, asks_the_same
from hostctl.agent.state.attempts import find_failed_attempt
from hostctl.agent.state.changes import recent_changes
from hostctl.agent.state.generations import read_generations
from hostctl.agent.state.store import read_committed
from hostctl.agent.state.trials import trials_in_force


@handles(READ_PAST)
def read_past(context: Context, request: PastRequest) -> HostPast:
    paths = context.paths
    committed = read_committed(paths)
    # A change writes its generations after its commit, so they are whole only if none is under way now.
    under_way = recent_changes(context).under_way
    services = {}
    for name in dict.fromkeys([*request.revisions, *(folder.name for folder in paths.generations.glob("*"))]):
        generations = read_generations(paths, name)
        record = committed.services.get(name)
        if record and generations and not asks_the_same(generations[-1].record, record):
            # It was started by hand and then enabled in place, or its last generation met a full disk.
            generations.append(Generation(number=committed.number, record=record))
        services[name] = ServicePast(
            generations=tuple(generations),
            committed=record,
            failed_attempt=find_failed_attempt(paths, name, request.revisions.get(name)),
        )
    trials = tuple(trials_in_force(paths))
    return HostPast(commit_number=committed.number, services=services, under_way=under_way, trials=trials)
