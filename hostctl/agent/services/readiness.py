"""The proof of a start: a real completion, from this unit's own listener, with memory on its own GPUs and no others."""

from collections.abc import Callable
from dataclasses import replace

from hostctl.agent.context import Context
from hostctl.agent.errors import AgentError
from hostctl.agent.gpus.capacity import find_cards, gpu_vendors
from hostctl.agent.gpus.drivers import Card, Holder, read_cards
from hostctl.agent.messages.failure import Failure, FailureCode
from hostctl.agent.messages.service import Ownership, ServiceRecord, describe_share
from hostctl.agent.redact import mask_failure, mask_values
from hostctl.agent.services.endpoint import Endpoint, HttpReply
from hostctl.agent.services.load_monitor import LoadMonitor, is_alive
from hostctl.agent.state.proved_programs import stamp_program, store_stamp
from hostctl.agent.state.secrets import stored_values
from hostctl.agent.state.start_status import StartOutcome, StartStatus, announce_start
from hostctl.agent.state.store import records_in_force
from hostctl.agent.system.owners import owner_of
from hostctl.agent.system.sockets import links_on, strangers_on

# With no port to ask, a process is taken as started once it has lived this long.
_SETTLE_S = 2.0
# The process may have started this long before its proof.
_LAUNCH_S = 3
_POLL_S = 0.05
_SLOW_POLL_S = 0.5
_SLOW_AFTER_S = 30
_HEALTH_TIMEOUT_S = 30
_STALLED_S = 60
_MOST_FAILED_COMPLETIONS = 3
# A runtime takes a little memory on every card that it merely looks at.
_GLANCE_MIB = 32


def prove_command(context: Context, arguments: list[str]) -> int:
    name, main_pid, invocation = arguments
    try:
        # systemd gives no PID if the process has exited already, and no process has the PID -1.
        prove(context, records_in_force(context.paths)[name], int(main_pid or -1), invocation)
    except AgentError:
        return 1
    return 0


def prove(
    context: Context,
    record: ServiceRecord,
    main_pid: int,
    invocation: str,
    interrupt: Callable[[], None] = lambda: None,
) -> None:
    """Wait until a service that has been started is proved, or raise AgentError. Either is stored as its start status.

    `main_pid` is 0 for a unit that has no main process. `interrupt` may raise.
    """
    paths = context.paths
    began = context.clock.monotonic()
    monitor = LoadMonitor(record.unit, unified=any(gpu.unified for gpu in record.gpus))

    # It is taken first, so that a build which ends during the load does not pass for proved.
    stamp = stamp_program(paths, record)

    def announce(status: StartStatus) -> None:
        now = context.clock.monotonic()
        load_s = max(0, now - began - monitor.idle_s())
        announce_start(paths, record.name, replace(status, at=now, began=began - _LAUNCH_S, load_s=load_s))

    try:
        _await_answer(context, record, main_pid, monitor, interrupt)
        _check_listener(record)
        memory = held_memory(record)
        check_footprint(record, memory)
    except AgentError as error:
        failure = mask_failure(monitor.aborted or error.failures[0], stored_values(paths))
        announce(StartStatus(StartOutcome.FAILED, failure.message, failure))
        raise AgentError(failure) from None
    finally:
        monitor.stop()
    message = f"proved in {context.clock.monotonic() - began:.1f} s"
    status = StartStatus(StartOutcome.PROVED, message, invocation=invocation, pid=main_pid, memory_mib=memory)
    if record.link_ports and record.probe.completions:
        # A head has just answered, so all its workers are connected now.
        status = replace(status, links=links_on(record.link_ports)[0])
    store_stamp(paths, record.name, stamp)
    announce(status)


def held_memory(record: ServiceRecord) -> dict[str, int | None]:
    """Return what a service holds on each of its GPUs. Raise AgentError if it is on the CPU, or on another card."""
    reading = read_cards(gpu_vendors([record]), discover=True)
    cards, unreadable = find_cards(record, reading)
    if unreadable:
        raise AgentError(unreadable[0])

    # A hand-written unit whose entry names no GPU has not said where it runs.
    if cards or record.is_own:
        own_addresses = {card.pci for _, card in cards}
        for card in reading.cards:
            stray_mib = _total_mib(_own_holders(record, card))
            if card.pci not in own_addresses and stray_mib > _GLANCE_MIB:
                summary = f"it holds {stray_mib} MiB on the wrong card: {card.model} at {card.pci} is not in its gpus"
                raise AgentError(Failure(summary, FailureCode.WRONG_GPU))

    memory = {}
    for gpu, card in cards:
        holders = _own_holders(record, card)
        driver_hides_holders = (card.unattributed_mib or 0) > gpu.idle_mib
        if record.probe.completions and not holders and not driver_hides_holders:
            summary = f"it answers, but holds no memory on GPU {gpu.name}: it runs on the CPU"
            raise AgentError(Failure(summary, FailureCode.ON_CPU, hint="Check its build"))
        memory[gpu.name] = _total_mib(holders) or None
    return memory


def check_footprint(record: ServiceRecord, memory: dict[str, int | None]) -> None:
    """Raise AgentError if a model that was predicted to fit is partly on the CPU."""
    footprint = record.required_footprint
    if footprint and (share := footprint.cpu_share(memory)):
        held_mib = sum(mib or 0 for mib in memory.values())
        summary = (
            f"it answers, but {describe_share(share)} of it runs on the CPU: it holds {held_mib} MiB on "
            f"GPU {', '.join(memory)}, and its weights, cache and state alone are {footprint.model_mib} MiB"
        )
        hint = "See what else holds the card with `hostctl status`, or accept it with ignore: [does-not-fit]"
        raise AgentError(Failure(summary, FailureCode.ON_CPU, hint=hint))


def timed_out(timeout: float, idle_s: float, problem: str) -> Failure:
    """Tell a load that has stalled from one that is only slow, by how long it has done no work."""
    if idle_s >= min(_STALLED_S, timeout / 2):
        summary = f"it stalled: it has done no work for {idle_s:.0f} s, and after {timeout:g} s {problem}"
        return Failure(summary, FailureCode.TIMED_OUT)
    summary = f"it is slow: after {timeout:g} s it was still at work, and {problem}"
    return Failure(summary, FailureCode.TIMED_OUT, hint="Raise its start_timeout")


def _await_answer(
    context: Context, record: ServiceRecord, main_pid: int, monitor: LoadMonitor, interrupt: Callable[[], None]
) -> None:
    clock = context.clock
    endpoint = Endpoint.for_record(context.paths, record)
    began = clock.monotonic()
    failed_completions = 0
    while True:
        interrupt()
        time_left = max(1.0, began + record.start_timeout - clock.monotonic())
        problem = endpoint.health_problem(min(time_left, _HEALTH_TIMEOUT_S))
        if problem is None and (reply := _failed_completion(record, endpoint, time_left)):
            answer = f"no output: {reply.describe()}" if reply.status == 200 else reply.describe()
            problem = f"it passes its health check, but a completion gives {answer}"
            # A server whose health path is always 200 says 503 here for as long as it loads.
            if reply.status not in (None, 503):
                failed_completions += 1

        waited = clock.monotonic() - began
        if main_pid and not is_alive(main_pid):
            summary = f"its process exited after {waited:.1f} s, before it was ready"
            raise AgentError(Failure(summary, FailureCode.EXITED))
        if problem is None:
            if record.port or waited >= _SETTLE_S:
                return
        elif failed_completions >= _MOST_FAILED_COMPLETIONS:
            raise AgentError(Failure(problem, FailureCode.BAD_ANSWER))
        elif waited >= record.start_timeout:
            raise AgentError(timed_out(record.start_timeout, monitor.idle_s(), problem))
        elif waited > 1:
            message = mask_values(f"loading: {problem}", [endpoint.key] if endpoint.key else [])
            announce_start(context.paths, record.name, StartStatus(StartOutcome.WAITING, message))
        clock.sleep(_SLOW_POLL_S if failed_completions or waited > _SLOW_AFTER_S else _POLL_S)


def _failed_completion(record: ServiceRecord, endpoint: Endpoint, timeout: float) -> HttpReply | None:
    _check_listener(record)  # No key or prompt may go to a stranger.
    reply = endpoint.failed_completion(timeout)
    if reply and reply.status in (401, 403) and record.ownership is Ownership.HAND_WRITTEN and not endpoint.key:
        return None  # A hand-written unit may have a key that the inventory does not know.
    return reply


def _check_listener(record: ServiceRecord) -> None:
    """Raise AgentError if another program listens on the port too. Two servers can share one, and neither complains."""
    if record.host_port is None:
        return
    forwarded = record.container is not None or not record.is_own
    if strangers := strangers_on(record.listen, record.host_port, {record.unit}, forwarded=forwarded):
        summary = f"port {record.port} is answered by {strangers[0]}"
        raise AgentError(Failure(summary, FailureCode.PORT_TAKEN, hint="Stop that, or choose another port"))


def _own_holders(record: ServiceRecord, card: Card) -> list[Holder]:
    return [holder for holder in card.holders if owner_of(holder.pid).system_unit == record.unit]


def _total_mib(holders: list[Holder]) -> int:
    return sum(holder.memory_mib or 0 for holder in holders)
