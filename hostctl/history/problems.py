"""What can be wrong in a file of the wiki."""

from typing import Literal

from hostctl.agent.frozen import frozen


@frozen
class WikiProblem:
    file: str
    line: int | None
    code: str
    message: str
    severity: Literal["error", "warning"] = "error"

    def __str__(self) -> str:
        where = self.file if self.line is None else f"{self.file}:{self.line}"
        return f"{where}: {self.message}"


class EditConflict(Exception):
    """A note cannot be changed without a risk to what its owner wrote."""

    def __init__(self, line: int, code: str, message: str) -> None:
        super().__init__(message)
        self.line = line
        self.code = code
        self.message = message


class NewerFormat(ValueError):
    def __init__(self, version: object) -> None:
        super().__init__(f"written by a newer hostctl (format {version!r}). Upgrade hostctl")


def line_at(text: str, offset: int) -> int:
    """Return the number of the line that holds this offset, counted from 1."""
    return text.count("\n", 0, offset) + 1
