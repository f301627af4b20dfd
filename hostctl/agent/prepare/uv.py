"""A pip runtime: an environment of its own, made by uv."""

import argparse
import importlib.util
import shutil
import sys
import sysconfig
from collections.abc import Sequence
from pathlib import Path

from hostctl.agent.errors import AgentError
from hostctl.agent.messages.artifacts import PipBuild
from hostctl.agent.prepare.job import Job, ProgramFailed
from hostctl.agent.prepare.packages import install_packages

OWN_UV = Path("/opt/hostctl/uv")
_UV_REQUIREMENT = "uv>=0.8"
_SETTINGS = {
    "UV_PYTHON": sys.executable,
    "UV_CACHE_DIR": "/var/cache/hostctl/uv",
    # The default is in root's home, where the service's user cannot follow.
    "UV_PYTHON_INSTALL_DIR": "/opt/hostctl/python",
    # That user cannot write bytecode either, and would compile every module at every start.
    "UV_COMPILE_BYTECODE": "1",
}


def make_environment(job: Job, build: PipBuild) -> None:
    folder = Path(build.folder)
    uv = shutil.which("uv") or _ensure_own_uv(job, build.args)
    if "git+" in build.requirement and not shutil.which("git"):
        install_packages(job, ["git", "ca-certificates"])
    if build.compiles_kernels:
        _install_compiler(job)
    env = _SETTINGS | build.env
    job.run("making the environment", [uv, "venv", "--no-project", folder], env)
    install = [uv, "pip", "install", "--python", folder / "bin/python", *build.args, "--", build.requirement]
    job.run(f"installing {build.requirement}", install, env)


def _ensure_own_uv(job: Job, pip_args: Sequence[str]) -> Path:
    """Return the path of hostctl's own uv, which is installed the first time."""
    program = OWN_UV / "bin/uv"
    if program.exists():
        return program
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
