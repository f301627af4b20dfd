"""Everything that can fail before anything stops. Each check yields what is wrong with one service."""

import grp
import os
import pwd
import subprocess
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass

from hostctl.agent.errors import Refused
from hostctl.agent.gpus.capacity import cards_of, hold_on, shortage, unmounted, vendors_of
from hostctl.agent.gpus.drivers import Reading, read_cards
from hostctl.agent.headers.reports import damage_of
from hostctl.agent.protocol import Json
from hostctl.agent.reports.host_state import HEALTH_TIMEOUT_S, gpu_groups
from hostctl.agent.services.endpoint import Endpoint
from hostctl.agent.services.flag_probe import objections
from hostctl.agent.state.holds import read_holds
from hostctl.agent.state.store import host_port, is_own, unit_name
from hostctl.agent.system.sockets import strangers_on


@dataclass(frozen=True)
class Scene:
    leaving: list[Json]  # The records of what runs now and will be stopped first.
    fellows: list[str]  # The units that are meant to run afterwards.
    reading: Reading

    @property
    def leaving_units(self) -> set[str]:
        return {unit_name(record["name"]) for record in self.leaving}


def preflight(starting: list[Json], leaving: list[Json], fellows: list[str]) -> list[str]:
    """Raises Refused with every fault at once. A check may also yield a Warning, and those are returned."""
    scene = Scene(leaving, [unit_name(name) for name in fellows], read_cards(vendors_of(starting)))
    found = [(record["name"], fault) for record in starting for fault in _faults(record, scene)]
    if faults := [f"{name}: {fault}" for name, fault in found if isinstance(fault, str)]:
        raise Refused("\n".join(faults))
    return [f"{name}: {warning}" for name, warning in found]


def check_updates(running: Iterable[tuple[Json, Json]]) -> None:
    """The old and new records of what is not restarted. Its next start, a rollback too, will be held to the new."""
    faults = []
    for old, new in running:
        added = [mount for mount in new["mounts"] if mount not in old.get("mounts", ())]
        faults += [f"{new['name']}: {mount} is not mounted. Mount it" for mount in unmounted(added)]
        moved = is_own(old or None) and any(old[key] != new[key] for key in ("listen", "port", "probe"))
        if moved and (fault := Endpoint(new).health_fault(HEALTH_TIMEOUT_S)):
            faults.append(f"{new['name']}: {fault}, so its next start would fail. Correct its health, port or listen")
    if faults:
        raise Refused("\n".join(faults))


def _faults(record: Json, scene: Scene) -> Iterator[str | Warning]:
    for check in CHECKS:
        yield from check(record, scene)
    absent = [f"{mount} is not mounted. Mount it" for mount in unmounted(record["mounts"])]
    yield from (absent := absent or (list(_access(record)) if is_own(record) else []))
    if is_own(record) and not absent:
        for check in FILE_CHECKS:
            yield from check(record, scene)


def as_service_user(record: Json) -> Json:
    """What makes `subprocess` run a program with the service's own rights. Raises KeyError for no such user."""
    name = record["user"]
    user = pwd.getpwuid(int(name)) if name.isdigit() else pwd.getpwnam(name)
    groups = [*os.getgrouplist(user.pw_name, user.pw_gid), *(grp.getgrnam(each).gr_gid for each in gpu_groups())]
    for extra in " ".join(
        record["settings"].get("directives", {}).get("Service", {}).get("SupplementaryGroups", ())
    ).split():
        groups.append(int(extra) if extra.isdigit() else grp.getgrnam(extra).gr_gid)
    return {"user": user.pw_uid, "group": user.pw_gid, "extra_groups": groups, "cwd": "/"}


def _access(record: Json) -> Iterator[str]:
    try:
        rights = as_service_user(record)
    except KeyError as error:
        yield f"its user or group does not exist on the host ({error.args[0]}). Create it, or change `user`"
        return
    for path, test, verb in [(record["program"], "-x", "run"), *((file, "-r", "read") for file in record["files"])]:
        if path and not os.path.exists(path):  # noqa: PTH110
            yield f"{path} does not exist. Correct the path"
        elif path and subprocess.run(["test", test, path], check=False, **rights).returncode:
            yield f"the user {record['user']} cannot {verb} {path}. See `namei -l {path}`, or set the service's `user`"


def _gpus(record: Json, scene: Scene) -> Iterator[str]:
    cards, faults = cards_of(record, scene.reading)
    yield from faults
    for gpu, card in cards:
        short = shortage(record, gpu, card, leaving=scene.leaving_units, fellows=scene.fellows)
        if hold := hold_on(gpu, card, read_holds()):
            yield hold
        elif short and (scene.leaving or not short.may_pass):  # With nothing to stop, the guard may as well wait.
            yield short.message


def _port(record: Json, scene: Scene) -> Iterator[str]:
    if port := host_port(record):
        forwarded = not is_own(record) or any(old["port"] == port for old in scene.leaving)
        for stranger in strangers_on(record["listen"], port, scene.leaving_units, forwarded=forwarded)[:1]:
            yield f"port {port} is taken by {stranger}. Stop that, or choose another port"


def _model(record: Json, scene: Scene) -> Iterator[str]:
    return damage_of(record)


def _flags(record: Json, scene: Scene) -> Iterator[str | Warning]:
    for each in objections(record, as_service_user(record)):
        text = f"{each.message}; {each.fix} [{each.code}]"
        yield text if each.is_certain else Warning(text)


Check = Callable[[Json, Scene], Iterator[str | Warning]]
CHECKS: tuple[Check, ...] = (_gpus, _port)
# For hostctl's own units, once their program and model are known to be there and within their user's reach.
FILE_CHECKS: tuple[Check, ...] = (_model, _flags)
