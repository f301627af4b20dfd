"""Reading a model's header without raising: whatever goes wrong comes back as a `HeaderProblem`."""

import os
from collections.abc import Callable
from pathlib import Path

from hostctl.agent.context import Context
from hostctl.agent.handlers import handles
from hostctl.agent.headers import DamagedModel
from hostctl.agent.headers.model import describe_path
from hostctl.agent.messages.failure import Failure, FailureCode
from hostctl.agent.messages.flags import FlagQuery
from hostctl.agent.messages.headers import (
    READ_HEADER,
    HeaderFault,
    HeaderProblem,
    HeaderReply,
    HeaderReport,
    HeaderRequest,
    ModelHeader,
    is_damaged,
)
from hostctl.agent.messages.service import Manifest


def read_header(path: str) -> HeaderReport:
    """Describe the model at a path on this machine, which may be a GGUF file or a checkpoint's folder."""
    if _is_unknown_layout(path):
        return HeaderProblem(f"{path} has no config.json")
    return catch_problems(path, lambda: describe_path(Path(path)))


def catch_problems(name: str, describe: Callable[[], ModelHeader]) -> HeaderReport:
    """Return what `describe` returns, or the problem that it raised. Messages call the model `name`."""
    try:
        return describe()
    except DamagedModel as damage:
        return HeaderProblem(str(damage), HeaderFault.DAMAGED)
    except (FileNotFoundError, NotADirectoryError):
        return HeaderProblem(f"{name} does not exist", HeaderFault.ABSENT)
    except OSError as error:
        return HeaderProblem(f"{name} cannot be read: {error.strerror or error}")


@handles(READ_HEADER)
def report_header(context: Context, request: HeaderRequest) -> HeaderReply:
    return HeaderReply(read_header(request.path))


def model_damage(manifest: Manifest, flag_query: FlagQuery | None) -> list[Failure]:
    """Return a failure for each damaged model that the service would load, unless it ignores that finding."""
    if FailureCode.MODEL_DAMAGED in manifest.ignore:
        return []
    if flag_query:
        paths = [*manifest.files, *flag_query.other_models]
    else:
        # A program that is no known engine may read any format, so only what claims to be a GGUF is judged.
        paths = [path for path in manifest.files if path.endswith(".gguf")]
    return [
        Failure(f"{report.message}; download it again [model-damaged]", FailureCode.MODEL_DAMAGED, manifest.name)
        for report in map(read_header, paths)
        if is_damaged(report)
    ]


def _is_unknown_layout(path: str) -> bool:
    """Whether it is a folder with no model that hostctl reads. An engine may have a layout of its own."""
    # Unlike pathlib, os.path does not raise for a folder that this user may not enter.
    if not os.path.isdir(path) or os.path.exists(f"{path}/config.json"):  # noqa: PTH110, PTH112
        return False
    return not any(Path(path).glob("*.gguf"))
