from typing import NamedTuple


class Violation(NamedTuple):
    at: float
    text: str
