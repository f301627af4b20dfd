"""A pip runtime: an environment of its own, made by uv."""

import argparse
import importlib.util
import shutil
import sys
import sysconfig
from pathlib import Path

from hostctl.agent.errors import AgentError
from hostctl.agent.prepare import packages
from hostctl.agent.prepare.progress import Job, ProgramFailed
from hostctl.agent.protocol import Json

OWN_UV = Path("/opt/hostctl/uv")
_REQUIREMENT = "uv>=0.8"
_SETTINGS = {
    "UV_PYTHON": sys.executable,
    "UV_CACHE_DIR": "/var/cache/hostctl/uv",
    # The default is in root's home, where the service's user cannot follow.
    "UV_PYTHON_INSTALL_DIR": "/opt/hostctl/python",
    # That user cannot write bytecode either, and would compile every module at every start.
    "UV_COMPILE_BYTECODE": "1",
}


def make_environment(job: Job, need: Json, folder: Path) -> None:
    uv = shutil.which("uv") or _own_uv(job, need["args"])
    if "git+" in need["requirement"] and not shutil.which("git"):
        packages.install(job, ["git", "ca-certificates"])
    if need["compiles_kernels"]:
        _install_compiler(job)
    env = _SETTINGS | need["env"]
    job.run("making the environment", [uv, "venv", "--no-project", folder], env)
    install = [uv, "pip", "install", "--python", folder / "bin/python", *need["args"], "--", need["requirement"]]
    job.run(f"installing {need['requirement']}", install, env)


def _own_uv(job: Job, pip_args: list[str]) -> Path:
    program = OWN_UV / "bin/uv"
    if program.exists():
        return program
    if importlib.util.find_spec("ensurepip") is None:
        packages.install(job, ["python3-venv", "ca-certificates"])
    job.run("making a place for uv", [sys.executable, "-m", "venv", "--clear", OWN_UV])
    pip = [f"{OWN_UV}/bin/pip", "install", "--no-cache-dir", "--disable-pip-version-check", "--retries=2"]
    try:
        job.run("installing uv", [*pip, "--only-binary=:all:", *sources(pip_args), _REQUIREMENT])
    except ProgramFailed as failure:
        advice = "Install uv on the host, or give `pip_args` an index or a --find-links folder that has it."
        raise AgentError(f"{failure}\n  {advice}") from None
    return program


def sources(pip_args: list[str]) -> list[str]:
    """Where these arguments of uv's say that packages are, in pip's words. An index may be torch's, and lack uv."""
    parser = argparse.ArgumentParser(add_help=False, allow_abbrev=False)
    indexes = ("-i", "--index", "--index-url", "--default-index", "--extra-index-url")
    parser.add_argument(*indexes, dest="indexes", nargs="?", action="append", default=[])
    parser.add_argument("-f", "--find-links", nargs="?", action="append", default=[])
    parser.add_argument("--no-index", "--offline", action="store_true")
    given, _ = parser.parse_known_args(pip_args)
    return [
        *(f"--extra-index-url={url}" for url in given.indexes),
        *(f"--find-links={place}" for place in given.find_links),
        *(["--no-index"] if given.no_index else []),
    ]


def _install_compiler(job: Job) -> None:
    """Triton compiles a C module as the engine starts. Not every model needs it, so the start has the last word."""
    if shutil.which("g++") and Path(sysconfig.get_path("include"), "Python.h").exists():
        return
    try:
        packages.install(job, ["g++", "python3-dev"])
    except AgentError as error:
        job.warn(f"the engine may need a compiler as it starts: {error}")
