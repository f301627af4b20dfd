"""The zipapp that carries the agent to a host, and the command that starts it there.

The agent is piped to the host's Python and imported from memory, so there is nothing to install first and no module to
pack for each task. A request travels on stdin too, which keeps secrets out of argument lists.

The bundle is most of a call's bytes, and a host that has been deployed to has a copy. So a call is first tried without
it, and any other host costs a second session.
"""

import hashlib
import importlib.util
import os
import shlex
import subprocess
import sys
import threading
from contextlib import suppress
from functools import cache
from pathlib import Path

import hostctl.agent
from hostctl.agent.state.paths import Paths
from hostctl.errors import HostctlError
from hostctl.folders import cache_folder

_PACKAGE = "hostctl.agent"
_MAIN = f"""\
import os
import sys

# Units call the agent through a link, which a change may move to another version while this one still imports.
sys.path[0] = os.path.realpath(sys.path[0])

from {_PACKAGE}.main import run

run(sys.argv[1:])
"""
# The threads of all hosts ask for the bundle at once, and one of them builds it.
_building = threading.Lock()

EMPTY_PREAMBLE = b"0\n"
"""It stands for the bundle on a host that has this agent installed. On any other the exit status is NOT_INSTALLED."""
NOT_INSTALLED = 94

# Reads the bundle from stdin into memory, so that nothing is written to the host's disk. It is one line with no
# single quote, backslash or exclamation mark, so that any login shell passes it on.
_BOOTSTRAP = (
    "import os,sys;"
    'sys.version_info<(3,10) and sys.exit("hostctl needs Python 3.10 or later, and found "+sys.version.split()[0]);'
    # The Pythons of uv and conda may be built without os.memfd_create.
    'f=(os if hasattr(os,"memfd_create") else __import__("ctypes").CDLL(None)).memfd_create(b"hostctl",1);'
    "i=sys.stdin.buffer;n=os.write(f,i.read(int(i.readline())));"
    # A copy that a deploy has installed has bytecode for the host's own Python, which the bundle may not.
    'p="{installed}";'
    f"n or os.path.isdir(p) or sys.exit({NOT_INSTALLED});"
    'sys.path.insert(0,p if os.path.isdir(p) else "/proc/self/fd/"+str(f));'
    f"from {_PACKAGE}.main import serve;serve()"
)


def bootstrap_command(python: str = "python3") -> str:
    """Return the shell command that starts the agent. `python` may have arguments, like `/usr/bin/env python3`."""
    with _building:
        installed = Paths().agents / f"agent-{digest()}"
    return shlex.join([*shlex.split(python), "-I", "-B", "-c", _BOOTSTRAP.format(installed=installed)])


def preamble() -> bytes:
    """Return what `bootstrap_command` reads from stdin before the first call."""
    with _building:
        archive = bundle()
    return b"%d\n%b" % (len(archive), archive)


@cache
def digest() -> str:
    """Return the agent's version: a hash of its sources alone, so that every controller with this release agrees."""
    sha = hashlib.sha256()
    for name, source in _sources().items():
        sha.update(b"%b %d\n%b" % (name.encode(), len(source), source))
    return sha.hexdigest()[:16]


@cache
def bundle() -> bytes:
    """Return the zipapp. Compiling it takes longer than all the rest of a `status`, so it is kept between runs."""
    folder = cache_folder()
    path = folder / f"agent-{digest()}.{sys.implementation.cache_tag}.pyz"
    with suppress(OSError):
        checksum, _, archive = path.read_bytes().partition(b"\n")
        if checksum == _checksum(archive):
            return archive
    archive = build()
    with suppress(OSError):  # A cache that cannot be written only costs time.
        folder.mkdir(mode=0o700, parents=True, exist_ok=True)
        path.write_bytes(_checksum(archive) + b"\n" + archive)
    return archive


def build_in_background() -> subprocess.Popen[bytes]:
    """Start a process that puts the zipapp in the cache. If it fails, `bundle` still builds one."""
    program = f"from {__name__} import bundle; bundle()"
    return subprocess.Popen([sys.executable, "-P", "-c", program], stdin=subprocess.DEVNULL, stderr=subprocess.DEVNULL)


def build() -> bytes:
    """Zip the sources, with bytecode beside them. A host with another Python ignores the bytecode."""
    import io
    import marshal
    import zipfile

    files = {"DIGEST": digest().encode(), **_sources()}
    for name, source in _sources().items():
        # PEP 552: flag 1 is bytecode that is not checked against its source.
        header = importlib.util.MAGIC_NUMBER + (1).to_bytes(4, "little") + importlib.util.source_hash(source)
        files[f"{name}c"] = header + marshal.dumps(compile(source, name, "exec", dont_inherit=True, optimize=0))
    buffer = io.BytesIO()
    with zipfile.ZipFile(buffer, "w") as archive:
        for name, content in sorted(files.items()):
            archive.writestr(zipfile.ZipInfo(name), content, zipfile.ZIP_DEFLATED)
    return buffer.getvalue()


@cache
def _sources() -> dict[str, bytes]:
    agent = str(Path(hostctl.agent.__file__).parent)
    pynvml = importlib.util.find_spec("pynvml")
    if pynvml is None or pynvml.origin is None:
        raise HostctlError("nvidia-ml-py is missing. Install hostctl again.")
    sources = {}
    # Every command reads these for the digest, and pathlib would take three times as long.
    for folder, subfolders, names in os.walk(agent):
        # The gateway's process needs libraries, and travels with them when a deploy installs it.
        subfolders[:] = [name for name in subfolders if name not in ("gateway", "__pycache__")]
        for name in names:
            if name.endswith(".py"):
                with open(f"{folder}/{name}", "rb", buffering=0) as file:  # noqa: PTH123
                    sources[f"hostctl/agent{folder.removeprefix(agent)}/{name}"] = file.read()
    sources |= {
        "hostctl/__init__.py": b"",
        "__main__.py": _MAIN.encode(),
        "pynvml.py": Path(pynvml.origin).read_bytes(),
    }
    return dict(sorted(sources.items()))


def _checksum(archive: bytes) -> bytes:
    return hashlib.sha256(archive).hexdigest().encode()
