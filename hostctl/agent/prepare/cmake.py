"""A git runtime: one commit of a CMake project, built for the service's cards."""

import os
import re
import shutil
from pathlib import Path

from hostctl.agent.errors import AgentError
from hostctl.agent.messages.artifacts import GitBuild
from hostctl.agent.prepare.git import check_out
from hostctl.agent.prepare.job import Job, ProgramFailed
from hostctl.agent.prepare.packages import install_packages
from hostctl.agent.prepare.toolkits import TOOLKIT_FOLDERS, TOOLKIT_PROGRAM, find_program, install_toolkit, search_path
from hostctl.agent.system.programs import run_program

_BUILD_TOOLS = ("git", "cmake", "make", "g++")  # Each comes in the package of its own name.
_TOOLKIT_IN_OUTPUT = {"nvidia": r"(?i)cuda|nvcc", "amd": r"(?i)\bhip|rocm|rocblas"}
_MEMORY_FOR_A_COMPILER_KIB = 2 << 20


def build_project(job: Job, build: GitBuild) -> None:
    """Check the project out into the build's `source` folder, and compile it in its `build` folder."""
    if absent := [tool for tool in _BUILD_TOOLS if not shutil.which(tool)]:
        install_packages(job, [*absent, "ca-certificates"])
    source = Path(build.folder, "source")
    output = Path(build.folder, "build")
    check_out(job, build.url, build.ref, source)
    try:
        _configure(job, build, source, output)
    except ProgramFailed as failure:
        # A toolkit is gigabytes, so it is installed only for a project that has just asked for it.
        vendors = [vendor for vendor in build.vendors if _failed_for_lack_of_toolkit(vendor, failure)]
        if not vendors:
            raise
        for vendor in vendors:
            _install_toolkit(job, vendor, source, failure)
        shutil.rmtree(output, ignore_errors=True)
        _configure(job, build, source, output)
    env = {"CMAKE_BUILD_PARALLEL_LEVEL": str(_compilers_at_once())} | _environment(build)
    job.run("building", ["cmake", "--build", output, "--config", "Release"], env)


def _configure(job: Job, build: GitBuild, source: Path, output: Path) -> None:
    defaults = ["-DCMAKE_BUILD_TYPE=Release", f"-DCMAKE_RUNTIME_OUTPUT_DIRECTORY={output}/bin"]
    job.run("configuring", ["cmake", "-S", source, "-B", output, *defaults, *build.args], _environment(build))


def _environment(build: GitBuild) -> dict[str, str]:
    env = {"PATH": search_path()}
    if "amd" in build.vendors and (hipconfig := find_program("hipconfig")):
        compilers = run_program([hipconfig, "-l"], check=False).stdout.strip()
        if Path(compilers, "clang").exists():
            env["HIPCXX"] = f"{compilers}/clang"
            env["HIP_PATH"] = run_program([hipconfig, "-R"], check=False).stdout.strip()
    return env | build.env


def _failed_for_lack_of_toolkit(vendor: str, failure: ProgramFailed) -> bool:
    if find_program(TOOLKIT_PROGRAM[vendor]):
        return False
    return re.search(_TOOLKIT_IN_OUTPUT[vendor], failure.output) is not None


def _install_toolkit(job: Job, vendor: str, source: Path, configure_failure: ProgramFailed) -> None:
    try:
        install_toolkit(job, vendor, source)
    except AgentError as error:
        absence = f"There is no {TOOLKIT_PROGRAM[vendor]} in {TOOLKIT_FOLDERS} or on the PATH"
        raise AgentError(f"{configure_failure}\n  {absence}: {error}") from None


def _compilers_at_once() -> int:
    """One for each core, or fewer if the free memory would not hold them."""
    available = re.search(r"MemAvailable: *(\d+)", Path("/proc/meminfo").read_text())
    if available is None:
        return 1
    cores = len(os.sched_getaffinity(0))
    return max(1, min(cores, int(available[1]) // _MEMORY_FOR_A_COMPILER_KIB))
