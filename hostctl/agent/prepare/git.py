"""Checking out one commit of a git repository."""

from pathlib import Path

from hostctl.agent.errors import AgentError
from hostctl.agent.prepare.job import Job, ProgramFailed
from hostctl.agent.system.programs import run_program

_NEVER_ASK = {"GIT_TERMINAL_PROMPT": "0"}
# git refuses to read a repository on this host that is another user's, even for root, unless it is served this way.
_UPLOAD_PACK_FOR_ANY_OWNER = "git -c safe.directory=* upload-pack"


def check_out(job: Job, url: str, ref: str, folder: Path) -> None:
    """Put the tag, branch or commit `ref` into a new folder, with its submodules."""
    _clone(job, url, folder)
    git = ["git", "-C", str(folder)]
    commit = _resolve(git, ref) or _resolve(git, f"origin/{ref}")
    if commit is None:
        try:
            job.run(f"fetching {ref}", [*git, "fetch", "origin", ref], _NEVER_ASK)
        except ProgramFailed as failure:
            raise AgentError(f"{url} has no tag, branch or commit {ref}. Correct `ref`.{failure.output}") from None
        commit = "FETCH_HEAD"
    job.run(f"checking out {ref}", [*git, "checkout", "--detach", commit], _NEVER_ASK)
    if (folder / ".gitmodules").exists():
        job.run("fetching submodules", [*git, "submodule", "update", "--init", "--recursive"], _NEVER_ASK)


def _clone(job: Job, url: str, folder: Path) -> None:
    """It takes every commit, since a short hash cannot be fetched by name, and a project may count them."""
    is_local = url.startswith(("/", "file:"))
    options = ["--filter=blob:none", "--no-checkout"]
    if is_local:
        options += ["--no-local", f"--upload-pack={_UPLOAD_PACK_FOR_ANY_OWNER}"]
    job.run(f"cloning {url}", ["git", "clone", *options, "--", url, folder], _NEVER_ASK)
    if is_local:
        run_program(["git", "-C", str(folder), "config", "remote.origin.uploadpack", _UPLOAD_PACK_FOR_ANY_OWNER])


def _resolve(git: list[str], name: str) -> str | None:
    found = run_program([*git, "rev-parse", "--verify", "-q", f"{name}^{{commit}}"], check=False)
    return found.stdout.strip() or None
