"""What is wrong with an inventory, and where."""

from collections.abc import Iterable
from dataclasses import dataclass

from hostctl.errors import InvalidInput
from hostctl.inventory.model.values import Location

KeyPath = tuple[object, ...]


@dataclass(frozen=True)
class Problem:
    message: str
    subject: str = ""
    location: Location | None = None
    host: str | None = None

    @property
    def place(self) -> object:
        """The same for each host and service that inherits the faulty line."""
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
        self.problems = sorted(distinct.values(), key=_order)
        count = f"{len(self.problems)} errors" if len(self.problems) > 1 else "an error"
        super().__init__("\n  ".join([f"the inventory has {count}:", *map(str, self.problems)]))


def _order(problem: Problem) -> tuple[str, int]:
    return (problem.location.file, problem.location.line or 0) if problem.location else ("", 0)
