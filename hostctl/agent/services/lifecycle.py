"""Stopping units until their memory is back, and starting them until they are proved."""

import subprocess
import time
from collections.abc import Callable, Sequence
from contextlib import ExitStack

from hostctl.agent.errors import AgentError
from hostctl.agent.gpus.capacity import vendors_of
from hostctl.agent.gpus.drivers import Card, read_cards
from hostctl.agent.protocol import Json
from hostctl.agent.services.load_monitor import is_alive
from hostctl.agent.services.logs import last_lines
from hostctl.agent.services.readiness import prove
from hostctl.agent.state.start_status import PROVED, WAITING, forget_start, last_start
from hostctl.agent.state.store import is_own, unit_name
from hostctl.agent.system import systemd
from hostctl.agent.system.owners import owner_of

RELEASE_TIMEOUT_S = 60
_RELEASE_SLACK_MIB = 256
_POLL_S = 0.02

Say = Callable[[str], object]


def stop_and_release(records: Sequence[Json], say: Say, stopping: Callable[[], None] = lambda: None) -> list[str]:
    """Returns a warning for each card whose memory did not come back."""
    if not records:
        return []
    units, vendors = [unit_name(record["name"]) for record in records], vendors_of(records)
    cards = read_cards(vendors).cards
    pids = {holder.pid for card in cards for holder in card.holders if owner_of(holder.pid).system_unit in units}
    loose = {card.pci: card.unattributed_mib or 0 for card in cards}
    stopping()
    systemd.systemctl("stop", "--", *units)
    # Some engines end even a clean stop with a signal, which systemd counts as a failure.
    systemd.systemctl("reset-failed", "--", *units, check=False)
    for record in records:
        forget_start(record["name"])
    began, said = time.monotonic(), False
    while left := [text for card in read_cards(vendors).cards if (text := _kept(card, pids, loose.get(card.pci, 0)))]:
        if time.monotonic() - began > RELEASE_TIMEOUT_S:
            return [f"{RELEASE_TIMEOUT_S} s after the stop, {text}. See `hostctl status`" for text in left]
        if not said and time.monotonic() - began > 0.5:
            say(f"waiting for the memory: {left[0]}")
            said = True
        time.sleep(_POLL_S)
    return []


def _kept(card: Card, pids: set[int], loose_before: int) -> str | None:
    if survivor := next((holder for holder in card.holders if holder.pid in pids), None):
        return f"{survivor.describe()} still holds the card at {card.pci}"
    if (loose := (card.unattributed_mib or 0) - loose_before) > _RELEASE_SLACK_MIB:
        return f"{loose} MiB of the card at {card.pci} has not come back"
    return None


def start_and_prove(records: Sequence[Json], say: Say, interrupt: Callable[[], None] = lambda: None) -> None:
    """Starts them all at once, and raises AgentError, with the engine's last lines, as soon as one fails."""
    if not records:
        return
    since, began = time.time(), time.monotonic()
    # Refusals and earlier crashes count towards the start limit.
    systemd.systemctl("reset-failed", "--", *(unit_name(record["name"]) for record in records), check=False)
    said: dict[str, str] = {}
    with ExitStack() as clients:
        waiting = [(record, _start(record, clients)) for record in records]
        while waiting:
            interrupt()
            for record, client in list(waiting):
                name = record["name"]
                if client.poll() is not None:
                    waiting.remove((record, client))
                    _confirm(record, client, since, interrupt)
                    say(f"{name}: {last_start(name)['message']}")
                elif not is_own(record) and time.monotonic() - began > record["start_timeout"]:
                    # Our own units have a time-out. A oneshot has none, and any other may have switched its own off.
                    late = f"after {record['start_timeout']:g} s systemd still does not count it as started"
                    raise _failure(name, f"{late}. Check its Type=, or raise its start_timeout", since)
                elif (start := last_start(name))["outcome"] == WAITING and said.get(name) != start["message"]:
                    said[name] = start["message"]
                    say(f"{name}: {start['message']}")
            time.sleep(_POLL_S * bool(waiting))


def _start(record: Json, clients: ExitStack) -> "subprocess.Popen[str]":
    words = ["systemctl", "start", "--", unit_name(record["name"])]
    client = clients.enter_context(subprocess.Popen(words, stderr=subprocess.PIPE, text=True))
    clients.callback(client.kill)
    return client


def _confirm(record: Json, client: "subprocess.Popen[str]", since: float, interrupt: Callable[[], None]) -> None:
    """`systemctl start` exits 0 for a start that the guard refused, so the state is read afterwards."""
    name = record["name"]
    unit = systemd.show([unit_name(name)], ["ActiveState", "MainPID", "InvocationID", "Result"])[unit_name(name)]
    try:
        if unit["ActiveState"] != "active":
            start = last_start(name)
            systemd_said = client.communicate()[1].partition("\n")[0] or f"it ended at once ({unit['Result']})"
            raise AgentError(systemd_said if start["outcome"] in (None, PROVED, WAITING) else start["message"])
        # Our own units have run this probe themselves.
        if not is_own(record):
            prove(record, int(unit["MainPID"]), unit["InvocationID"], interrupt)
    except AgentError as error:
        raise _failure(name, str(error), since) from None


def watch_over(records: Sequence[Json], since: float) -> Callable[[], None]:
    """A check that these still run as they did when they were proved. A worker's load goes on long after that."""
    pids = {each["name"]: last_start(each["name"]).get("pid") for each in records}

    def check() -> None:
        for name, pid in pids.items():
            if pid and not is_alive(pid):
                raise _failure(name, "its process exited before its pipeline was proved", since)

    return check


def _failure(name: str, cause: str, since: float) -> AgentError:
    lines = "".join(f"\n  | {line}" for line in last_lines(name, since))
    return AgentError(f"{name}: {cause.rstrip('.')}." + (f" Its last lines:{lines}" if lines else ""))
