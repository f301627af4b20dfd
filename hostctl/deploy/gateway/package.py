"""The zip file that carries the gateway to a host, with the controller's own copy of each library.

Only Python sources go in. Each library falls back on those where its compiled part is missing, so one package serves
any architecture and any Python from 3.10, and the host downloads nothing.
"""

import hashlib
import importlib.util
from functools import cache
from pathlib import Path

import hostctl.agent
from hostctl.errors import HostctlError

_LIBRARIES = (
    "aiohappyeyeballs",
    "aiohttp",
    "aiosignal",
    "async_timeout",
    "attr",
    "frozenlist",
    "idna",
    "multidict",
    "prometheus_client",
    "propcache",
    "typing_extensions",
    "yarl",
)
_MAIN = """\
import os
import sys

# The unit runs this through a link, which an upgrade moves while this version may still import.
sys.path[0] = os.path.realpath(sys.path[0])

from hostctl.agent.gateway.server import main
from hostctl.agent.state.paths import Paths

main(Paths(), predecessor=int(sys.argv[1]) if sys.argv[1:] else None)
"""


@cache
def package_digest() -> str:
    sha = hashlib.sha256()
    for name, content in _files().items():
        sha.update(b"%b %d\n%b" % (name.encode(), len(content), content))
    return sha.hexdigest()[:16]


@cache
def build_package() -> bytes:
    import io
    import zipfile

    buffer = io.BytesIO()
    with zipfile.ZipFile(buffer, "w") as archive:
        for name, content in _files().items():
            archive.writestr(zipfile.ZipInfo(name), content, zipfile.ZIP_DEFLATED)
    return buffer.getvalue()


@cache
def _files() -> dict[str, bytes]:
    agent = Path(hostctl.agent.__file__).parent
    files = {"__main__.py": _MAIN.encode(), "hostctl/__init__.py": b""}
    for path in agent.rglob("*"):
        if path.is_file() and "__pycache__" not in path.parts:
            files[f"hostctl/agent/{path.relative_to(agent).as_posix()}"] = path.read_bytes()
    for library in _LIBRARIES:
        files |= _library_sources(library)
    return dict(sorted(files.items()))


def _library_sources(name: str) -> dict[str, bytes]:
    spec = importlib.util.find_spec(name)
    if spec is None or spec.origin is None:
        raise HostctlError(f"{name}, which the gateway needs, is missing. Install hostctl again.")
    origin = Path(spec.origin)
    if spec.submodule_search_locations is None:
        return {origin.name: origin.read_bytes()}
    folder = origin.parent
    return {path.relative_to(folder.parent).as_posix(): path.read_bytes() for path in folder.rglob("*.py")}
