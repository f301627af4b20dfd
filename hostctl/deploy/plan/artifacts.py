"""What must be built, pulled, downloaded or verified on a host before a service can start. Pure."""

from collections.abc import Iterable

from hostctl.agent.prepare.formatting import without_login
from hostctl.agent.protocol import Json
from hostctl.engines.models import DEFAULT_REVISION, hf_home, snapshot_link
from hostctl.engines.runtimes import build_of, container_engine, image_tag, place_name
from hostctl.inventory.model.fleet import RETIRED, Host, Service

RUNTIME, MODEL = "runtime", "model"


def needs_of(host: Host, services: Iterable[Service]) -> list[Json]:
    """One entry for each thing, with the `services` that share it."""
    needs: dict[str, Json] = {}
    for service in services:
        if not service.managed or service.state == RETIRED:
            continue
        for part, entry, need in (
            (RUNTIME, service.runtime, _runtime(service)),
            (MODEL, service.model, _model(host, service)),
        ):
            if entry and need:
                name = place_name(entry.name, need)
                known = {"id": name, "part": part, "name": entry.name, "label": f"{part} {entry.name}"}
                shared = needs.setdefault(name, {**need, **known, "services": [], "ignore": []})
                shared["services"].append(service.name)
                shared["ignore"] += service.ignore
    return list(needs.values())


def unmet_needs(host: Host, services: Iterable[Service], observed: Json) -> list[Json]:
    return [need for need in needs_of(host, services) if need["id"] in observed["unmet"]] if observed["unmet"] else []


def _runtime(service: Service) -> Json | None:
    runtime = service.runtime
    if runtime and runtime.image:
        engine = container_engine(runtime)
        return {"kind": "image", "engine": engine, "image": runtime.image, "tag": image_tag(runtime)}
    if runtime and (build := build_of(service)):
        vendors = sorted({gpu.vendor for gpu in service.gpus})
        compiles = bool(vendors) and runtime.engine != "command"
        extra = {"compiles_kernels": compiles} if runtime.pip else {"vendors": vendors}
        return {**build.recipe, **extra, "folder": build.folder, "program": build.program}
    return None


def _model(host: Host, service: Service) -> Json | None:
    if (model := service.model) is None:
        return None
    sums = {"sha256": model.sha256, "checksums": model.checksums}
    if not model.hf:
        return {"kind": "checksum", "path": model.path, **sums} if any(sums.values()) else None
    source = {"repository": model.hf, "revision": model.revision or DEFAULT_REVISION, "file": model.file}
    return {"kind": "hub", **source, **sums, "home": hf_home(host), "link": snapshot_link(model, host)}


def action_of(need: Json) -> str:
    """What meeting it takes, for a plan."""
    match need["kind"]:
        case "pip":
            return f"install {without_login(need['requirement'])} into {need['folder']}"
        case "git":
            return f"build {without_login(need['url'])} at {need['ref']} in {need['folder']}"
        case "image":
            return f"pull {need['image']} with {need['engine']}, unless it is there"
        case "hub":
            what = f"{need['file']} of {need['repository']}" if need["file"] else need["repository"]
            return f"download {what} at {need['revision']} into {need['home']}, unless it is there"
    return f"verify {need['path']}"
