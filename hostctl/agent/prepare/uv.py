"""A pip runtime: an environment of its own, made by uv."""

import argparse
import importlib.util
import re
import shutil
import sys
import sysconfig
from collections.abc import Mapping, Sequence
from pathlib import Path

from hostctl.agent.errors import AgentError
from hostctl.agent.messages.artifacts import BuildStep, PipBuild
from hostctl.agent.prepare.job import Job, ProgramFailed
from hostctl.agent.prepare.packages import install_packages
from hostctl.agent.prepare.toolkits import cuda_package, find_program, search_path
from hostctl.agent.system.programs import run_program

OWN_UV = Path("/opt/hostctl/uv")
# An older one refuses a pre-release that a dependency asks for.
_OLDEST_UV = (0, 12)
_UV_REQUIREMENT = "uv>=0.12"
_SETTINGS = {
    "UV_PYTHON": sys.executable,
    "UV_CACHE_DIR": "/var/cache/hostctl/uv",
    # The default is in root's home, where the service's user cannot follow.
    "UV_PYTHON_INSTALL_DIR": "/opt/hostctl/python",
    # That user cannot write bytecode either, and would compile every module at every start.
    "UV_COMPILE_BYTECODE": "1",
}


def make_environment(job: Job, build: PipBuild) -> None:
    python = Path(build.folder, "bin/python")
    uv = _find_uv(job, build.args)
    if "git+" in build.requirement and not shutil.which("git"):
        install_packages(job, ["git", "ca-certificates"])
    if build.compiles_kernels:
        _install_compiler(job)
    env = _SETTINGS | build.env
    _make_venv(job, uv, build, env)
    install: list[str | Path] = [uv, "pip", "install", "--python", python, *build.args, "--", build.requirement]
    job.run(f"installing {build.requirement}", install, env)
    # A step may run the environment's programs, and install more with uv.
    env["PATH"] = f"{python.parent}:{uv.parent}:{search_path()}"
    for step in build.steps:
        _run_step(job, python, step, env)
    if build.compiles_kernels and "CUDA_HOME" not in build.env and not find_program("nvcc"):
        _install_nvcc(job, python)


def _make_venv(job: Job, uv: Path, build: PipBuild, env: Mapping[str, str]) -> None:
    """Use the host's Python if it will do. Otherwise uv finds a better one, or downloads it."""
    command: list[str | Path] = [uv, "venv", "--no-project", build.folder]
    own = f"{sys.version_info.major}.{sys.version_info.minor}"
    if build.pythons and own not in build.pythons and "UV_PYTHON" not in build.env:
        wanted = build.pythons[0]
        try:
            job.run(f"making the environment, with Python {wanted}", command, {**env, "UV_PYTHON": wanted})
            return
        except ProgramFailed:
            job.warn(f"uv could not get Python {wanted}, so it has the host's {own}, which the engine may refuse")
    job.run("making the environment", command, env)


def _run_step(job: Job, python: Path, step: BuildStep, env: Mapping[str, str]) -> None:
    try:
        # With -I, nothing is imported from the folder that the job runs in.
        job.run(step.title, [python, "-I", *step.arguments], {**env, **step.env})
    except ProgramFailed as failure:
        if step.is_required:
            raise AgentError(f"{failure}\n  {step.advice}") from None
        job.warn(f"{step.title} failed. {step.advice}")


def _find_uv(job: Job, pip_args: Sequence[str]) -> Path:
    """Return a uv that is new enough: root's, or hostctl's own. An older one is used only if no other can be had."""
    found = [Path(place) for place in (shutil.which("uv"), OWN_UV / "bin/uv") if place and Path(place).exists()]
    for program in found:
        if _uv_version(program) >= _OLDEST_UV:
            return program
    try:
        return _install_own_uv(job, pip_args)
    except AgentError:
        if not found:
            raise
    job.warn(f"no newer uv could be installed, and {found[0]} may refuse a package that needs a pre-release")
    return found[0]


def _uv_version(program: Path) -> tuple[int, ...]:
    found = re.search(r"(\d+)\.(\d+)", run_program([str(program), "--version"], check=False).stdout)
    return tuple(map(int, found.groups())) if found else ()


def _install_own_uv(job: Job, pip_args: Sequence[str]) -> Path:
    program = OWN_UV / "bin/uv"
    if not program.exists():
        if importlib.util.find_spec("ensurepip") is None:
            install_packages(job, ["python3-venv", "ca-certificates"])
        job.run("making a place for uv", [sys.executable, "-m", "venv", "--clear", OWN_UV])
    pip = [f"{OWN_UV}/bin/pip", "install", "--no-cache-dir", "--disable-pip-version-check", "--retries=2"]
    try:
        job.run("installing uv", [*pip, "--only-binary=:all:", *index_options(pip_args), _UV_REQUIREMENT])
    except ProgramFailed as failure:
        advice = "Install uv on the host, or give `pip_args` an index or a --find-links folder that has it."
        raise AgentError(f"{failure}\n  {advice}") from None
    return program


def index_options(pip_args: Sequence[str]) -> list[str]:
    """Return pip's options for the places where these arguments of uv's look for packages.

    Every index becomes an extra one, since it may be torch's, which lacks uv.
    """
    parser = argparse.ArgumentParser(add_help=False, allow_abbrev=False)
    indexes = ("-i", "--index", "--index-url", "--default-index", "--extra-index-url")
    parser.add_argument(*indexes, dest="indexes", nargs="?", action="append", default=[])
    parser.add_argument("-f", "--find-links", nargs="?", action="append", default=[])
    parser.add_argument("--no-index", "--offline", action="store_true")
    given, _ = parser.parse_known_args(pip_args)
    options = [f"--extra-index-url={url}" for url in given.indexes]
    options += [f"--find-links={place}" for place in given.find_links]
    if given.no_index:
        options.append("--no-index")
    return options


def _install_compiler(job: Job) -> None:
    """Install what Triton compiles a C module with as the engine starts. Not every model needs it, so it only warns."""
    if shutil.which("g++") and Path(sysconfig.get_path("include"), "Python.h").exists():
        return
    try:
        install_packages(job, ["g++", "python3-dev"])
    except AgentError as error:
        job.warn(f"the engine may need a compiler as it starts: {error}")


def _install_nvcc(job: Job, python: Path) -> None:
    """Install the toolkit of the environment's own CUDA. A distribution's is too old for these kernels."""
    asked = run_program([str(python), "-I", "-c", "import torch; print(torch.version.cuda)"], check=False)
    cuda = re.fullmatch(r"(\d+)\.(\d+)", asked.stdout.strip())
    if cuda is None:
        return
    try:
        install_packages(job, [cuda_package(*cuda.groups())])
    except AgentError as error:
        job.warn(f"there is no nvcc, without which an FP8 cache and many models fail as they start: {error}")
