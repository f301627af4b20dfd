"""The record of the images that hostctl itself pulled, as against those that it found on the host."""

from hostctl.agent.frozen import frozen
from hostctl.agent.prepare.state import read_record, record_names, remove_record, write_record
from hostctl.agent.state.paths import Paths
from hostctl.agent.system.programs import run_program

_FOLDER = "pulled"
_TIMEOUT_S = 60


@frozen(kw_only=True)
class PulledImage:
    engine: str
    id: str
    name: str


def record_pulled(paths: Paths, image: PulledImage) -> None:
    write_record(paths, _record_name(image.engine, image.id), image)


def forget_pulled(paths: Paths, engine: str, image_id: str) -> None:
    remove_record(paths, _record_name(engine, image_id))


def pulled_images(paths: Paths) -> list[PulledImage]:
    records = (read_record(paths, name, PulledImage) for name in record_names(paths, _FOLDER))
    return [record for record in records if record]


def image_ids(engine: str) -> set[str]:
    """Return the id of every image that the engine has. Raise AgentError if it cannot be asked."""
    listed = run_program([engine, "images", "--quiet", "--no-trunc"], timeout=_TIMEOUT_S).stdout
    return {word.removeprefix("sha256:") for word in listed.split()}


def _record_name(engine: str, image_id: str) -> str:
    return f"{_FOLDER}/{engine}-{image_id}"
