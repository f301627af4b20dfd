"""Looking at a running service. It is sent no completion, so the look wakes no model and evicts no cache."""

from hostctl.agent.context import Context
from hostctl.agent.messages.service import ServiceRecord
from hostctl.agent.monitor.hangs import Sample
from hostctl.agent.services.endpoint import Endpoint, metric_values
from hostctl.agent.system.processes import read_entry
from hostctl.agent.system.sockets import connections

_TIMEOUT_S = 5


def take_sample(context: Context, record: ServiceRecord, *, is_stalled: bool) -> Sample:
    """`is_stalled` keeps the metrics being read after the clients have given up."""
    if record.port is None:
        return Sample()
    # A container's connections cannot all be seen from here, and a hand-written unit may run a container.
    sees_every_client = record.is_own and record.container is None
    may_have_clients = not sees_every_client or bool(connections(record.port))
    endpoint = Endpoint.for_record(context.paths, record)
    asked_at = context.clock.monotonic()
    if problem := endpoint.health_problem(_TIMEOUT_S):
        cpu_s, bytes_written = _read_activity(record)
        if context.clock.monotonic() - asked_at < _TIMEOUT_S:
            # It has refused the check. Its log is no sign of progress, since each refusal may add a line.
            return Sample(problem=problem, has_requests=may_have_clients, cpu_s=cpu_s)
        # A full queue can take every thread that would answer. Its log then still shows that requests end.
        return Sample(problem=problem, has_requests=may_have_clients, progress=f"{bytes_written} bytes", cpu_s=cpu_s)

    progress = record.probe.progress
    if progress is None or not (may_have_clients or is_stalled):
        return Sample()
    reply = endpoint.request(progress.path, _TIMEOUT_S)
    if reply.status is None:
        # Some engines answer this only between two steps of their work.
        return Sample(has_requests=True, cpu_s=_read_activity(record)[0])
    figures = metric_values(reply.text, progress.names)
    if not figures or endpoint.in_flight(_TIMEOUT_S) == 0:
        return Sample()
    return Sample(has_requests=True, progress=repr(figures), cpu_s=_read_activity(record)[0])


def _read_activity(record: ServiceRecord) -> tuple[float, int]:
    """Return the CPU time that a service's processes have used, and how many bytes they have written."""
    # A host that is idle is spared this import.
    from hostctl.agent.services.load_monitor import read_work, unit_pids

    pids = unit_pids(record.unit)
    counts = [read_entry(pid, "io").partition("wchar:")[2].split() for pid in pids]
    return read_work(pids).cpu_s, sum(int(words[0]) for words in counts if words)
