"""pip and git runtimes. Neither kind can be moved, so each is built where it will run, and marked once it is whole."""

import json
import os
import shutil
from pathlib import Path

from hostctl.agent.errors import AgentError
from hostctl.agent.messages.artifacts import GitBuild, PipBuild
from hostctl.agent.prepare.cmake import build_project
from hostctl.agent.prepare.job import Job
from hostctl.agent.prepare.state import BUILT_MARKER, VERSION
from hostctl.agent.prepare.uv import make_environment
from hostctl.agent.system.files import write_atomically
from hostctl.agent.system.programs import run_program

_MOST_PROGRAMS_LISTED = 30


def build_runtime(job: Job, build: PipBuild | GitBuild) -> None:
    """Build the runtime unless it has been built, and raise AgentError if it lacks the program that a service runs."""
    with job.exclusive("build"):
        if not Path(build.folder, BUILT_MARKER).exists():
            _build_from_scratch(job, build)
    program = Path(build.program)
    if isinstance(build, GitBuild) and build.renamed_program:
        renamed = Path(build.renamed_program)
        if renamed.exists() and not program.exists():
            program.symlink_to(renamed.name)
    _require_program(program)


def _build_from_scratch(job: Job, build: PipBuild | GitBuild) -> None:
    folder = Path(build.folder)
    shutil.rmtree(folder, ignore_errors=True)
    folder.mkdir(parents=True)
    try:
        if isinstance(build, PipBuild):
            make_environment(job, build)
        else:
            build_project(job, build)
        run_program(["sync", "--file-system", build.folder])
        write_atomically(folder / BUILT_MARKER, json.dumps({"version": VERSION}))
    except BaseException:
        shutil.rmtree(folder, ignore_errors=True)
        raise


def _require_program(program: Path) -> None:
    if program.exists():
        return
    others = sorted(path.name for path in program.parent.glob("*") if _is_program(path))
    if others:
        advice = f"It has {', '.join(others[:_MOST_PROGRAMS_LISTED])}: name one with `program`."
    else:
        advice = "It has no programs there."
    raise AgentError(f"the build has no {program.name} in {program.parent}. {advice}")


def _is_program(path: Path) -> bool:
    return path.is_file() and os.access(path, os.X_OK) and ".so" not in path.suffixes
