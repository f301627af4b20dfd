"""What the lab fetches or compiles once: the real llama.cpp, a real model, the simulation's programs, wheels."""

import asyncio
import shutil
import sys
import tomllib
import zipfile

from tests.lab.cache import cached
from tests.lab.system import REPOSITORY, SOURCE, run

LLAMA_PACKAGE = "llama.cpp ==9222 cpu*"
COMPOSE_PACKAGE = "docker-compose ==5.5.1"
MODEL_REPOSITORY = "HuggingFaceTB/SmolLM2-135M-Instruct"


def llama():
    return conda_package("llama", LLAMA_PACKAGE)


def compose():
    return conda_package("compose", COMPOSE_PACKAGE)


def conda_package(name, package):
    def build(folder):
        import rattler

        async def install():
            machine = rattler.VirtualPackage.detect()
            records = await rattler.solve(["conda-forge"], [package], virtual_packages=machine)
            await rattler.install(records, folder, cache_dir=folder / "downloads", show_progress=False)

        asyncio.run(install())
        shutil.rmtree(folder / "downloads")
        run("chmod", "-R", "a+rX", folder)

    return cached(name, package, build)


def models():
    def build(folder):
        from tests.lab.smollm import convert

        convert(MODEL_REPOSITORY, folder / "small.gguf")
        run("chmod", "-R", "a+rX", folder)

    return cached("models", MODEL_REPOSITORY, build)


def programs():
    sources = sorted(path for path in (SOURCE / "gpusim").iterdir() if path.is_file())

    def build(folder):
        for source in sources:
            shutil.copy(source, folder)
        compiler = ("gcc", "-std=c11", "-O1", "-Wall")
        run(*compiler, "-shared", "-fPIC", "-o", folder / "libnvidia-ml.so.1", folder / "nvml.c")
        # Static, so that it runs in any container image.
        run(*compiler, "-static", "-o", folder / "hold", folder / "hold.c")
        run("chmod", "-R", "a+rX", folder)

    return cached("programs", [source.read_bytes() for source in sources], build)


def wheelhouse():
    """The pinned packages that building and installing hostctl need, so that the packaging tests need no index."""
    project = tomllib.loads((REPOSITORY / "pyproject.toml").read_text())
    wanted = ["pip", *project["build-system"]["requires"], *project["project"]["dependencies"]]
    pins = REPOSITORY / "constraints.txt"
    download = (sys.executable, "-m", "pip", "download", "--constraint", pins, *wanted, "--dest")
    return cached("wheels", (wanted, pins.read_text(), sys.version), lambda folder: run(*download, folder))


def uv():
    """uv's wheel, for a host to install, and its program, for a host that is to have it already."""
    pins = REPOSITORY / "constraints.txt"

    def build(folder):
        run(sys.executable, "-m", "pip", "download", "--constraint", pins, "uv", "--dest", folder)
        with zipfile.ZipFile(next(folder.glob("*.whl"))) as wheel:
            program = next(name for name in wheel.namelist() if name.endswith("/scripts/uv"))
            (folder / "uv").write_bytes(wheel.read(program))
        run("chmod", "-R", "a+rx", folder)

    return cached("uv", [pin for pin in pins.read_text().split() if pin.startswith("uv==")], build)


def ssh_key():
    return (
        cached("key", "ed25519", lambda folder: run("ssh-keygen", "-t", "ed25519", "-N", "", "-f", folder / "id"))
        / "id"
    )


def mounts():
    return {"/opt/lab/llama": llama(), "/opt/lab/models": models(), "/opt/lab/bin": programs(), "/opt/lab/uv": uv()}
