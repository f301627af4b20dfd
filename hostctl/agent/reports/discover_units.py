"""Reads what a host's owner set up by hand: units, the processes that look like engines, and files. Changes nothing."""

import os
import pwd
import re
import socket
from collections.abc import Iterable, Iterator
from dataclasses import replace
from itertools import islice
from pathlib import Path

from hostctl.agent.context import Context
from hostctl.agent.gpus.drivers import Card, Reading, find_card, read_cards
from hostctl.agent.handlers import handles
from hostctl.agent.messages.discover import (
    DISCOVER,
    READ_FILES,
    DiscoveredCard,
    DiscoveredProcess,
    DiscoveredUnit,
    DiscoverRequest,
    Discovery,
    FileContent,
    ReadFilesReply,
    ReadFilesRequest,
)
from hostctl.agent.messages.service import GpuSpec
from hostctl.agent.reports.user_units import find_user_unit
from hostctl.agent.state.store import read_committed
from hostctl.agent.state.unit_files import FILE_PROPERTIES, edited_inputs, files_digest, hand_written_files
from hostctl.agent.system import systemd
from hostctl.agent.system.bridges import bridged_user
from hostctl.agent.system.owners import owner_of
from hostctl.agent.system.processes import all_pids, command_line
from hostctl.agent.system.sockets import listening

_ADMIN_FOLDER = "/etc/systemd/system"
_GENERATED_FOLDER = "/run/systemd/generator"
_LOCAL_FOLDERS = (_ADMIN_FOLDER, "/run/systemd/system", "/usr/local/lib/systemd/system")
_PROVIDED_FOLDERS = (_GENERATED_FOLDER, "/lib/systemd/system", "/usr/lib/systemd/system")
_USER_FOLDERS = (".config/systemd/user", ".config/containers/systemd")
_PROPERTIES = ("ActiveState", "Job", "Transient", "User", *FILE_PROPERTIES)
_FIRST_PERSONAL_UID = 1000
_MAX_ENTRIES = 1000
_MAX_BYTES = 1_000_000


@handles(DISCOVER)
def discover(context: Context, request: DiscoverRequest) -> Discovery:
    return discover_with(context, request, read_cards({gpu.vendor for gpu in request.gpus}, discover=True))


def discover_with(context: Context, request: DiscoverRequest, reading: Reading) -> Discovery:
    """Answer the request from a reading of the cards that the caller has made already."""
    pattern = re.compile(request.engine_pattern, re.IGNORECASE)
    processes = tuple(_find_processes(pattern, reading.cards))
    if request.only_unit:
        names = {request.only_unit}
    else:
        names = _find_units(context, pattern) | {process.unit for process in processes if process.unit}
    # Two names may be aliases of one unit.
    units = {unit["Id"]: unit for unit in context.systemd.show(sorted(names), _PROPERTIES).values()}
    with_files = [unit for unit in units.values() if unit["FragmentPath"].endswith(".service")]
    records = read_committed(context.paths).services
    adopted_digests = {name: each.adopted_digest for name, each in records.items() if not edited_inputs(each)}
    described = [_describe_unit(context, unit, adopted_digests) for unit in with_files]
    if request.only_unit and (not described or bridged_user(request.only_unit) is not None):
        found = find_user_unit(context, request.only_unit, _PROPERTIES)
        if found:
            account, unit = found
            described = [_describe_user_unit(account, unit, described[0] if described else None)]
            processes = tuple(_as_part_of(unit["Id"], account.pw_uid, process) for process in processes)
    problems = [*reading.problems.values(), *(card.problem for card in reading.cards if card.problem)]
    return Discovery(
        hostname=socket.gethostname(),
        root=os.geteuid() == 0,
        cards=tuple(_describe_card(card, request.gpus, reading.cards) for card in reading.cards),
        problems=tuple(problem.message for problem in problems),
        mounts=_mount_points(),
        units=tuple(described),
        processes=processes,
        other_files=() if request.only_unit else _find_other_files(pattern, units),
    )


@handles(READ_FILES)
def read_files(context: Context, request: ReadFilesRequest) -> ReadFilesReply:
    # Path.exists raises for a folder that this user may not enter.
    present = [path for path in request.paths if os.path.exists(path)]  # noqa: PTH110
    return ReadFilesReply({path: _describe_file(Path(path)) for path in present})


def _describe_file(path: Path) -> FileContent:
    try:
        entries = sorted(entry.name for entry in islice(path.iterdir(), _MAX_ENTRIES))
    except OSError:
        entries = []
    text = _read_text(path)
    digest = None if text is None else files_digest([str(path)])
    return FileContent(os.path.realpath(path), text, digest, tuple(entries))


def _describe_card(card: Card, declared: Iterable[GpuSpec], cards: tuple[Card, ...]) -> DiscoveredCard:
    return DiscoveredCard(
        name=next((gpu.name for gpu in declared if find_card(gpu, cards) == card), None),
        vendor=card.vendor,
        pci=card.pci,
        model=card.model,
        uuid=card.uuid,
        arch=card.arch,
        unified=card.unified,
        total_mib=card.total_mib,
    )


def _describe_unit(context: Context, unit: dict[str, str], adopted_digests: dict[str, str | None]) -> DiscoveredUnit:
    name = unit["Id"].removesuffix(".service")
    drop_ins = [path for path in unit["DropInPaths"].split() if _is_owners_drop_in(path)]
    texts = {path: _read_text(Path(path)) for path in (unit["FragmentPath"], *drop_ins)}
    files = hand_written_files(context.paths, name, unit)
    digest = files_digest(files)
    return DiscoveredUnit(
        name=name,
        running=systemd.is_running(unit),
        boots=_boots(unit),
        switchable=unit["UnitFileState"] in ("enabled", "disabled", "linked"),
        transient=unit["Transient"] == "yes",
        home=_home_folder(unit["User"] or "root"),
        texts=texts,
        files=files,
        digest=digest,
        is_adopted=digest is not None and digest == adopted_digests.get(name),
        shared_commands=tuple(path for path in drop_ins if path not in files and "\nExecStart" in (texts[path] or "")),
    )


def _describe_user_unit(
    account: pwd.struct_passwd, unit: dict[str, str], bridge: DiscoveredUnit | None
) -> DiscoveredUnit:
    drop_ins = [path for path in unit["DropInPaths"].split() if _is_owners_drop_in(path)]
    texts = {path: _read_text(Path(path)) for path in (unit["FragmentPath"], *drop_ins)}
    if bridge:
        boots = bridge.boots or unit["UnitFileState"] == "enabled"
        return replace(bridge, boots=boots, user=account.pw_name, home=account.pw_dir, texts=texts)
    return DiscoveredUnit(
        name=unit["Id"].removesuffix(".service"),
        running=systemd.is_running(unit),
        boots=unit["UnitFileState"] == "enabled",
        switchable=unit["UnitFileState"] != "generated",
        transient=unit["Transient"] == "yes",
        home=account.pw_dir,
        user=account.pw_name,
        texts=texts,
    )


def _as_part_of(user_unit: str, uid: int, process: DiscoveredProcess) -> DiscoveredProcess:
    owner = owner_of(process.pid)
    return replace(process, unit=user_unit) if (owner.unit, owner.uid) == (user_unit, uid) else process


def _is_owners_drop_in(path: str) -> bool:
    """Those in service.d do not count, since they apply to every unit, hostctl's included."""
    return "/service.d/" not in path and not Path(path).name.startswith("hostctl-")


def _boots(unit: dict[str, str]) -> bool:
    if unit["UnitFileState"] == "generated":
        return any(Path(_GENERATED_FOLDER).glob(f"*.wants/{unit['Id']}"))
    return unit["UnitFileState"] == "enabled"


def _home_folder(user: str) -> str | None:
    try:
        return pwd.getpwnam(user).pw_dir
    except KeyError:
        return None


def _find_units(context: Context, pattern: re.Pattern[str]) -> set[str]:
    """Return each unit that the owner wrote, and those of packages and generators that mention an engine."""
    files = [file for folder in (*_LOCAL_FOLDERS, *_PROVIDED_FOLDERS) for file in Path(folder).glob("*.service")]
    names = {file.name for file in files if _may_start_an_engine(file, pattern)}
    templates = {name for name in names if name.endswith("@.service")}
    instances = [link.name for folder in _LOCAL_FOLDERS for link in Path(folder).glob("*.wants/*@?*.service")]
    instances += [unit["Id"] for unit in context.systemd.show_matching(["*@*.service"], [])]
    return (names - templates) | {name for name in instances if _template_name(name) in templates}


def _may_start_an_engine(file: Path, pattern: re.Pattern[str]) -> bool:
    folder = str(file.parent)
    is_masked_or_provided = os.path.realpath(file).startswith((*_PROVIDED_FOLDERS, "/dev/"))
    if folder in _LOCAL_FOLDERS and not is_masked_or_provided:
        return True
    text = _read_text(file) or ""
    is_quadlet = folder == _GENERATED_FOLDER and "[X-Container]" in text
    return is_quadlet or bool(pattern.search(text))


def _template_name(instance: str) -> str:
    return instance.partition("@")[0] + "@.service"


def _find_other_files(pattern: re.Pattern[str], units: Iterable[str]) -> tuple[str, ...]:
    """Return what is no system unit yet: users' own units, and templates without an instance."""
    homes = {user.pw_dir for user in pwd.getpwall() if user.pw_uid == 0 or user.pw_uid >= _FIRST_PERSONAL_UID}
    files = [file for home in sorted(homes) for file in _user_unit_files(Path(home))]
    used_templates = {_template_name(unit) for unit in units}
    files += [file for file in Path(_ADMIN_FOLDER).glob("*@.service") if file.name not in used_templates]
    unit_files = [file for file in files if file.suffix in (".service", ".container")]
    return tuple(str(file) for file in unit_files if pattern.search(_read_text(file) or ""))


def _user_unit_files(home: Path) -> Iterator[Path]:
    """A link that leads out of the home is not followed, or its user could have root read any file."""
    for folder in _USER_FOLDERS:
        if os.access(home / folder, os.R_OK):
            for file in sorted((home / folder).glob("*.*")):
                if Path(os.path.realpath(file)).is_relative_to(os.path.realpath(home)):
                    yield file


def _find_processes(pattern: re.Pattern[str], cards: tuple[Card, ...]) -> Iterator[DiscoveredProcess]:
    held_mib: dict[int, dict[str, int]] = {}
    for card in cards:
        for holder in card.holders:
            held_mib.setdefault(holder.pid, {})[card.pci or "an unknown address"] = holder.memory_mib or 0
    for pid in all_pids():
        argv = command_line(pid)[:-1]
        if pid == os.getpid() or not (pid in held_mib or pattern.search(" ".join(argv[:4]))):
            continue
        owner = owner_of(pid)
        yield DiscoveredProcess(
            pid=pid,
            argv=tuple(argv),
            held_mib=held_mib.get(pid, {}),
            listening=tuple(listening(pid)),
            unit=owner.system_unit,
            is_in_container=owner.kind == "container",
            is_in_user_unit=owner.kind == "user-unit",
            owner=owner.describe(),
        )


def _mount_points() -> tuple[str, ...]:
    """Those of fstab count too, since a disk that is missing now is the very one to wait for."""
    points = set()
    for table in ("/proc/mounts", "/etc/fstab"):
        for line in (_read_text(Path(table)) or "").split("\n"):
            fields = line.split()
            if len(fields) > 1 and not fields[0].startswith("#") and fields[1].startswith("/"):
                points.add(fields[1].replace("\\040", " ").rstrip("/"))
    return tuple(sorted(points))


def _read_text(path: Path) -> str | None:
    """Return None for all but a small text file that this user may read."""
    try:
        if not path.is_file() or path.stat().st_size > _MAX_BYTES:
            return None
        text = path.read_text(encoding="utf-8-sig", errors="replace")
    except OSError:
        return None
    return None if "\0" in text else text
