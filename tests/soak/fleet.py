"""The soak's fleet: which service is on which card, and the names that clients ask for."""

from typing import NamedTuple

from tests.lab.hardware import GB10, R9700_A, R9700_B, RTX_3090

HOSTS = ("dankserver", "donherm", "spark")
PORT = 4000
KEY = "sk-lab-soak-0123456789"
DRAIN_TIMEOUT_S = 30
# One service at a time has this card, and a switch, a trial or a rollback says which.
CHAT_CARD = "dankserver:rtx3090"
ON_DEMAND_CARD = "donherm:r9700-a"
RIVALS = ("chat-a", "chat-b")
GUEST = "guest"
BROKEN = "broken"


class Card(NamedTuple):
    pci: str
    device: str
    """What a process that sees all of the host's cards calls it."""
    services: tuple[str, ...]
    names: tuple[str, ...]
    """What clients ask for."""
    service_mib: int
    """Each service takes this much, so that no two fit."""


CARDS = {
    CHAT_CARD: Card(RTX_3090["pci"], "CUDA0", (*RIVALS, GUEST, BROKEN), ("default",), 18000),
    ON_DEMAND_CARD: Card(R9700_A["pci"], "ROCm0", ("coder", "reviewer"), ("coder", "reviewer"), 21000),
    "donherm:r9700-b": Card(R9700_B["pci"], "ROCm1", ("writer",), ("writer", "donherm/writer"), 21000),
    "spark:gb10": Card(GB10["pci"], "CUDA0", ("writer",), ("writer", "spark/writer"), 70000),
}


class Version(NamedTuple):
    """A service as one deploy left it. It is the service's served name, so each answer and process says which it is."""

    host: str
    service: str
    number: int = 0

    def __str__(self):
        return f"{self.host}.{self.service}.{self.number}"

    @classmethod
    def parse(cls, served_name):
        host, service, number = served_name.split(".")
        return cls(host, service, int(number))

    @property
    def card(self):
        return next(card for card in cards_on(self.host) if self.service in CARDS[card].services)

    @property
    def names(self):
        """The names that it may answer to. The last one means no other service that is enabled."""
        if self.card == ON_DEMAND_CARD:
            return (self.service,)
        return CARDS[self.card].names


FIRST_VERSIONS = frozenset(
    {
        Version("dankserver", "chat-a"),
        Version("donherm", "coder"),
        Version("donherm", "reviewer"),
        Version("donherm", "writer"),
        Version("spark", "writer"),
    }
)


def host_with(card):
    return card.partition(":")[0]


def cards_on(host):
    return [card for card in CARDS if host_with(card) == host]


def cards_serving(name):
    return [card for card in CARDS if name in CARDS[card].names]
