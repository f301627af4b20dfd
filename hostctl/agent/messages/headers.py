"""What a model's files say about it, or why they could not be read."""

from typing import Any, Literal, TypeGuard

from hostctl.agent.frozen import frozen
from hostctl.agent.messages.call import Call
from hostctl.agent.messages.codec import StrEnum


@frozen(kw_only=True)
class ModelHeader:
    """A whole model: a GGUF with its other parts, or a folder with a `config.json`."""

    kind: Literal["gguf", "safetensors"]
    keys: dict[str, Any]
    """The GGUF's keys, or the `config.json`, as their authors wrote them."""
    tensors: dict[str, int]
    """Bytes by tensor for a GGUF, and by part (text, vision, mtp) for a folder."""
    foreign_types: tuple[int, ...] = ()
    """The tensor types that stock llama.cpp lacks."""
    place: str = ""
    """Where it was read. The controller fills this in."""

    @property
    def source(self) -> str:
        """What was read and where, to finish the phrase "the shape is from"."""
        file = "the GGUF header" if self.kind == "gguf" else "config.json"
        return f"{file} on {self.place}"


class HeaderFault(StrEnum):
    ABSENT = "absent"
    DAMAGED = "damaged"
    UNREADABLE = "unreadable"
    """The model may be sound, but hostctl could not reach it or does not know its layout."""


@frozen
class HeaderProblem:
    message: str
    fault: HeaderFault = HeaderFault.UNREADABLE


HeaderReport = ModelHeader | HeaderProblem


def is_absent(report: HeaderReport | None) -> TypeGuard[HeaderProblem]:
    return isinstance(report, HeaderProblem) and report.fault is HeaderFault.ABSENT


def is_damaged(report: HeaderReport | None) -> TypeGuard[HeaderProblem]:
    return isinstance(report, HeaderProblem) and report.fault is HeaderFault.DAMAGED


@frozen
class HeaderRequest:
    path: str


@frozen
class HeaderReply:
    report: HeaderReport


READ_HEADER = Call("read-header", "headers.reports", HeaderRequest, HeaderReply)
