"""The unpacked copy of this code that units call. It is named by its digest and never changed in place."""

from pathlib import Path

from hostctl.agent.system.files import flush

HELPERS = Path("/usr/local/lib/hostctl")
# The zip file that this module was imported from, or the folder of an unpacked copy.
_ORIGIN = Path(__file__).parents[3]


def helper_path(digest: str) -> Path:
    return HELPERS / f"node-{digest}"


def install() -> Path:
    """Unpack and byte-compile the running bundle, unless that has been done."""
    if _ORIGIN.is_dir():
        return _ORIGIN

    import compileall
    import tempfile
    import zipfile

    with zipfile.ZipFile(_ORIGIN) as bundle:
        target = helper_path(bundle.read("DIGEST").decode())
        if target.is_dir():
            return target
        HELPERS.mkdir(parents=True, exist_ok=True)
        HELPERS.chmod(0o755)
        with tempfile.TemporaryDirectory(dir=HELPERS, prefix=".unpacking-") as scratch:
            copy = Path(scratch, "copy")
            bundle.extractall(copy, [name for name in bundle.namelist() if not name.endswith(".pyc")])
            compileall.compile_dir(str(copy), ddir=str(target), quiet=2)  # Python 3.10.0 takes no Path.
            for path in (*copy.rglob("*"), copy):
                path.chmod(0o755 if path.is_dir() else 0o644)
                flush(path)
            try:
                copy.rename(target)
            except OSError:
                if not target.is_dir():  # Otherwise another run got there first.
                    raise
    flush(HELPERS)
    return target
