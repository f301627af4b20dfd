"""Asking the vendors' drivers for their cards, without hanging on one that is stuck."""

import importlib
import threading
import time
from collections.abc import Iterable

from hostctl.agent.errors import AgentError
from hostctl.agent.frozen import frozen
from hostctl.agent.gpus.drivers.common import NoDriver, VendorReading, gpu_failure
from hostctl.agent.messages.cards import Card
from hostctl.agent.messages.failure import Failure

VENDORS = ("nvidia", "amd")
# Without persistence mode, NVIDIA's driver takes up to 3 s to attach to an idle card.
DRIVER_TIMEOUT_S = 10.0


@frozen
class Reading:
    cards: tuple[Card, ...]
    problems: dict[str, Failure]
    """By vendor. A card that was found but could not be read has its own `problem`."""


class _DriverCall(threading.Thread):
    """A call into a driver cannot be interrupted, so it runs in a thread that can be left behind."""

    def __init__(self, vendor: str) -> None:
        super().__init__(daemon=True)
        self.vendor = vendor
        self.has_no_driver = False
        self.reading = VendorReading()

    def run(self) -> None:
        try:
            self.reading = importlib.import_module(f".{self.vendor}", __package__).read()
        except AgentError as error:
            self.has_no_driver = isinstance(error, NoDriver)
            self.reading = VendorReading(problem=error.failures[0])
        except Exception as error:
            problem = gpu_failure(f"the {self.vendor.upper()} driver could not be read: {error!r}")
            self.reading = VendorReading(problem=problem)


_latest_calls: dict[str, _DriverCall] = {}


def read_cards(vendors: Iterable[str] = (), *, discover: bool = False, timeout: float = DRIVER_TIMEOUT_S) -> Reading:
    """Return the cards of these vendors, and with `discover` also those of any other vendor that is there."""
    expected = set(vendors)
    calls = [_call_driver(vendor) for vendor in VENDORS if discover or vendor in expected]
    deadline = time.monotonic() + timeout
    cards: list[Card] = []
    problems = {}
    for call in calls:
        call.join(max(0, deadline - time.monotonic()))
        if call.is_alive():
            problems[call.vendor] = gpu_failure(
                f"the {call.vendor.upper()} driver did not answer within {timeout:g} s",
                "See `dmesg`; it may need a reboot",
            )
            continue
        cards += call.reading.cards
        if call.has_no_driver and call.vendor not in expected:
            continue
        if call.reading.problem:
            problems[call.vendor] = call.reading.problem
    return Reading(tuple(sorted(cards, key=lambda card: card.pci or "")), problems)


def _call_driver(vendor: str) -> _DriverCall:
    """Start a call, or return the one that is still running, so that calls never pile up on a stuck driver."""
    call = _latest_calls.get(vendor)
    if call is None or not call.is_alive():
        call = _DriverCall(vendor)
        call.start()
        _latest_calls[vendor] = call
    return call
