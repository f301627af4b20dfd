"""Waiting until the driver says that a GPU's memory is back."""

from collections.abc import Sequence
from dataclasses import replace

from hostctl.agent.errors import AgentError, Unknown
from hostctl.agent.gpus.drivers import find_card, read_cards
from hostctl.agent.gpus.occupancy import HostGpu, read_occupancy
from hostctl.agent.messages.cards import GpuState, Holder
from hostctl.agent.messages.failure import Failure, FailureCode
from hostctl.agent.messages.service import GpuSpec
from hostctl.agent.state.paths import Paths
from hostctl.agent.system.clock import Clock

_POLL_S = 0.05


def wait_for_release(clock: Clock, gpus: Sequence[HostGpu], leaving: Sequence[Holder], timeout_s: float) -> None:
    """Return once each GPU is free and all that are `leaving` have left it, or when the time is up."""
    deadline = clock.monotonic() + timeout_s
    while clock.monotonic() < deadline:
        cards = read_cards({gpu.spec.vendor for gpu in gpus}).cards
        current = [replace(gpu, card=find_card(gpu.spec, cards)) for gpu in gpus]
        if all(_is_released(gpu, leaving) for gpu in current):
            return
        clock.sleep(_POLL_S)


def confirm_free(
    paths: Paths, declared: Sequence[GpuSpec], gpus: Sequence[HostGpu], leaving: Sequence[Holder]
) -> list[HostGpu]:
    """Read these GPUs again and return them. Raise AgentError if one is not free, or Unknown if one cannot be read."""
    by_name = {gpu.name: gpu for gpu in read_occupancy(paths, declared).gpus}
    vanished = Failure("the driver no longer lists it")
    current = [by_name.get(gpu.name, HostGpu(gpu.spec, problem=vanished)) for gpu in gpus]
    failures = []
    for gpu in current:
        failure = why_not_free(gpu, leaving)
        if failure:
            failures.append(failure)
    if any(gpu.state() is GpuState.UNKNOWN for gpu in current):
        raise Unknown(*failures)
    if failures:
        raise AgentError(*failures)
    return current


def why_not_free(gpu: HostGpu, leaving: Sequence[Holder]) -> Failure | None:
    """Return None if the GPU is free, and none of those that are `leaving` is still on it."""
    if gpu.card is None or gpu.state() is GpuState.UNKNOWN:
        problem = gpu.problem or Failure("the driver gives no figure for its holders")
        summary = f"{gpu.name} could not be read: {problem.summary}"
        return Failure(summary, FailureCode.GPU_UNAVAILABLE, hint=problem.hint)
    if _is_released(gpu, leaving):
        return None
    causes = [process.describe() for process in gpu.processes]
    unattributed_mib = gpu.card.unattributed_mib or 0
    if unattributed_mib > gpu.spec.idle_mib or not causes:
        causes.append(f"{unattributed_mib} MiB that no process accounts for")
    if any(not process.desktop for process in gpu.processes):
        hint = "Run it again, with --kill for what has outlived its unit"
    elif gpu.processes and unattributed_mib <= gpu.spec.idle_mib:
        hint = "The desktop is left alone: close some of it, or raise this GPU's idle_memory"
    else:
        hint = "Run it again to wait longer; if it stays, see `dmesg`"
    summary = f"{gpu.name} still has {gpu.card.occupied_mib} MiB in use: {'; '.join(causes)}"
    return Failure(summary, FailureCode.NO_ROOM, hint=hint)


def _is_released(gpu: HostGpu, leaving: Sequence[Holder]) -> bool:
    if gpu.card is None or gpu.state() is not GpuState.FREE:
        return False
    leaving_pids = {holder.pid for holder in leaving}
    return not any(holder.pid in leaving_pids for holder in gpu.card.holders)
