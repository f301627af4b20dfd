"""Something wrong in a file of the wiki."""

from dataclasses import dataclass
from typing import Literal


@dataclass(frozen=True)
class Problem:
    file: str
    line: int | None
    code: str
    message: str
    severity: Literal["error", "warning"] = "error"

    def __str__(self) -> str:
        where = self.file if self.line is None else f"{self.file}:{self.line}"
        return f"{where}: {self.message}"


class Untouchable(Exception):
    """A note cannot be changed without a risk to what its owner wrote."""

    def __init__(self, line: int, code: str, message: str) -> None:
        super().__init__(message)
        self.line, self.code, self.message = line, code, message


def line_at(text: str, offset: int) -> int:
    return text.count("\n", 0, offset) + 1
