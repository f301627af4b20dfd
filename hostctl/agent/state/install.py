"""The unpacked copies of the agent that units and jobs run.

Each copy is named by its digest and never changes. Units call it through one link, so that moving the link brings every
unit's guard and proof up to date without touching the unit.
"""

import shutil
import time
from collections.abc import Iterable
from pathlib import Path
from zipimport import zipimporter

from hostctl.agent.messages.service import ServiceRecord
from hostctl.agent.state.paths import Paths
from hostctl.agent.system.files import flush, make_folder, write_if_changed

# The zip file that this module was imported from, or the folder of an unpacked copy.
ORIGIN = Path(__file__).parents[3]
# A download or a build may still be running from a copy that no unit uses.
_GRACE_S = 24 * 3600
# A unit of format 1 names one copy by its digest. Some such units are never rewritten, as when a person has edited one.
_FORMAT_1_COPIES = "node-*"
_FORWARDER = 'import os\nimport sys\n\nos.execv(sys.executable, [sys.executable, "-I", {link!r}, *sys.argv[1:]])\n'


def install_agent(paths: Paths) -> Path:
    """Unpack and byte-compile the running agent, unless that has been done, and return its folder."""
    target = _own_folder(paths)
    if not target.is_dir():
        _unpack(paths, target)
    return target


def link_agent(paths: Paths, folder: Path) -> None:
    """Make every unit on the host call the agent in this folder."""
    if not _is_linked(paths, folder):
        draft = paths.agents / ".link"
        draft.unlink(missing_ok=True)
        draft.symlink_to(folder.name)
        draft.replace(paths.agent_link)
        flush(paths.agents)
    for copy in paths.agents.glob(_FORMAT_1_COPIES):
        write_if_changed(copy / "__main__.py", _FORWARDER.format(link=str(paths.agent_link)))


def units_call_this_agent(paths: Paths) -> bool:
    folder = _own_folder(paths)
    return folder.is_dir() and _is_linked(paths, folder)


def prune_agents(paths: Paths, records: Iterable[ServiceRecord]) -> None:
    """Remove the copies that nothing calls any more."""
    used = {paths.agent_link.resolve().name}
    for record in records:
        used.update(Path(path).name for path in record.agent_paths)
        if record.hand_over:
            used.update(Path(path).name for path in record.hand_over.agent_paths)
    for folder in [*paths.agents.glob("agent-*"), *paths.agents.glob(_FORMAT_1_COPIES)]:
        if folder.name not in used and time.time() - folder.stat().st_mtime > _GRACE_S:
            shutil.rmtree(folder)


def _is_linked(paths: Paths, folder: Path) -> bool:
    return paths.agent_link.is_symlink() and paths.agent_link.readlink().name == folder.name


def _own_folder(paths: Paths) -> Path:
    if ORIGIN.is_dir():
        digest = (ORIGIN / "DIGEST").read_text()
    else:
        digest = zipimporter(str(ORIGIN)).get_data("DIGEST").decode()
    return paths.agents / f"agent-{digest}"


def _unpack(paths: Paths, target: Path) -> None:
    # These are slow to import, and most calls never need them.
    import compileall
    import tempfile
    import zipfile

    make_folder(paths.agents)
    with tempfile.TemporaryDirectory(dir=paths.agents, prefix=".unpacking-") as scratch:
        copy = Path(scratch, "copy")
        with zipfile.ZipFile(ORIGIN) as bundle:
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
    flush(paths.agents)
