"""Whether a service may have its GPUs now. The guard asks at each start, and a change before it stops anything."""

import ipaddress
import os
from collections.abc import Collection, Iterable
from dataclasses import dataclass
from pathlib import Path

from hostctl.agent.gpus.drivers import Card, Reading, find_card, why_missing
from hostctl.agent.protocol import Json
from hostctl.agent.state.holds import Hold, find_hold
from hostctl.agent.state.store import ENABLED, host_port
from hostctl.agent.system.owners import owner_of


@dataclass(frozen=True)
class Shortage:
    message: str
    may_pass: bool  # What is missing belongs to no process, as just after one has ended.


def cards_of(record: Json, reading: Reading) -> tuple[list[tuple[Json, Card]], list[str]]:
    """Each of its GPUs with its card, and why any could not be read."""
    found, faults = [], []
    for gpu in record["gpus"]:
        card = find_card(gpu, reading.cards)
        if card and not card.problem:
            found.append((gpu, card))
        else:
            faults.append(f"GPU {gpu['name']}: {card.problem if card else why_missing(gpu, reading)}")
    return found, faults


def vendors_of(records: Iterable[Json]) -> set[str]:
    return {gpu["vendor"] for record in records for gpu in record["gpus"]}


def unmounted(mounts: Iterable[str]) -> list[str]:
    # Looking inside first makes an automount happen.
    return [mount for mount in mounts if not (os.path.exists(f"{mount}/.") and _is_mount(Path(mount).resolve()))]  # noqa: PTH110


def _is_mount(path: Path) -> bool:
    """`is_mount` alone misses a bind mount from the same file system."""
    listed = str(path).replace("\\", "\\134").replace(" ", "\\040")
    lines = Path("/proc/self/mountinfo").read_text(errors="surrogateescape").splitlines()
    return path.is_mount() or any(line.split(" ")[4] == listed for line in lines)


def hold_on(gpu: Json, card: Card | None, holds: dict[str, Hold]) -> str | None:
    hold = find_hold(holds, gpu["name"], card.pci if card else gpu["pci"])
    return f"GPU {gpu['name']} is {hold.describe()}. `hostctl restore-gpu` ends the hold" if hold else None


def need_on(record: Json, gpu: str) -> int | None:
    """As the owner says, else as measured at its last start, else as predicted."""
    need: int | None = record["memory"] or (record.get("memory_mib") or {}).get(gpu) or record["need_mib"][gpu]
    return need


def shortage(
    record: Json, gpu: Json, card: Card, *, leaving: Collection[str] = (), fellows: Collection[str] = ()
) -> Shortage | None:
    """`leaving` are units that stop first, and `fellows` those that are meant to run beside this one."""
    if "foreign-holder" in record["ignore"] or card.available_mib is None or card.total_mib is None:
        return None
    owned = [(holder, owner_of(holder.pid)) for holder in card.holders]
    if any(holder.memory_mib is None for holder, owner in owned if owner.system_unit in leaving):
        return None  # How much will come back is unknown. The guard looks again after the stop.
    need = need_on(record, gpu["name"])
    # Where the need is unknown, the owner chose to share the card: only strangers count, and only past half of it.
    excused = {*leaving, *(fellows if need is None else ())}
    others = [(holder, owner) for holder, owner in owned if owner.system_unit not in excused]
    room = card.available_mib + card.attributed_mib - sum(holder.memory_mib or 0 for holder, _ in others)
    loose = card.total_mib - card.available_mib - card.attributed_mib if card.unified else card.unattributed_mib or 0
    if leaving and loose > gpu["idle_mib"] and (card.unified or not card.attributed_mib):
        room += (
            loose  # A driver that gives no figures, or memory that the leaving processes hold outside the GPU's books.
        )
    wanted = card.total_mib // 2 if need is None else need
    if room >= wanted or (loose + sum(holder.memory_mib or 0 for holder, _ in others) <= gpu["idle_mib"]):
        return None
    holders = [f"{holder.describe()}, {owner.describe()}" for holder, owner in others]
    holders += [f"{loose} MiB that no GPU process accounts for"] * (loose > gpu["idle_mib"])
    needs = "an unknown amount" if need is None else f"{need} MiB"
    return Shortage(
        f"GPU {gpu['name']} has {room} MiB of room, and {record['name']} needs {needs}. It is held by "
        f"{'; '.join(holders)}. Run `hostctl free-gpu`, or set ignore: [foreign-holder]",
        may_pass=room + loose >= wanted,
    )


def displaced_by(record: Json, records: Iterable[Json]) -> str | None:
    """For a service that is not enabled: the enabled one that was given its GPU or its port."""
    if record["state"] == ENABLED:
        return None
    for other in (other for other in records if other["state"] == ENABLED):
        if thing := _contested(record, other):
            return f"the last change gave {thing} to {other['name']}. Run `hostctl switch {record['name']}`"
    return None


def _contested(one: Json, other: Json) -> str | None:
    for gpu in (gpu for gpu in one["gpus"] if gpu["name"] in other["need_mib"]):
        needs = [need_on(one, gpu["name"]), need_on(other, gpu["name"])]
        if None in needs or gpu["memory_mib"] is None or sum(filter(None, needs)) >= gpu["memory_mib"]:
            return f"GPU {gpu['name']}"
    addresses = {ipaddress.ip_address(record["listen"]) for record in (one, other)}
    overlap = len(addresses) == 1 or any(address.is_unspecified for address in addresses)
    return f"port {port}" if (port := host_port(one)) and port == host_port(other) and overlap else None
