"""All that a plan needs to know about a host, in one call that changes nothing."""

import grp
import sys
from contextlib import suppress
from pathlib import Path

from hostctl.agent.gpus.capacity import hold_on, unmounted
from hostctl.agent.prepare.state import missing
from hostctl.agent.protocol import Json
from hostctl.agent.services.observe import observe_services
from hostctl.agent.state.events import last_event_id
from hostctl.agent.state.holds import read_holds
from hostctl.agent.state.lock import recent_changes
from hostctl.agent.state.secrets import read_secrets
from hostctl.agent.state.store import ENABLED, read_committed

GPU_GROUPS = ("render", "video")
# Longer than for `status`, since here a slow answer would cost a restart.
HEALTH_TIMEOUT_S = 20


def observe_command(request: Json) -> Json:
    """`services` are manifests, and `secrets` are by service: they are compared here, and never sent back."""
    holds, committed = read_holds(), read_committed()
    services = observe_services(request["services"], holds, HEALTH_TIMEOUT_S)
    for manifest in request["services"]:
        seen = services[manifest["name"]]
        paths = filter(None, [manifest["program"], *manifest["files"]])
        seen["missing"] = [path for path in paths if not _exists(path)]
        seen["was_retired"] = manifest["name"] in committed["retired"]
        seen["header"] = _header(manifest, seen)
        seen["hold"] = next(filter(None, (hold_on(gpu, None, holds) for gpu in manifest["gpus"])), None)
        seen["secrets_match"] = read_secrets(seen["record"]) == request["secrets"].get(manifest["name"])
    return {
        "generation": committed["generation"],
        "services": services,
        "unmounted": unmounted(request["mounts"]),
        "unmet": missing(request["needs"]),
        "python": sys.executable,
        "groups": gpu_groups(),
        "last_event": last_event_id(),
        **recent_changes(),
    }


def _header(manifest: Json, seen: Json) -> Json | None:
    """Of a model that is about to be loaded, so that the plan knows what it needs."""
    stays = seen["running"] and (seen["record"] or {}).get("revision") == manifest["revision"]
    if stays or manifest["state"] != ENABLED or not manifest["files"] or manifest["files"][0] in seen["missing"]:
        return None
    from hostctl.agent.headers.reports import header_of

    return header_of(manifest["files"][0])


def gpu_groups() -> list[str]:
    found = []
    for name in GPU_GROUPS:
        with suppress(KeyError):
            found.append(grp.getgrnam(name).gr_name)
    return found


def _exists(path: str) -> bool:
    try:
        return Path(path).exists()
    except PermissionError:
        return True  # Not known to be missing. The check before the change runs as root.
