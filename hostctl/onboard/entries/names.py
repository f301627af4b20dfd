"""Names for the entries of a service that was imported."""

import posixpath
import re
from collections.abc import Collection

from hostctl.inventory.model.rules import UNIT_NAME
from hostctl.onboard.entries.containers import host_path
from hostctl.onboard.entries.draft import slug
from hostctl.onboard.parsers.argv import named_model
from hostctl.onboard.parsers.imported import ImportedService


def service_name(service: ImportedService) -> str:
    """Return the source's own name for the service; else one made from its model, or from its program."""
    if service.name and UNIT_NAME.fullmatch(service.name):
        return service.name
    model = named_model(service) or ""
    if service.container:
        model = host_path(model, service.container) or model
    return slug(service.name or "") or model_name(model) or slug(program_name(service)) or service.engine


def model_name(model: str) -> str:
    """Return a name for a path or a repository, without its tag, snapshot, part number or ending."""
    path = model.partition(":")[0].partition("/snapshots/")[0].rstrip("/")
    return slug(re.sub(r"(-0+1-of-\d+)?\.gguf$", "", posixpath.basename(path)))


def program_or_image(service: ImportedService) -> str:
    return service.container.image if service.container else service.program[0]


def program_name(service: ImportedService) -> str:
    """Return the name of its program or image, without any folder, registry or tag."""
    return posixpath.basename(program_or_image(service)).partition(":")[0]


def unused_name(name: str, taken: Collection[str], joint: str = "-") -> str:
    """Return the name, with a number after it if it is taken."""
    candidate = name
    number = 1
    while candidate in taken:
        number += 1
        candidate = f"{name}{joint}{number}"
    return candidate
