"""What `disk`, `prune` and `retire` print about a host's disks, as text and as JSON."""

import math
from collections.abc import Iterable, Sequence

from hostctl import output
from hostctl.agent.messages.codec import Json
from hostctl.agent.messages.disk import DiskItem, DiskReply, FileSystem
from hostctl.agent.prepare.formatting import size_in_words

_MIB = 1 << 20
_INDENT = 21


def render_disk(host: str, reply: DiskReply, width: int) -> str:
    """Return a host's free space, and then its items, the largest first."""
    lines = [output.styled(host, bold=True)]
    for disk in reply.file_systems:
        free = f"{size_in_words(disk.free_bytes)} free of {size_in_words(disk.size_bytes)}"
        lines.append(output.plain(f"  {disk.path}: {free}"))
    for item in sorted(reply.items, key=lambda item: -item.size_bytes):
        lines += _item_lines(item, item.size_bytes, [_standing(item), _last_run(item)], width)
    prunable = [item for item in reply.items if item.prunable]
    if prunable:
        lines.append(output.plain(f"  `hostctl prune {host}` would free {freed(prunable)}."))
    elif not reply.items:
        lines.append("  no models, builds or images")
    return "\n".join(lines)


def render_prune_plan(host: str, items: Sequence[DiskItem], width: int) -> str:
    if not items:
        return f"{output.styled(host, bold=True)}: nothing to prune"
    lines = [f"{output.styled(host, bold=True)}: delete these, to free {freed(items)}"]
    for item in sorted(items, key=lambda item: -item.freed_bytes):
        lines += _item_lines(item, item.freed_bytes, [_former_users(item), _last_run(item)], width)
    return "\n".join(lines)


def render_kept(host: str, items: Sequence[DiskItem], width: int) -> str:
    """Return what a retirement left on the host."""
    lines = [f"{output.plain(host)}: kept {size_in_words(sum(item.size_bytes for item in items))}"]
    for item in items:
        standing = f"`hostctl prune {host}` deletes it" if item.prunable else _standing(item)
        lines += _item_lines(item, item.size_bytes, [standing], width)
    return "\n".join(lines)


def freed(items: Iterable[DiskItem]) -> str:
    return size_in_words(sum(item.freed_bytes for item in items))


def item_json(host: str, item: DiskItem) -> Json:
    return {
        "host": host,
        "kind": item.kind.value,
        "name": item.name,
        "path": item.path,
        "size_mib": math.ceil(item.size_bytes / _MIB),
        "used_by": list(item.used_by),
        "prunable": item.prunable,
        "kept_because": item.kept_because,
        "running": item.running,
        "last_ran": item.last_ran,
    }


def file_system_json(disk: FileSystem) -> Json:
    return {"path": disk.path, "size_mib": disk.size_bytes // _MIB, "free_mib": disk.free_bytes // _MIB}


def _item_lines(item: DiskItem, size_bytes: int, remarks: Iterable[str | None], width: int) -> list[str]:
    figures = f"{item.kind.value:5}  {size_in_words(size_bytes):>10}"
    heading = output.wrap(f"{figures}  {item.name}", 2, width, hang=_INDENT - 2)
    details = "; ".join(remark for remark in remarks if remark)
    return [*heading, *output.wrap(details, _INDENT, width, hang=0)]


def _standing(item: DiskItem) -> str:
    if item.used_by:
        return f"used by {', '.join(item.used_by)}"
    if item.kept_because:
        return f"stays, since {item.kept_because}"
    return "nothing needs it"


def _former_users(item: DiskItem) -> str | None:
    return f"was used by {', '.join(item.formerly_used_by)}" if item.formerly_used_by else None


def _last_run(item: DiskItem) -> str | None:
    if item.running:
        return "running now"
    return f"last ran {item.last_ran[:10]}" if item.last_ran else None
