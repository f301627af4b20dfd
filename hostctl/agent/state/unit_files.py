"""Where units live, and telling hostctl's own from what a person wrote."""

import hashlib
import json
from pathlib import Path

from hostctl.agent.protocol import Json
from hostctl.agent.state.store import is_own, unit_name
from hostctl.agent.system.files import text_of

# Below /etc in systemd's search path, so that `systemctl mask` and `systemctl edit --full` work.
LASTING = Path("/usr/local/lib/systemd/system")
# Above /etc, so that a candidate can stand in for a hand-written unit. A boot empties it.
CANDIDATES = Path("/run/systemd/system.control")
FILE_PROPERTIES = ("FragmentPath", "SourcePath", "DropInPaths", "UnitFileState")
_MARKER = "# Managed by hostctl: change the inventory, not this file. Format 1, sha256 "
_HAND_FOLDERS = ("/etc/", "/usr/local/", "/run/systemd/system/")


def marked(body: str) -> str:
    return f"{_MARKER}{hashlib.sha256(body.encode()).hexdigest()[:16]}\n{body}"


def is_intact(text: str | None) -> bool:
    return text is not None and text == marked(text.partition("\n")[2])


def lasting_path(service: str) -> Path:
    return LASTING / unit_name(service)


def guard_drop_in(service: str) -> Path:
    return LASTING / f"{unit_name(service)}.d" / "hostctl-guard.conf"


def hand_written_files(service: str, unit: dict[str, str]) -> list[str]:
    """The files that a person wrote or edited for this one unit. Packages' files and templates are left out."""
    name, lasting = unit_name(service), lasting_path(service)
    # A unit that was linked in from elsewhere is shown by its target, and it is the link that must go.
    fragments = [path for folder in ("/etc", "/run") if (path := Path(folder, "systemd/system", name)).is_symlink()]
    fragments += [Path(unit["FragmentPath"])] * (Path(unit.get("FragmentPath", "")).name == name and not fragments)
    paths = [path for path in dict.fromkeys([*fragments, lasting]) if path != lasting or _is_edited(lasting)]
    paths += [Path(unit["SourcePath"])] * (unit.get("UnitFileState") == "generated" and bool(unit.get("SourcePath")))
    drop_ins = map(Path, unit.get("DropInPaths", "").split())
    paths += [path for path in drop_ins if path.parent.name == f"{name}.d" and not path.name.startswith("hostctl-")]
    return [str(path) for path in paths if str(path).startswith(_HAND_FOLDERS)]


def digest_of(paths: list[str]) -> str | None:
    """None if this user may not read them."""
    try:
        return hashlib.sha256(json.dumps([(path, text_of(Path(path))) for path in paths]).encode()).hexdigest()[:16]
    except OSError:
        return None


def drift_of(record: Json | None, hand_written: list[str]) -> str | None:
    if record and record.get("adopted") and digest_of(hand_written) not in (None, record["adopted"]):
        return f"edited by hand since it was adopted, in {', '.join(hand_written) or 'its unit'}"
    if record is None or not is_own(record) or not hand_written:
        return None
    return f"edited by hand in {', '.join(hand_written)}"


def _is_edited(path: Path) -> bool:
    return path.exists() and not is_intact(text_of(path))
