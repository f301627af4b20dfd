"""pip and git runtimes. Neither kind can be moved, so each is built where it will run, and marked once it is whole."""

import json
import os
import shutil
from pathlib import Path

from hostctl.agent.errors import AgentError
from hostctl.agent.prepare import cmake, uv
from hostctl.agent.prepare.progress import Job
from hostctl.agent.prepare.state import BUILT, VERSION
from hostctl.agent.protocol import Json
from hostctl.agent.system.files import write_atomically
from hostctl.agent.system.programs import run_program


def build(job: Job, need: Json) -> None:
    folder, program = Path(need["folder"]), Path(need["program"])
    with job.turn("build"):
        if not (folder / BUILT).exists():
            _build_afresh(job, need, folder)
    if not program.exists():
        made = sorted(path.name for path in program.parent.glob("*") if _is_program(path))
        found = f"It has {', '.join(made[:30])}: name one with `program`." if made else "It has no programs there."
        raise AgentError(f"the build has no {program.name} in {program.parent}. {found}")


def _build_afresh(job: Job, need: Json, folder: Path) -> None:
    shutil.rmtree(folder, ignore_errors=True)
    folder.mkdir(parents=True)
    try:
        (uv.make_environment if need["kind"] == "pip" else cmake.make_build)(job, need, folder)
        run_program(["sync", "--file-system", str(folder)])
        write_atomically(folder / BUILT, json.dumps({"version": VERSION}))
    except BaseException:
        shutil.rmtree(folder, ignore_errors=True)
        raise


def _is_program(path: Path) -> bool:
    return path.is_file() and os.access(path, os.X_OK) and ".so" not in path.suffixes
