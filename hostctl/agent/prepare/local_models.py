"""A model that the user put on the host, and gave a checksum for."""

from pathlib import Path

from hostctl.agent.errors import AgentError
from hostctl.agent.headers.model import all_parts
from hostctl.agent.messages.artifacts import LocalModel
from hostctl.agent.prepare.job import Job
from hostctl.agent.prepare.state import record_verified
from hostctl.agent.prepare.verify import file_names, verify_files, with_checksum_list


def verify_local_model(job: Job, artifact_id: str, model: LocalModel) -> None:
    """Record the model as verified, or raise AgentError. Its files are only read."""
    path = Path(model.path)
    if not path.exists():
        raise AgentError(f"{path} does not exist. Put the model there, or correct `path`.")
    if path.is_dir():
        if model.sha256:
            raise AgentError(f"{path} is a folder, and `sha256` is the checksum of one file. Use `checksums`.")
        folder = path
        names = file_names(path)
    else:
        folder = path.parent
        names = all_parts(path.name)
    verify_files(job, model, folder, names)
    record_verified(job.paths, artifact_id, [folder / name for name in with_checksum_list(model, names)])
