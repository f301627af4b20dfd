"""The zipapp that carries the agent to a host, and both ends of a conversation with it. It knows no transport."""

import hashlib
import importlib.util
import json
import shlex
import sys
from contextlib import suppress
from functools import cache
from pathlib import Path

import hostctl.agent
from hostctl.agent.messages.codec import decode
from hostctl.agent.messages.failure import Failure, describe_failures
from hostctl.agent.protocol import MARK, VERSION, Json
from hostctl.errors import HostctlError, Unreadable
from hostctl.folders import cache_folder

_PACKAGE = "hostctl.agent"
_MAIN = f"import sys\n\nfrom {_PACKAGE}.main import run\n\nrun(sys.argv[1:])\n"

# Reads the bundle from stdin into memory, so that nothing is written to the host's disk. It is one line with no
# single quote, backslash or exclamation mark, so that any login shell passes it on.
BOOTSTRAP = (
    "import os,sys;"
    'sys.version_info<(3,10) and sys.exit("hostctl needs Python 3.10 or later, and found "+sys.version.split()[0]);'
    # The Pythons of uv and conda may be built without os.memfd_create.
    'f=(os if hasattr(os,"memfd_create") else __import__("ctypes").CDLL(None)).memfd_create(b"hostctl",1);'
    "i=sys.stdin.buffer;os.write(f,i.read(int(i.readline())));"
    'sys.path.insert(0,"/proc/self/fd/"+str(f));'
    f"from {_PACKAGE}.main import serve;serve()"
)


class AgentFailed(HostctlError):
    """The host tried, and failed."""


class AgentRefused(AgentFailed):
    """The host changed nothing."""


_ERRORS: dict[str, type[HostctlError]] = {"failed": AgentFailed, "refused": AgentRefused, "unknown": Unreadable}


def bootstrap_command(python: str = "python3") -> str:
    """The shell command to which `payload` is fed. `python` may have arguments, like `/usr/bin/env python3`."""
    return shlex.join([*shlex.split(python), "-I", "-B", "-c", BOOTSTRAP])


def payload(command: str, request: Json, module: str | None = None) -> bytes:
    """All that goes to stdin. A request may hold secrets, so it never travels as an argument."""
    archive, envelope = bundle(), {"command": command, "module": module, "request": request}
    return b"%d\n%b%b\n" % (len(archive), archive, json.dumps(envelope).encode())


def parse_line(line: str) -> Json | None:
    """The message on a marked line; None for noise."""
    mark, _, rest = line.partition(" ")
    version, _, body = rest.partition(" ")
    if mark != MARK or not version.isdigit():
        return None
    if int(version) != VERSION:
        raise Unreadable(f"the host replied in version {version} of hostctl's protocol, not {VERSION}")
    try:
        message: Json = json.loads(body)
    except ValueError:
        raise Unreadable("the host's reply was cut short, so the outcome is unknown") from None
    return message


def result_of(reply: Json) -> Json:
    """The result in a final message, or the host's error, raised."""
    if error := reply.get("error"):
        failures = decode(tuple[Failure, ...], error["failures"])
        raised = _ERRORS[error["kind"]](describe_failures(failures))
        raised.failures = failures
        raise raised
    result: Json = reply["result"]
    return result


def parse_reply(stdout: str, stderr: str = "") -> Json:
    """The result in a finished run's output. Raises AgentRefused, AgentFailed or Unreadable."""
    for message in map(parse_line, stdout.split("\n")):
        if message and "progress" not in message:
            return result_of(message)
    raise Unreadable(f"the host sent no reply: {last_line(stderr) or last_line(stdout) or 'it printed nothing'}")


def last_line(text: str) -> str:
    return text.strip().rpartition("\n")[2].strip()


@cache
def digest() -> str:
    """Of the sources alone, so every controller with this release agrees on it."""
    sha = hashlib.sha256()
    for name, source in _sources().items():
        sha.update(b"%b %d\n%b" % (name.encode(), len(source), source))
    return sha.hexdigest()[:16]


@cache
def bundle() -> bytes:
    """The zipapp. Compiling it takes longer than all the rest of a `status`, so it is kept between runs."""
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


def build() -> bytes:
    """Sources, with bytecode beside them. A host with another Python ignores the bytecode."""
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
    agent = Path(hostctl.agent.__file__).parent
    pynvml = importlib.util.find_spec("pynvml")
    if pynvml is None or pynvml.origin is None:
        raise HostctlError("nvidia-ml-py is missing. Install hostctl again.")
    sources = {f"hostctl/agent/{path.relative_to(agent).as_posix()}": path.read_bytes() for path in agent.rglob("*.py")}
    sources |= {
        "hostctl/__init__.py": b"",
        "__main__.py": _MAIN.encode(),
        "pynvml.py": Path(pynvml.origin).read_bytes(),
    }
    return dict(sorted(sources.items()))


def _checksum(archive: bytes) -> bytes:
    return hashlib.sha256(archive).hexdigest().encode()
