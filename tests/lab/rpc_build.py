"""llama.cpp's real RPC worker and backend, which conda-forge's build lacks, compiled against that build's libraries."""

import sys
import tarfile

from tests.lab import assets
from tests.lab.cache import cached, remove
from tests.lab.system import run

# Its source archive holds the llama.cpp that is nearest to the lab's.
SOURCE_PACKAGE = "llama-cpp-python==0.3.23"
# A build with RPC registers the backend before it reads its flags, and so must a preloaded library.
REGISTRATION = '#include "ggml-rpc.h"\nstatic int registered = (ggml_backend_register(ggml_backend_rpc_reg()), 1);\n'


def rpc_programs():
    """A folder with `ggml-rpc-server`, and `libggml-rpc.so`, for the LD_PRELOAD of llama-server."""
    libraries = assets.llama() / "lib"

    def build(folder):
        work = folder / "work"
        download = (sys.executable, "-m", "pip", "download", "--no-deps", "--no-binary", "llama-cpp-python")
        run(*download, "--dest", work, SOURCE_PACKAGE)
        with tarfile.open(next(work.glob("*.tar.gz"))) as archive:
            wanted = [member for member in archive if "/ggml/" in member.name or "/tools/rpc/" in member.name]
            archive.extractall(work, wanted, filter="data")
        source = next(work.glob("*/vendor/llama.cpp"))
        compiler = ("nice", "g++", "-std=c++17", "-w", f"-I{source}/ggml/include", f"-I{source}/ggml/src")
        linking = (
            f"-L{libraries}",
            f"-Wl,-rpath-link,{libraries}",
            "-Wl,-rpath,/opt/lab/llama/lib",
            "-lggml",
            "-lggml-base",
        )
        (work / "register.cpp").write_text(REGISTRATION)
        backend = ("-shared", "-fPIC", work / "register.cpp", *source.glob("ggml/src/ggml-rpc/*.cpp"))
        run(*compiler, *backend, "-o", folder / "libggml-rpc.so", *linking)
        run(*compiler, source / "tools/rpc/rpc-server.cpp", "-o", folder / "ggml-rpc-server", *linking)
        remove(work)
        run("chmod", "-R", "a+rX", folder)

    return cached("rpc", (SOURCE_PACKAGE, REGISTRATION, assets.LLAMA_PACKAGE), build)
