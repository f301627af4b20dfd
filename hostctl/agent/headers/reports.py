"""A model's description, or in its place the `problem`, with whether the model is `damaged` or `absent`."""

import os
from collections.abc import Callable, Iterator
from pathlib import Path

from hostctl.agent.headers import DamagedModel
from hostctl.agent.headers.model import describe_path
from hostctl.agent.protocol import Json, report_progress


def header_of(path: str) -> Json:
    # A folder with no config.json may be in an engine's own layout, and one that is empty is the engine's to refuse.
    if os.path.isdir(path) and not os.path.exists(f"{path}/config.json") and not any(Path(path).glob("*.gguf")):  # noqa: PTH110, PTH112
        return {"problem": f"{path} has no config.json"}
    return reported(path, lambda: describe_path(Path(path)))


def reported(name: str, describe: Callable[[], Json]) -> Json:
    try:
        return describe()
    except DamagedModel as damage:
        return {"problem": str(damage), "damaged": True}
    except (FileNotFoundError, NotADirectoryError):
        return {"problem": f"{name} does not exist", "absent": True}
    except OSError as error:
        return {"problem": f"{name} cannot be read: {error.strerror or error}"}


def headers_command(request: Json) -> Json:
    headers = {}
    for path in request["paths"]:
        report_progress({"reading": path})
        headers[path] = header_of(path)
    return {"headers": headers}


def damage_of(record: Json) -> Iterator[str]:
    """For the check before a change. Only an engine's model has to be of a kind that hostctl reads."""
    questions = record.get("questions")
    paths = [*record["files"], *questions["other_models"]] if questions else record["files"]
    for path in paths if "model-damaged" not in record["ignore"] else ():
        if (questions or path.endswith(".gguf")) and (header := header_of(path)).get("damaged"):
            yield f"{header['problem']}; download it again [model-damaged]"
