"""The real releases, each in an environment of its own. They take about 30 GB, and are kept for the next run.

They are in ~/.cache/hostctl-engines, or in ENGINES_FOLDER.
"""

import json
import os
import re
import sys
from dataclasses import asdict
from pathlib import Path

from tests.lab.system import run
from tests.real_engines.lines import MODEL

FOLDER = Path(os.environ.get("ENGINES_FOLDER") or Path.home() / ".cache/hostctl-engines")
JUDGES = Path(__file__).parent / "judges"
UV = Path(sys.executable).parent / "uv"
# These hold only kernels and renderers, which no check of the arguments calls. Not every index has them.
LEFT_OUT_OF_SGLANG = (
    "sglang-kernel", "sgl-deep-ep", "sgl-deep-gemm", "sgl-deepseek-recipe", "sgl-fa3", "sgl-flash-mla",
    "tml-renderers", "nccl-extensions",
)  # fmt: skip


class Release:
    """An installed engine. `version` is a release's number, or "newest"."""

    def __init__(self, engine, version):
        self.engine = engine
        self.folder = FOLDER / f"{engine}-{version}"
        self.python = self.folder / "bin/python"
        uv = (UV, "--cache-dir", FOLDER / "uvcache")
        if not self.python.exists():
            run(*uv, "venv", "--python", sys.executable, self.folder)
        install = [*uv, "pip", "install", "--python", self.python]
        if engine == "sglang":
            (self.folder / "excludes.txt").write_text("\n".join(LEFT_OUT_OF_SGLANG))
            install += ["--excludes", self.folder / "excludes.txt"]
        if version == "newest":
            run(*install, "--upgrade-package", engine, engine)
        else:
            run(*install, f"{engine}=={version}")
        (self.packages,) = self.folder.glob("lib/python*/site-packages")
        (metadata,) = self.packages.glob(f"{engine}-[0-9]*.dist-info")
        self.version = metadata.name.removesuffix(".dist-info").partition("-")[2]
        self.env = self._environment()

    def errors(self, lines, checkpoint, scratch):
        """Return what the engine says against each command line, or None where it takes it."""
        cases = [asdict(line) for line in lines]
        for case in cases:
            case["words"] = [word.replace(MODEL, str(checkpoint)) for word in case["words"]]
        (scratch / "cases.json").write_text(json.dumps(cases))
        judge = JUDGES / f"judge_{self.engine}.py"
        run(self.python, judge, scratch / "cases.json", scratch / "errors.json", env=self.env)
        return json.loads((scratch / "errors.json").read_text())

    def _environment(self):
        home = self.folder / "home"
        home.mkdir(exist_ok=True)
        self._write_driver(home / "libcuda.so.1")
        path = f"{self.folder}/bin:/usr/bin:/bin"
        return {
            "PATH": path,
            "HOME": str(home),
            "LD_LIBRARY_PATH": str(home),
            "HF_HUB_OFFLINE": "1",
            "DO_NOT_TRACK": "1",
        }

    def _write_driver(self, library):
        """Write a CUDA driver that finds no card, so that the engine's compiled parts can be loaded."""
        compiled = [*self.packages.glob(f"{self.engine}/**/*.so"), self.packages / "torch/lib/libtorch_cuda.so"]
        needed = set(re.findall(r" U (cu[A-Z]\w+)", run("nm", "--dynamic", *compiled)))
        source = "".join(f"int {name}(void) {{ return 100; }}\n" for name in sorted(needed | {"cuInit"}))
        run("gcc", "-shared", "-fPIC", "-Wl,-soname,libcuda.so.1", "-o", library, "-x", "c", "-", input=source)
