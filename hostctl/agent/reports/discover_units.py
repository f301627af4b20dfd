"""Reads what a host's owner set up by hand: units, the processes that look like engines, and files. Changes nothing.

Replies hold secrets, in unit texts and argument lists. The controller masks them, and stores none.
"""

import os
import pwd
import re
import socket
from collections.abc import Iterator
from dataclasses import asdict
from pathlib import Path

from hostctl.agent.gpus.drivers import Card, find_card, read_cards
from hostctl.agent.protocol import Json
from hostctl.agent.state.store import read_committed
from hostctl.agent.state.unit_files import FILE_PROPERTIES, digest_of, hand_written_files
from hostctl.agent.system import systemd
from hostctl.agent.system.owners import owner_of
from hostctl.agent.system.processes import all_pids, command_line
from hostctl.agent.system.sockets import listening

LOCAL_FOLDERS = ("/etc/systemd/system", "/run/systemd/system", "/usr/local/lib/systemd/system")
_OTHER_FOLDERS = ("/run/systemd/generator", "/lib/systemd/system", "/usr/lib/systemd/system")
_USER_FOLDERS = (".config/systemd/user", ".config/containers/systemd")
_PROPERTIES = ("ActiveState", "Job", "Transient", "User", *FILE_PROPERTIES)
_MAX_BYTES = 1_000_000


def discover(request: Json) -> Json:
    """`hint` is a pattern for what may be an engine. With `units`, only those are described."""
    hint, declared = re.compile(request["hint"], re.IGNORECASE), request["gpus"]
    reading = read_cards({spec["vendor"] for spec in declared}, discover=True)
    names = {spec["name"]: find_card(spec, reading.cards) for spec in declared}
    processes = list(_processes(hint, reading.cards))
    wanted = request.get("units") or sorted({*_candidates(hint), *filter(None, (each["unit"] for each in processes))})
    shown = {unit["Id"]: unit for unit in systemd.show(wanted, _PROPERTIES).values()}
    records = read_committed()["services"]
    return {
        "hostname": socket.gethostname(),
        "root": os.geteuid() == 0,
        "cards": [
            asdict(card) | {"holders": [], "name": next((name for name in names if names[name] == card), None)}
            for card in reading.cards
        ],
        "problems": [*reading.problems.values(), *filter(None, (card.problem for card in reading.cards))],
        "mounts": _mount_points(),
        "units": [_describe(unit, records) for unit in shown.values() if unit["FragmentPath"].endswith(".service")],
        "processes": processes,
        "other_files": {} if request.get("units") else _other_files(hint, list(shown)),
    }


def read_files(request: Json) -> Json:
    """For each path that exists, where it leads and, if it is a small text file, its text."""
    present = [path for path in request["paths"] if os.path.exists(path)]  # noqa: PTH110 (never raises)
    return {"files": {path: {"real": os.path.realpath(path), "text": _text(Path(path))} for path in present}}


def _describe(unit: dict[str, str], records: dict[str, Json]) -> Json:
    # Those in service.d apply to every unit, hostctl's included.
    drop_ins = [path for path in unit["DropInPaths"].split() if "/service.d/" not in path]
    paths = [unit["FragmentPath"], *(path for path in drop_ins if not Path(path).name.startswith("hostctl-"))]
    try:
        home = pwd.getpwnam(unit["User"] or "root").pw_dir
    except KeyError:
        home = None
    name, texts = unit["Id"].removesuffix(".service"), {path: _text(Path(path)) for path in paths}
    files, record = hand_written_files(name, unit), records.get(name, {})
    return {
        "name": name,
        "running": systemd.is_running(unit),
        "boots": unit["UnitFileState"] == "enabled"
        or (unit["UnitFileState"] == "generated" and _is_wanted(unit["Id"])),
        "switchable": unit["UnitFileState"] in ("enabled", "disabled", "linked"),
        "transient": unit["Transient"] == "yes",
        "home": home,
        "texts": texts,
        "files": files,
        "digest": digest_of(files),
        "is_adopted": bool(record.get("adopted")) and record["adopted"] == digest_of(files),
        # A drop-in that stays, such as a template's, would replace the command of hostctl's unit too.
        "shared_commands": [path for path in paths[1:] if path not in files and "\nExecStart" in (texts[path] or "")],
    }


def _is_wanted(unit: str) -> bool:
    return any(Path(_OTHER_FOLDERS[0]).glob(f"*.wants/{unit}"))


def _candidates(hint: re.Pattern[str]) -> Iterator[str]:
    """Each unit that the owner wrote, and those of packages and generators that mention an engine."""
    templates = set()
    for folder in (*LOCAL_FOLDERS, *_OTHER_FOLDERS):
        for file in Path(folder).glob("*.service"):
            is_local = folder in LOCAL_FOLDERS and not os.path.realpath(file).startswith((*_OTHER_FOLDERS, "/dev/"))
            is_quadlet = folder == _OTHER_FOLDERS[0] and "[X-Container]" in (_text(file) or "")
            if is_local or is_quadlet or hint.search(_text(file) or ""):
                templates.add(file.stem)
                yield from [file.name] * (not file.stem.endswith("@"))
    instances = [link.name for folder in LOCAL_FOLDERS for link in Path(folder).glob("*.wants/*@?*.service")]
    instances += [unit["Id"] for unit in systemd.show_matching(["*@*.service"], [])]
    yield from (name for name in instances if name.partition("@")[0] + "@" in templates)


def _other_files(hint: re.Pattern[str], units: list[str]) -> dict[str, str]:
    """What is no system unit yet: users' own units, and templates without an instance."""
    homes = {user.pw_dir for user in pwd.getpwall() if user.pw_uid == 0 or user.pw_uid >= 1000}
    folders = [Path(home, folder) for home in sorted(homes) for folder in _USER_FOLDERS]
    files = [file for folder in folders if os.access(folder, os.R_OK) for file in sorted(folder.glob("*.*"))]
    used = {unit.partition("@")[0] + "@" for unit in units}
    files += [file for file in Path(LOCAL_FOLDERS[0]).glob("*@.service") if file.stem not in used]
    texts = {str(file): _text(file) or "" for file in files if file.suffix in (".service", ".container")}
    return {path: text for path, text in texts.items() if hint.search(text)}


def _processes(hint: re.Pattern[str], cards: tuple[Card, ...]) -> Iterator[Json]:
    held: dict[int, dict[str | None, int]] = {}
    for card in cards:
        for holder in card.holders:
            held.setdefault(holder.pid, {})[card.pci] = holder.memory_mib or 0
    for pid in all_pids():
        argv = command_line(pid)[:-1]
        if pid != os.getpid() and (pid in held or hint.search(" ".join(argv[:4]))):
            owner = owner_of(pid)
            place = {"unit": owner.system_unit, "kind": owner.kind, "owner": owner.describe()}
            yield {"pid": pid, "argv": argv, "held": held.get(pid, {}), "listening": listening(pid), **place}


def _mount_points() -> list[str]:
    """Those of fstab too, since a disk that is missing now is the very one to wait for."""
    lines = [
        line.split() for table in ("/proc/mounts", "/etc/fstab") for line in (_text(Path(table)) or "").split("\n")
    ]
    points = [fields[1] for fields in lines if fields[1:] and not fields[0].startswith("#")]
    return sorted({point.replace("\\040", " ").rstrip("/") for point in points if point.startswith("/")})


def _text(path: Path) -> str | None:
    try:
        if not path.is_file() or path.stat().st_size > _MAX_BYTES:
            return None
        text = path.read_text(encoding="utf-8-sig", errors="replace")
    except OSError:
        return None
    return None if "\0" in text else text
