"""An image runtime. The host's own image of that name is used if there is one, since it may have been built here."""

import shutil

from hostctl.agent.errors import AgentError
from hostctl.agent.messages.artifacts import ContainerImage
from hostctl.agent.prepare.job import Job
from hostctl.agent.prepare.pulled_images import PulledImage, image_ids, record_pulled
from hostctl.agent.system.programs import run_program


def pull_image(job: Job, image: ContainerImage) -> None:
    """Give the image the local tag that units run it by, and pull it first if the host lacks it."""
    engine = image.engine
    if not shutil.which(engine):
        other = "podman" if engine == "docker" else "docker"
        raise AgentError(f"{engine} is not installed. Install it, or set `container_engine: {other}`.")
    name = image.image
    is_here = run_program([engine, "image", "inspect", "--", name], check=False).returncode == 0
    if not is_here:
        name = with_registry(name)
        # Podman cannot list its images while it is writing one.
        with job.exclusive("pull"):
            _pull(job, engine, name)
    job.run("tagging the image", [engine, "tag", "--", name, image.tag])


def _pull(job: Job, engine: str, name: str) -> None:
    """Pull the image and record it as hostctl's own, unless the host turns out to have had it under another name."""
    try:
        before = image_ids(engine)
    except AgentError as error:
        before = None
        job.warn(f"`prune` will never delete {name}, since the images that were here before are not known: {error}")
    job.run(f"pulling {name}", [engine, "pull", "--", name])
    described = run_program([engine, "image", "inspect", "--format", "{{.Id}}", "--", name]).stdout
    image_id = described.strip().removeprefix("sha256:")
    if before is not None and image_id not in before:
        record_pulled(job.paths, PulledImage(engine=engine, id=image_id, name=name))


def with_registry(image: str) -> str:
    """Put Docker Hub in front of a name that has no registry. Given such a name, Podman would ask or refuse."""
    first, slash, _ = image.partition("/")
    if slash and (first == "localhost" or "." in first or ":" in first):
        return image
    return f"docker.io/{image}"
