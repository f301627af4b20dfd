"""An earlier release, installed from this repository's history. By default it is the one that stored format 1."""

import sys
import tempfile
from functools import partial
from pathlib import Path

from tests.lab.cache import cached
from tests.lab.system import REPOSITORY, run

COMMIT = "bef51b5eda752838843cca2ee4033b9fdc1c077f"


def install_release(folder, commit=COMMIT):
    """Install it into a new environment in `folder`, and return the folder of its programs."""
    wheels = cached(f"release-{commit[:7]}-wheels", (commit, sys.version), partial(_build_wheels, commit))
    uv = Path(sys.executable).with_name("uv")
    run(uv, "venv", "--no-project", "--python", sys.executable, folder)
    offline = ["--no-index", "--no-cache", "--find-links", wheels]
    run(uv, "pip", "install", "--python", folder / "bin/python", *offline, "homelab-hostctl")
    return folder / "bin"


def _build_wheels(commit, folder):
    """Build its wheel, and fetch those of its dependencies at the versions that it pinned."""
    with tempfile.TemporaryDirectory() as source:
        run("git", "-C", REPOSITORY, "archive", "--output", f"{source}/source.tar", commit)
        run("tar", "--extract", "--file", "source.tar", cwd=source)
        pins = f"{source}/constraints.txt"
        run(sys.executable, "-m", "pip", "wheel", "--constraint", pins, "--wheel-dir", folder, source)
