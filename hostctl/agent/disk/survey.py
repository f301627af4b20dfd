"""Everything that hostctl knows of on the host's disks, with who needs it. This changes nothing."""

import os
import shutil
from collections.abc import Iterable
from pathlib import Path

from hostctl.agent.context import Context
from hostctl.agent.disk.builds import find_builds
from hostctl.agent.disk.claims import FoundItem, read_claims
from hostctl.agent.disk.hub_cache import read_caches
from hostctl.agent.disk.images import ENGINES, find_images
from hostctl.agent.disk.links import real_path
from hostctl.agent.disk.models import find_hub_models, find_path_models
from hostctl.agent.disk.reach import Reach, open_files
from hostctl.agent.errors import AgentError
from hostctl.agent.frozen import frozen
from hostctl.agent.handlers import handles
from hostctl.agent.messages.disk import DISK, DiskReply, DiskRequest, FileSystem
from hostctl.agent.system.mounts import unmounted


@frozen
class DiskSurvey:
    found: list[FoundItem]
    """In the order in which they can be deleted."""
    warnings: list[str]


@handles(DISK)
def report_disk(context: Context, request: DiskRequest) -> DiskReply:
    survey = survey_disk(context, request)
    items = tuple(each.item for each in survey.found)
    places = [str(context.paths.state), *request.caches, *(item.path for item in items if item.path.startswith("/"))]
    warnings = [f"{mount} is not mounted, so what is on it is left out" for mount in unmounted(request.mounts)]
    return DiskReply(items=items, file_systems=_file_systems(places), warnings=(*warnings, *survey.warnings))


def survey_disk(context: Context, request: DiskRequest) -> DiskSurvey:
    paths = context.paths
    claims = read_claims(context, request)
    caches = read_caches(paths, [*request.caches, *(cache for claim in claims for cache in claim.caches)])
    reach = Reach(caches.homes)
    reached = [(claim, reach.files(claim)) for claim in claims]
    in_use = open_files()
    found = [
        *find_hub_models(paths, caches, reached, in_use),
        *find_path_models(caches, claims),
        *find_builds(paths, reached, in_use),
    ]
    warnings = []
    for engine in ENGINES:
        try:
            found += find_images(paths, engine, claims)
        except AgentError as error:
            warnings.append(f"the images of {engine} are left out: {error}")
    return DiskSurvey(found, warnings)


def _file_systems(places: Iterable[str]) -> tuple[FileSystem, ...]:
    mounts = set()
    for place in places:
        path = real_path(place)
        mounts.add(next(folder for folder in (path, *path.parents) if os.path.ismount(folder)))
    return tuple(_file_system(mount) for mount in sorted(mounts))


def _file_system(mount: Path) -> FileSystem:
    usage = shutil.disk_usage(mount)
    return FileSystem(path=str(mount), size_bytes=usage.total, free_bytes=usage.free)
