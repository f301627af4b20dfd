"""What is wrong with an inventory, and where."""

from collections.abc import Iterable
from dataclasses import dataclass

from hostctl.errors import InvalidInput
from hostctl.inventory.model.values import Location

KeyPath = tuple[object, ...]  # A variable's name, and then each key or index on the way to a value.


@dataclass(frozen=True)
class Problem:
    message: str
    subject: str = ""
    """The keys that lead to the faulty value, joined with dots."""
    location: Location | None = None
    host: str | None = None

    @property
    def place(self) -> object:
        """A value that is the same for each host and service that inherits the faulty line."""
        if self.location and self.location.line:
            return (self.location, self.subject.rpartition(".")[2])
        return (self.location or self.host, self.subject)

    def __str__(self) -> str:
        return ": ".join(str(part) for part in (self.location or self.host, self.subject, self.message) if part)


class InvalidInventory(InvalidInput):
    def __init__(self, problems: Iterable[Problem]) -> None:
        # A line that several hosts or services inherit is reported once.
        distinct: dict[object, Problem] = {}
        for problem in problems:
            distinct.setdefault((problem.place, problem.message), problem)
        self.problems = sorted(distinct.values(), key=_file_and_line)
        count = f"{len(self.problems)} errors" if len(self.problems) > 1 else "an error"
        super().__init__("\n  ".join([f"the inventory has {count}:", *map(str, self.problems)]))


def describe_key_path(path: KeyPath) -> str:
    """Return a problem's subject. The variable's name is left out, unless no entry's name follows it."""
    keys = path[1:] if len(path) > 1 and path[0] != "hostctl_service_defaults" else path
    return ".".join(map(str, keys))


def _file_and_line(problem: Problem) -> tuple[str, int]:
    if problem.location is None:
        return ("", 0)
    return (problem.location.file, problem.location.line or 0)
