"""What must be built, pulled, downloaded or verified on a host before a service can start. Nothing here does I/O."""

from collections.abc import Collection, Iterable, Iterator
from dataclasses import asdict, replace

from hostctl.agent.messages.artifacts import (
    AUTO_PROJECTOR,
    Artifact,
    ArtifactSource,
    ContainerImage,
    GitBuild,
    HubModel,
    LocalModel,
    PipBuild,
)
from hostctl.agent.prepare.formatting import without_login
from hostctl.engines import engine_of
from hostctl.engines.models import DEFAULT_REVISION, hf_home, snapshot_link
from hostctl.engines.runtimes import build_of, container_engine, image_tag, place_name
from hostctl.inventory.model.fleet import RETIRED, Host, Model, Runtime, Service

_FIELDS_NAMED_ONLY_IF_SET = ("quant", "projector", "extra_files", "exclude")


def required_artifacts(host: Host, services: Iterable[Service]) -> list[Artifact]:
    """Return each runtime and model that these services need once, with the services that share it."""
    artifacts: dict[str, Artifact] = {}
    for service in services:
        if not service.managed or service.state == RETIRED:
            continue
        for name, source in _sources(host, service):
            artifact_id = place_name(name, _identity(source))
            known = artifacts.get(artifact_id, Artifact(id=artifact_id, name=name, source=source, services=()))
            artifacts[artifact_id] = replace(
                known, services=(*known.services, service.name), ignore=(*known.ignore, *service.ignore)
            )
    return list(artifacts.values())


def missing_artifacts(host: Host, services: Iterable[Service], unmet: Collection[str]) -> list[Artifact]:
    """Return those of the services' artifacts whose ids the host reported as unmet."""
    if not unmet:
        return []
    return [artifact for artifact in required_artifacts(host, services) if artifact.id in unmet]


def describe_work(artifact: Artifact) -> str:
    """Say what the host will do to get the artifact, for a plan."""
    source = artifact.source
    match source:
        case PipBuild():
            return f"install {without_login(source.requirement)} into {source.folder}"
        case GitBuild():
            return f"build {without_login(source.url)} at {source.ref} in {source.folder}"
        case ContainerImage():
            return f"pull {source.image} with {source.engine}, unless it is there"
        case HubModel():
            part = source.file or source.quant
            files = f"{part} of {source.repository}" if part else source.repository
            return f"download {files} at {source.revision} into {source.home}, unless it is there"
        case LocalModel():
            return f"verify {source.path}"


def _identity(source: ArtifactSource) -> dict[str, object]:
    """Hosts keep their records by the hash of this, so one more key would have every model verified again."""
    identity = {key: value for key, value in asdict(source).items() if value or key not in _FIELDS_NAMED_ONLY_IF_SET}
    for key in ("renamed_program", "pythons", "steps"):
        identity.pop(key, None)
    return identity


def _sources(host: Host, service: Service) -> Iterator[tuple[str, ArtifactSource]]:
    """Yield the inventory's name and the source of the runtime and of each model, where each needs any work."""
    if service.runtime and (runtime := _runtime_source(service, service.runtime)):
        yield service.runtime.name, runtime
    for model in (service.model, service.draft):
        if model and (source := _model_source(host, model)):
            yield model.name, source


def _runtime_source(service: Service, runtime: Runtime) -> ContainerImage | PipBuild | GitBuild | None:
    if runtime.image:
        return ContainerImage(engine=container_engine(runtime), image=runtime.image, tag=image_tag(runtime))
    build = build_of(service)
    if build is None:
        return None
    vendors = tuple(sorted({gpu.vendor for gpu in service.gpus}))
    if runtime.pip:
        return PipBuild(
            requirement=runtime.pip,
            args=tuple(build.recipe["args"]),
            env=build.recipe["env"],
            folder=build.folder,
            program=build.program,
            compiles_kernels=bool(vendors) and engine_of(service).serves_a_model,
            pythons=engine_of(service).pythons(service),
            steps=engine_of(service).build_steps(service),
        )
    return GitBuild(
        url=build.recipe["url"],
        ref=build.recipe["ref"],
        args=tuple(build.recipe["args"]),
        env=build.recipe["env"],
        folder=build.folder,
        program=build.program,
        vendors=vendors,
        renamed_program=engine_of(service).renamed_program(build.program),
    )


def _model_source(host: Host, model: Model) -> HubModel | LocalModel | None:
    if model.hf:
        return HubModel(
            repository=model.hf,
            revision=model.revision or DEFAULT_REVISION,
            file=model.file,
            sha256=model.sha256,
            checksums=model.checksums,
            home=hf_home(host, model),
            link=snapshot_link(model, host),
            quant=model.quant,
            projector=AUTO_PROJECTOR if model.chooses_projector else model.projector,
            extra_files=model.extra_files,
            exclude=model.exclude,
        )
    if model.path and (model.sha256 or model.checksums):
        return LocalModel(path=model.path, sha256=model.sha256, checksums=model.checksums)
    return None
