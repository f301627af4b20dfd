"""Waiting until the driver says that a GPU's memory is back."""

import time
from dataclasses import replace

from hostctl.agent.gpus.drivers import Holder, find_card, read_cards
from hostctl.agent.gpus.occupancy import FREE, UNKNOWN, Gpu

_POLL_S = 0.05


def wait_for_release(gpus: list[Gpu], leaving: list[Holder], timeout_s: float) -> None:
    """Returns once each GPU is free and all that are `leaving` have left it, or when the time is up."""
    deadline = time.monotonic() + timeout_s
    while time.monotonic() < deadline:
        cards = read_cards({gpu.spec["vendor"] for gpu in gpus}).cards
        now = [replace(gpu, card=find_card(gpu.spec, cards)) for gpu in gpus]
        if all(gpu.state() == FREE and not lingering(gpu, leaving) for gpu in now):
            return
        time.sleep(_POLL_S)


def lingering(gpu: Gpu, leaving: list[Holder]) -> list[Holder]:
    pids = {holder.pid for holder in leaving}
    return [holder for holder in (gpu.card.holders if gpu.card else ()) if holder.pid in pids]


def why_not_free(gpu: Gpu, leaving: list[Holder]) -> str | None:
    if gpu.card is None or gpu.state() == UNKNOWN:
        return f"{gpu.name} could not be read: {gpu.problem or 'the driver gives no figure for its holders.'}"
    if gpu.state() == FREE and not lingering(gpu, leaving):
        return None
    causes = [tenant.describe() for tenant in gpu.tenants]
    unattributed = gpu.card.unattributed_mib or 0
    if unattributed > gpu.idle_mib or not causes:
        causes.append(f"{unattributed} MiB that no process accounts for")
    if any(not tenant.desktop for tenant in gpu.tenants):
        advice = "Run it again, with --kill for what has outlived its unit."
    elif gpu.tenants and unattributed <= gpu.idle_mib:
        advice = "The desktop is left alone: close some of it, or raise this GPU's idle_memory."
    else:
        advice = "Run it again to wait longer; if it stays, see `dmesg`."
    return f"{gpu.name} still has {gpu.card.occupied_mib} MiB in use: {'; '.join(causes)}. {advice}"
