"""A git runtime: one commit of a CMake project, built for the service's cards."""

import os
import re
import shutil
from contextlib import suppress
from pathlib import Path

from hostctl.agent.errors import AgentError
from hostctl.agent.prepare import packages
from hostctl.agent.prepare.progress import Job, ProgramFailed
from hostctl.agent.protocol import Json
from hostctl.agent.system.programs import run_program

_PACKAGE_OF = {"git": "git", "cmake": "cmake", "make": "make", "g++": "g++"}
_TOOLKIT_PROGRAMS = "/usr/local/cuda/bin:/opt/rocm/bin"
_COMPILER = {"nvidia": "nvcc", "amd": "hipconfig"}
_MISSES_TOOLKIT = {"nvidia": r"(?i)cuda|nvcc", "amd": r"(?i)\bhip|rocm|rocblas"}
_MEMORY_FOR_A_COMPILER_KIB = 2 << 20
_NEVER_ASK = {"GIT_TERMINAL_PROMPT": "0"}


def make_build(job: Job, need: Json, folder: Path) -> None:
    if absent := [package for program, package in _PACKAGE_OF.items() if not shutil.which(program)]:
        packages.install(job, [*absent, "ca-certificates"])
    source, build = folder / "source", folder / "build"
    _check_out(job, need["url"], need["ref"], source)
    try:
        _configure(job, need, source, build)
    except ProgramFailed as failure:
        # A toolkit is gigabytes, so it is installed only for a project that has just asked for it.
        lacking = [vendor for vendor in need["vendors"] if not _find(_COMPILER[vendor])]
        if not (asked := [vendor for vendor in lacking if re.search(_MISSES_TOOLKIT[vendor], failure.output)]):
            raise
        for vendor in asked:
            _install_toolkit(job, vendor, failure)
        shutil.rmtree(build, ignore_errors=True)
        _configure(job, need, source, build)
    env = {"CMAKE_BUILD_PARALLEL_LEVEL": str(_compilers_at_once())} | _environment(need)
    job.run("building", ["cmake", "--build", build, "--config", "Release"], env)


def _check_out(job: Job, url: str, ref: str, source: Path) -> None:
    # Root may read a repository on this host that is another user's.
    local = (
        ["--no-local", "--upload-pack=git -c safe.directory=* upload-pack"] if url.startswith(("/", "file:")) else []
    )
    # With every commit, since a short hash cannot be fetched by name, and llama.cpp counts them for its version.
    clone = ["git", "clone", "--filter=blob:none", "--no-checkout", *local]
    job.run(f"cloning {url}", [*clone, "--", url, source], _NEVER_ASK)
    git = ["git", "-C", str(source)]
    if local:
        run_program([*git, "config", "remote.origin.uploadpack", local[1].partition("=")[2]])
    commit = _commit_of(git, ref) or _commit_of(git, f"origin/{ref}")
    if commit is None:
        try:
            job.run(f"fetching {ref}", [*git, "fetch", "origin", ref], _NEVER_ASK)
        except ProgramFailed as failure:
            raise AgentError(f"{url} has no tag, branch or commit {ref}. Correct `ref`.{failure.output}") from None
    job.run(f"checking out {ref}", [*git, "checkout", "--detach", commit or "FETCH_HEAD"], _NEVER_ASK)
    if (source / ".gitmodules").exists():
        job.run("fetching submodules", [*git, "submodule", "update", "--init", "--recursive"], _NEVER_ASK)


def _commit_of(git: list[str], name: str) -> str | None:
    return run_program([*git, "rev-parse", "--verify", "-q", f"{name}^{{commit}}"], check=False).stdout.strip() or None


def _configure(job: Job, need: Json, source: Path, build: Path) -> None:
    defaults = ["-DCMAKE_BUILD_TYPE=Release", f"-DCMAKE_RUNTIME_OUTPUT_DIRECTORY={build}/bin"]
    job.run("configuring", ["cmake", "-S", source, "-B", build, *defaults, *need["args"]], _environment(need))


def _environment(need: Json) -> dict[str, str]:
    env = {"PATH": _search_path()}
    if "amd" in need["vendors"] and (hipconfig := _find("hipconfig")):
        compilers, root = (run_program([hipconfig, flag], check=False).stdout.strip() for flag in ("-l", "-R"))
        if Path(compilers, "clang").exists():
            env |= {"HIPCXX": f"{compilers}/clang", "HIP_PATH": root}
    return {**env, **need["env"]}


def _search_path() -> str:
    return f"{_TOOLKIT_PROGRAMS}:{os.environ['PATH']}"


def _find(program: str) -> str | None:
    return shutil.which(program, path=_search_path())


def _install_toolkit(job: Job, vendor: str, asked: ProgramFailed) -> None:
    try:
        packages.install(job, *_toolkits(vendor))
    except AgentError as error:
        raise AgentError(
            f"{asked}\n  There is no {_COMPILER[vendor]} in {_TOOLKIT_PROGRAMS} or on the PATH: {error}"
        ) from None


def _toolkits(vendor: str) -> list[list[str]]:
    """The vendor's own packages, then the distribution's."""
    if vendor == "amd":
        return [["rocm-hip-sdk"], ["hipcc", "libhipblas-dev", "librocblas-dev"]]
    import pynvml

    choices = [["nvidia-cuda-toolkit"]]
    with suppress(pynvml.NVMLError):
        pynvml.nvmlInit()
        newest = pynvml.nvmlSystemGetCudaDriverVersion()  # What a newer toolkit builds, this driver cannot run.
        choices.insert(0, [f"cuda-toolkit-{newest // 1000}-{newest % 1000 // 10}"])
    return choices


def _compilers_at_once() -> int:
    available = re.search(r"MemAvailable: *(\d+)", Path("/proc/meminfo").read_text())
    room = int(available[1]) // _MEMORY_FOR_A_COMPILER_KIB if available else 1
    return max(1, min(len(os.sched_getaffinity(0)), room))
