"""Runs before each start of a unit, whoever starts it: waits for what is late, and refuses what would do harm."""

import shutil
import socket
import time
from pathlib import Path

from hostctl.agent.errors import AgentError, Refused
from hostctl.agent.gpus.capacity import cards_of, displaced_by, hold_on, shortage, unmounted, vendors_of
from hostctl.agent.gpus.drivers import Card, read_cards
from hostctl.agent.gpus.visible_devices import pin
from hostctl.agent.protocol import Json
from hostctl.agent.state.holds import read_holds
from hostctl.agent.state.start_status import FAILED, REFUSED, WAITING, announce, forget_start
from hostctl.agent.state.store import COMMITTED, ENABLED, is_own, records_in_force, unit_name
from hostctl.agent.system.programs import run_program

# Any other failure, such as Python's own, must not pass for a refusal, which systemd takes in silence.
REFUSAL_STATUS = 75
LONGEST_WAIT_S = 120
_MEMORY_WAIT_S = 30
_CONNECT_TIMEOUT_S = 3
_POLL_S = 0.2
_DEVICE = {"nvidia": Path("/dev/nvidia-uvm"), "amd": Path("/dev/kfd")}


def guard_command(arguments: list[str]) -> int:
    name, records = arguments[0], records_in_force()
    forget_start(name)
    try:
        if name in records:
            _guard(records[name], records)
        elif "hand-written" not in arguments[1:]:
            raise AgentError(f"{COMMITTED} has no record of {name}. Run `hostctl deploy`")
    except Refused as refusal:
        announce(name, REFUSED, f"not started: {refusal}.")
        return REFUSAL_STATUS
    except AgentError as error:
        announce(name, FAILED, f"cannot start: {error}")
        return 1
    return 0


def _guard(record: Json, records: dict[str, Json]) -> None:
    if displaced := displaced_by(record, records.values()):
        raise Refused(displaced)
    _refuse_if_held([(gpu, None) for gpu in record["gpus"]])
    fellows = [unit_name(name) for name, other in records.items() if other["state"] == ENABLED]
    patience = min(LONGEST_WAIT_S, record["start_timeout"])
    began = time.monotonic()
    while True:
        waited = time.monotonic() - began
        reading = read_cards(vendors_of([record]))
        cards, late = cards_of(record, reading)
        late += [f"{mount} is not mounted" for mount in unmounted(record["mounts"])]
        late += filter(None, (_not_ready(card) for _, card in cards if is_own(record)))
        late += filter(None, (_not_listening(*peer) for peer in record.get("peers", ())))
        _refuse_if_held([*cards])
        short = next(filter(None, (shortage(record, gpu, card, fellows=fellows) for gpu, card in cards)), None)
        if late and waited >= patience:
            raise AgentError(f"after {patience:g} s, {late[0]}")
        if short and not late and (not short.may_pass or waited >= min(_MEMORY_WAIT_S, patience)):
            raise Refused(short.message)
        if not late and not short:
            return pin(record | record.get("former", {}), [card for _, card in cards], reading.cards)
        announce(record["name"], WAITING, f"waiting: {late[0] if late else 'GPU memory is still being released'}")
        time.sleep(_POLL_S)


def _refuse_if_held(cards: list[tuple[Json, Card | None]]) -> None:
    holds = read_holds() if cards else {}
    for gpu, card in cards:
        if hold := hold_on(gpu, card, holds):
            raise Refused(hold)


def _not_listening(address: str, port: int) -> str | None:
    try:
        socket.create_connection((address, port), _CONNECT_TIMEOUT_S).close()
    except OSError:
        return f"its worker at {address} does not listen on port {port}"
    return None


def _not_ready(card: Card) -> str | None:
    """A card can be read before it can compute, and an engine that finds none may fall back to the CPU."""
    device = _DEVICE.get(card.vendor)
    if card.vendor == "nvidia" and device and not device.exists() and shutil.which("nvidia-modprobe"):
        # CUDA would make the device itself, through a setuid program that the service may not run.
        run_program(["nvidia-modprobe", "-u", "-c", "0"], check=False, timeout=30)
    if device and not device.exists():
        return f"{device} does not exist"
    if card.vendor == "amd" and card.rocm_uuid is None and card.rocm_ordinal is None:
        return f"the card at {card.pci} is not in the KFD topology"
    return None
