"""One service, wanted against observed, becomes at most one step."""

from dataclasses import dataclass

from hostctl.agent.protocol import Json
from hostctl.agent.state.store import is_own
from hostctl.agent.transaction.journal import AWAIT, INSTALL, RESTART, RETIRE, START, STOP, STOPPING, UPDATE
from hostctl.deploy.plan.differences import differences
from hostctl.deploy.plan.manifest import differs
from hostctl.inventory.model.fleet import DISABLED, ENABLED, RETIRED

REORDERED = "changed the order in which the services on its GPU load"


@dataclass(frozen=True)
class Step:
    kind: str
    manifest: Json
    seen: Json
    changes: tuple[str, ...] = ()
    keeps_unit: bool = False
    """The unit that is on the host stays as it is, whatever the inventory now says."""
    adopts: str | None = None
    """The digest of the hand-written files that it takes over, and leaves in place."""

    @property
    def name(self) -> str:
        return str(self.manifest["name"])

    @property
    def awaits_its_needs(self) -> bool:
        """An adopted unit goes on with its own program and files."""
        return self.manifest["state"] == ENABLED and not self.keeps_unit

    @property
    def stops_something(self) -> bool:
        return self.kind in STOPPING and self.seen["running"]


class Refusal(str):
    """Why the host will not be changed."""


class Note(str):
    """Why nothing is done about a service, though it is not as the inventory says."""


@dataclass(frozen=True)
class Wish:
    restart: bool = False
    overwrite: bool = False
    insists: bool = False
    """It was asked for by name, so that it cannot be left stopped with only a note."""
    has_runtime: bool = True
    lacks: tuple[str, ...] = ()
    """The runtime or model that is yet to be built, downloaded or verified."""


def decide(manifest: Json, seen: Json, wish: Wish) -> Step | Refusal | Note | None:
    if manifest["state"] == RETIRED:
        return _retired(manifest, seen, wish)
    if not manifest["managed"] and not seen["exists"]:
        missing = f"the host has no unit {manifest['name']}.service. Write it, or remove managed: false"
        return Refusal(missing) if manifest["state"] == ENABLED else Note(missing)
    if not manifest["managed"] and manifest["state"] == ENABLED and seen["file_state"].startswith("masked"):
        return Refusal(f"its unit is masked. Run `systemctl unmask {manifest['name']}` on the host")
    return _disabled(manifest, seen, wish) if manifest["state"] == DISABLED else _enabled(manifest, seen, wish)


def _retired(manifest: Json, seen: Json, wish: Wish) -> Step | Note | None:
    if seen["was_retired"] and seen["hand_written"] and not (wish.insists or wish.overwrite):
        return Note(
            f"left as it is: {', '.join(seen['hand_written'])} was written after its retirement. "
            f"Give it managed: false and a state, or remove it with `hostctl retire {manifest['name']}`"
        )
    left = seen["record"] or seen["running"] or seen["boots"] or seen["installed"] or seen["hand_written"]
    return Step(RETIRE, manifest, seen) if left else None


def _disabled(manifest: Json, seen: Json, wish: Wish) -> Step | Refusal | Note | None:
    record, objection = seen["record"], _objection(manifest, seen, wish)
    keeps = bool(record) and manifest["managed"] and bool(objection or record.get("adopted") or not wish.has_runtime)
    if (seen["running"] or seen["boots"] or (record and record["state"] == ENABLED)) and (keeps or not objection):
        return Step(STOP, manifest, seen, keeps_unit=keeps)
    if objection or keeps or not wish.has_runtime:
        return objection
    if not manifest["managed"]:
        return _update(manifest, seen)
    if not is_own(record) or not seen["installed"] or seen["hand_written"]:
        return Step(INSTALL, manifest, seen, _overwritten(seen))
    return Step(INSTALL, manifest, seen, why) if (why := _revised(manifest, seen)) else _update(manifest, seen)


def _enabled(manifest: Json, seen: Json, wish: Wish) -> Step | Refusal | Note | None:
    if objection := _objection(manifest, seen, wish):
        return objection
    why = _revised(manifest, seen)
    if manifest["managed"] and (seen["drift"] or not _is_adopted(seen)):
        why += _overwritten(seen) or ("its unit is not on record",) * (seen["running"] and not seen["record"])
    if seen["hold"] and (why or wish.restart or not seen["running"]):
        return Refusal(seen["hold"]) if wish.insists else Note(f"left as it is: {seen['hold']}")
    if not seen["running"]:
        return Step(START, manifest, seen, why)
    if why or (wish.restart and seen["actual"] != "unhealthy"):
        return Step(RESTART, manifest, seen, why)
    if seen["actual"] == "ready":
        return _update(manifest, seen, () if _is_adopted(seen) else wish.lacks)
    if seen["actual"] == "starting":
        return Step(AWAIT, manifest, seen, keeps_unit=_is_adopted(seen))
    return Step(RESTART, manifest, seen, (f"it is {seen['actual']}: {'; '.join(seen['remarks'][:1])}",))


def _objection(manifest: Json, seen: Json, wish: Wish) -> Refusal | None:
    if not manifest["managed"] or wish.overwrite or (_is_adopted(seen) and not seen["drift"]):
        return None
    files = ", ".join(seen["hand_written"])
    if seen["drift"]:
        return Refusal(
            f"its unit was edited by hand ({files}). Move the edit into the inventory, "
            "then run `hostctl deploy --overwrite`, which keeps a copy"
        )
    if seen["hand_written"] or (seen["exists"] and not seen["installed"] and not is_own(seen["record"])):
        return Refusal(
            f"the host has a unit of this name that hostctl did not write{f' ({files})' * bool(files)}. "
            "Set managed: false, take it over with `hostctl adopt`, or replace it with `hostctl deploy --overwrite`"
        )
    return None


def _revised(manifest: Json, seen: Json) -> tuple[str, ...]:
    """Why the process would be another."""
    record = seen["record"]
    if not manifest["managed"] or not record:
        return ()
    if not record["managed"]:
        return ("it is no longer managed: false",)
    revised = (
        differences(record["settings"], manifest["settings"]) if record["revision"] != manifest["revision"] else []
    )
    same_names = record["settings"].get("secret_names") == manifest["settings"].get("secret_names")
    return (*revised, *["a secret has a new value"] * (same_names and not seen["secrets_match"]))


def _overwritten(seen: Json) -> tuple[str, ...]:
    return tuple(f"replaces the hand-written {path}" for path in seen["hand_written"])


def _update(manifest: Json, seen: Json, lacks: tuple[str, ...] = ()) -> Step | None:
    """What can be put right without a restart."""
    record = seen["record"]
    if record is None:
        return Step(UPDATE, manifest, seen, ("adds hostctl's guard, as a drop-in",))
    changed = [key for key, value in manifest.items() if differs({key: value}, record)]
    reasons = [REORDERED if key == "after" else f"changed {key}" for key in changed]
    reasons += ["a secret has a new value"] * (not seen["secrets_match"])
    reasons += [f"prepares the {label}" for label in lacks]
    reasons += ["enables it at boot"] * (manifest["state"] == ENABLED and seen["boots"] is False)
    reasons += ["puts its missing guard back"] * seen["guard_missing"]
    reasons += ["puts its missing unit back"] * (is_own(record) and not seen["installed"])
    keeps = _is_adopted(seen) and manifest["managed"]
    return Step(UPDATE, manifest, seen, tuple(reasons), keeps_unit=keeps) if reasons else None


def _is_adopted(seen: Json) -> bool:
    return bool(seen["record"] and seen["record"].get("adopted"))
