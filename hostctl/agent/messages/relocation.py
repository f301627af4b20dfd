"""A service's change of name, host or card."""

from hostctl.agent.frozen import frozen

RENAME = "rename"
MOVE = "move"


@frozen
class ServicePlace:
    host: str
    name: str
    gpus: tuple[str, ...] = ()

    @property
    def label(self) -> str:
        return f"{self.host}/{self.name}"


@frozen
class Relocation:
    origin: ServicePlace
    destination: ServicePlace
    command: str
    """The command line that asked for it. Running it again finishes one that was cut off."""

    @property
    def keeps_unit(self) -> bool:
        """Whether only its cards change."""
        return self.origin.label == self.destination.label
