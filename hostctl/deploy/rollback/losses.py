"""What a rollback needs and its host no longer has. Pure."""

from hostctl.agent.messages.artifacts import ArtifactSource, ContainerImage, GitBuild, HubModel, PipBuild
from hostctl.agent.messages.change import STARTING
from hostctl.deploy.plan.plans import FleetPlan
from hostctl.errors import HostctlError


def require_paths(plan: FleetPlan) -> None:
    """Raise if a program or a model has gone that hostctl did not fetch, and so cannot fetch again."""
    for name, host_plan in plan.hosts.items():
        if host_plan.observed.unmounted:
            continue  # That may be the cause, and the host reports it.
        for step in host_plan.steps:
            service = host_plan.host.services[step.name]
            for entry in (service.runtime, service.model, service.draft):
                if step.kind in STARTING and entry and entry.path in step.observed.missing:
                    raise HostctlError(
                        f"nothing was changed, since {service.name} needs {entry.path}, which has gone from {name}. "
                        "Put it back, and run the command again."
                    )


def describe_refetches(plan: FleetPlan) -> list[str]:
    """Say which builds, images and downloads have gone. What is fetched in their place may not be the same."""
    lines = []
    for name, host_plan in plan.hosts.items():
        missing = [path for step in host_plan.steps for path in step.observed.missing]
        for artifact in host_plan.artifacts:
            if version := _lost_version(artifact.source, missing):
                lines.append(
                    f"the {artifact.label} that was proved has gone from {name}. It is fetched again, "
                    f"and will differ if {version} has moved on since."
                )
    return lines


def _lost_version(source: ArtifactSource, missing: list[str]) -> str | None:
    """Return the name that it would be fetched by, or None if it is there and has only to be verified."""
    match source:
        case GitBuild():
            return source.ref
        case PipBuild():
            return "a package"
        case ContainerImage():
            return source.image
        case HubModel() if any(path.startswith(source.link) for path in missing):
            return source.revision
        case _:
            return None
