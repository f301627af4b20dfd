"""The container images that hostctl tagged or pulled."""

import json
import shutil
from collections.abc import Sequence
from functools import partial

from hostctl.agent.disk.claims import Claim, FoundItem, with_users
from hostctl.agent.frozen import frozen
from hostctl.agent.messages.disk import DiskItem, ItemKind
from hostctl.agent.prepare.images import with_registry
from hostctl.agent.prepare.pulled_images import PulledImage, forget_pulled, image_ids, pulled_images
from hostctl.agent.state.paths import Paths
from hostctl.agent.system.programs import run_program

ENGINES = ("podman", "docker")
_OWN_TAGS = "localhost/hostctl:"
_TIMEOUT_S = 60


@frozen(kw_only=True)
class _StoredImage:
    id: str
    tags: tuple[str, ...]
    digests: tuple[str, ...]
    size: int


def find_images(paths: Paths, engine: str, claims: Sequence[Claim]) -> list[FoundItem]:
    """Return the engine's images that hostctl has to do with. Raise AgentError if the engine cannot be asked."""
    pulled = {record.id: record for record in pulled_images(paths) if record.engine == engine}
    is_used = any(each == engine for claim in claims for each, _ in claim.images)
    if not shutil.which(engine) or not (pulled or is_used):
        return []
    containers = _containers_by_image(engine)
    found = []
    for image in _read_images(engine):
        own_tags = [tag for tag in image.tags if tag.startswith(_OWN_TAGS)]
        record = pulled.get(image.id)
        if not (own_tags or record):
            continue
        names = {_full_name(name) for name in (*image.tags, *image.digests)}
        users = [claim for claim in claims if names & _names_in(claim, engine)]
        other_tags = [tag for tag in image.tags if tag not in own_tags]
        item = DiskItem(
            kind=ItemKind.IMAGE,
            name=record.name if record else (other_tags or own_tags)[0],
            path=f"{engine}:{own_tags[0] if own_tags else image.id}",
            size_bytes=image.size,
            freed_bytes=image.size,
            kept_because=_objection(record, other_tags, containers.get(image.id)),
        )
        found.append(FoundItem(with_users(item, users), partial(_delete_image, paths, engine, image)))
    return found


def _objection(record: PulledImage | None, other_tags: list[str], container: str | None) -> str | None:
    if record is None:
        return "hostctl has no record of pulling it"
    if container:
        return f"the container {container} uses it"
    foreign = [tag for tag in other_tags if _full_name(tag) != _full_name(record.name)]
    if foreign:
        return f"it is also tagged {foreign[0]}"
    return None


def _names_in(claim: Claim, engine: str) -> set[str]:
    """A hand-written unit has its image among its words."""
    declared = [name for each, name in claim.images if each == engine]
    return {_full_name(name) for name in (*declared, *claim.words)}


def _full_name(name: str) -> str:
    """Return one spelling for all those that the engines take for an image."""
    name = with_registry(name).replace("docker.io/library/", "docker.io/")
    repository, _, digest = name.partition("@")
    folder, _, last = repository.rpartition("/")
    if digest:
        return f"{folder}/{last.partition(':')[0]}@{digest}"
    return name if ":" in last else f"{name}:latest"


def _read_images(engine: str) -> list[_StoredImage]:
    ids = sorted(image_ids(engine))
    if not ids:
        return []
    described = json.loads(run_program([engine, "image", "inspect", *ids], timeout=_TIMEOUT_S).stdout)
    return [
        _StoredImage(
            id=each["Id"].removeprefix("sha256:"),
            tags=tuple(each.get("RepoTags") or ()),
            digests=tuple(each.get("RepoDigests") or ()),
            size=each["Size"],
        )
        for each in described
    ]


def _containers_by_image(engine: str) -> dict[str, str]:
    """Return the name of one container, running or not, for each image that has any."""
    ids = run_program([engine, "ps", "--all", "--quiet"], timeout=_TIMEOUT_S).stdout.split()
    if not ids:
        return {}
    # One that has gone meanwhile makes the command fail, and the others are still described.
    words = [engine, "container", "inspect", "--format", "{{.Image}} {{.Name}}", *ids]
    lines = run_program(words, check=False, timeout=_TIMEOUT_S).stdout.splitlines()
    pairs = [line.split(" ", 1) for line in lines if " " in line]
    return {image.removeprefix("sha256:"): name.lstrip("/") for image, name in pairs}


def _delete_image(paths: Paths, engine: str, image: _StoredImage) -> None:
    """Nothing is forced, so the engine itself refuses an image that a container has just begun to use."""
    remove = [engine, "rmi", "--"]
    for tag in sorted(image.tags, key=lambda tag: not tag.startswith(_OWN_TAGS)):
        run_program([*remove, tag])
    if image.id in image_ids(engine):
        run_program([*remove, image.id])
    forget_pulled(paths, engine, image.id)
