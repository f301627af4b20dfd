"""An image runtime. The host's own image of that name is used if there is one, since it may have been built here."""

import shutil

from hostctl.agent.errors import AgentError
from hostctl.agent.prepare.progress import Job
from hostctl.agent.protocol import Json
from hostctl.agent.system.programs import run_program


def pull(job: Job, need: Json) -> None:
    engine, name = need["engine"], need["image"]
    if not shutil.which(engine):
        other = "podman" if engine == "docker" else "docker"
        raise AgentError(f"{engine} is not installed. Install it, or set `container_engine: {other}`.")
    if run_program([engine, "image", "inspect", "--", name], check=False).returncode:
        name = with_registry(name)
        job.run(f"pulling {name}", [engine, "pull", "--", name])
    job.run("tagging the image", [engine, "tag", "--", name, need["tag"]])


def with_registry(image: str) -> str:
    """A short name means Docker Hub. Podman would ask, or refuse."""
    first, slash, _ = image.partition("/")
    names_one = slash and (first == "localhost" or "." in first or ":" in first)
    return image if names_one else f"docker.io/{image}"
