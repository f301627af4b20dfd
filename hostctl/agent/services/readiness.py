"""A start counts only with a real completion, from this unit's own listener, with memory on its own GPUs alone."""

import time
from collections.abc import Callable

from hostctl.agent.errors import AgentError
from hostctl.agent.gpus.capacity import cards_of, vendors_of
from hostctl.agent.gpus.drivers import read_cards
from hostctl.agent.protocol import Json
from hostctl.agent.services.endpoint import Endpoint
from hostctl.agent.services.load_monitor import Watch, is_alive
from hostctl.agent.state.secrets import masked, stored_values
from hostctl.agent.state.start_status import FAILED, PROVED, WAITING, announce
from hostctl.agent.state.store import host_port, is_own, records_in_force, unit_name
from hostctl.agent.system.owners import owner_of
from hostctl.agent.system.sockets import strangers_on

# With no port to ask, a process is taken as started once it has lived this long.
_SETTLE_S = 2.0
_POLL_S = 0.05
_HEALTH_TIMEOUT_S = 30
_STALLED_S = 60
_FAILED_COMPLETIONS = 3
# A runtime takes a little on every card that it merely looks at.
_GLANCE_MIB = 32


def prove_command(arguments: list[str]) -> int:
    name, main_pid, invocation = arguments
    try:
        prove(records_in_force()[name], int(main_pid or -1), invocation)
    except AgentError:
        return 1
    return 0


def prove(record: Json, main_pid: int, invocation: str, interrupt: Callable[[], None] = lambda: None) -> None:
    """Notes the outcome, and raises AgentError unless it is proof. `main_pid` is 0 for a unit that has none."""
    name, began = record["name"], time.monotonic()
    watch = Watch(unit_name(name), unified=any(gpu["unified"] for gpu in record["gpus"]))
    try:
        _await_answer(record, main_pid, watch, interrupt)
        _check_listener(record)
        memory = held_memory(record)
    except AgentError as error:
        message = masked(watch.aborted or str(error), stored_values())
        announce(name, FAILED, message)
        raise AgentError(message) from None
    finally:
        watch.done.set()
    seconds = time.monotonic() - began
    announce(name, PROVED, f"proved in {seconds:.1f} s", invocation=invocation, pid=main_pid, memory_mib=memory)


def _await_answer(record: Json, main_pid: int, watch: Watch, interrupt: Callable[[], None]) -> None:
    endpoint, began, failures = Endpoint(record), time.monotonic(), 0
    while True:
        interrupt()
        waited = time.monotonic() - began
        left = max(1.0, record["start_timeout"] - waited)
        fault = endpoint.health_fault(min(left, _HEALTH_TIMEOUT_S))
        if not fault:
            _check_listener(record)  # Before a key or a prompt goes to a stranger.
            reply = endpoint.completion_fault(left)
            # A hand-written unit may have a key that the inventory does not know.
            if reply and not (reply.status in (401, 403) and not record["managed"] and not endpoint.key):
                fault = f"it passes its health check, but a completion gives {reply.describe()}"
                # A server whose health path is always 200 says 503 here for as long as it loads.
                failures += reply.status not in (None, 503)
        if main_pid and not is_alive(main_pid):
            raise AgentError(f"its process exited after {time.monotonic() - began:.1f} s, before it was ready")
        if not fault and (record["port"] or waited >= _SETTLE_S):
            return
        if fault and failures >= _FAILED_COMPLETIONS:
            raise AgentError(fault)
        if fault and time.monotonic() - began >= record["start_timeout"]:
            raise AgentError(timed_out(record["start_timeout"], time.monotonic() - watch.last_headway, fault))
        if fault and waited > 1:
            announce(record["name"], WAITING, masked(f"loading: {fault}", filter(None, [endpoint.key])))
        time.sleep(0.5 if failures or waited > 30 else _POLL_S)


def timed_out(timeout: float, idle_s: float, fault: str) -> str:
    if idle_s >= min(_STALLED_S, timeout / 2):
        return f"it stalled: it has done no work for {idle_s:.0f} s, and after {timeout:g} s {fault}"
    return f"it is slow: after {timeout:g} s it was still at work, and {fault}. Raise its start_timeout"


def _check_listener(record: Json) -> None:
    if host_port(record):
        forwarded = bool(record.get("container")) or not is_own(record)
        if found := strangers_on(record["listen"], record["port"], {unit_name(record["name"])}, forwarded=forwarded):
            raise AgentError(f"port {record['port']} is answered by {found[0]}. Stop that, or choose another port")


def held_memory(record: Json) -> dict[str, int | None]:
    """What the unit holds on each of its GPUs. Raises AgentError if it is on the CPU, or on another card."""
    unit, reading = unit_name(record["name"]), read_cards(vendors_of([record]), discover=True)
    cards, faults = cards_of(record, reading)
    if faults:
        raise AgentError(faults[0])
    held = {card.pci: [h for h in card.holders if owner_of(h.pid).system_unit == unit] for card in reading.cards}
    for card in reading.cards:
        stray = sum(holder.memory_mib or 0 for holder in held[card.pci])
        # A hand-written unit whose entry names no GPU has not said where it runs.
        if stray > _GLANCE_MIB and (cards or is_own(record)) and card.pci not in [own.pci for _, own in cards]:
            raise AgentError(f"it holds {stray} MiB on the wrong card: {card.model} at {card.pci} is not in its gpus")
    memory = {}
    for gpu, card in cards:
        blind = (card.unattributed_mib or 0) > gpu["idle_mib"]
        if not held[card.pci] and not blind and record["probe"].get("completions"):
            raise AgentError(
                f"it answers, but holds no memory on GPU {gpu['name']}: it runs on the CPU. Check its build"
            )
        memory[gpu["name"]] = sum(holder.memory_mib or 0 for holder in held[card.pci]) or None
    return memory
