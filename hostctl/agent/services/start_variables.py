"""The parts of a service's command that only its host can settle. The guard works them out at each start.

They reach the command as variables, through the same file as those that pin the service to its cards.

Only the host knows them and any boot can change them, so a revision must not depend on them.
"""

import os
import re
import resource
from collections.abc import Sequence
from pathlib import Path

from hostctl.agent.gpus.drivers import Card
from hostctl.agent.gpus.visible_devices import visible_devices
from hostctl.agent.messages.service import LINK_VARIABLE, RUN_OPTIONS_VARIABLE, Launch, ServiceRecord
from hostctl.agent.state.paths import Paths
from hostctl.agent.system.files import write_atomically


def write_start_variables(paths: Paths, record: ServiceRecord, cards: Sequence[Card], present: Sequence[Card]) -> None:
    """Write the EnvironmentFile that the service's unit reads. `present` is every card of the host."""
    # A unit that was handed over to its owner still has the command that hostctl wrote.
    written = record.hand_over or record
    variables = visible_devices(cards, present, by_index=written.pin_by_index)
    if written.launch and (record.is_own or record.hand_over):
        variables |= _launch_variables(paths, written.launch, written.files, cards)
    lines = [f"{name}={_quote(value)}\n" for name, value in variables.items()]
    write_atomically(paths.device_variables(record.name), "".join(lines))


def existing_volumes(launch: Launch) -> list[str]:
    """Return those of the launch's added `--volume` options whose source is on this host."""
    words = []
    for option, value in _pairs(launch.host_options):
        if option == "--volume" and _is_on_host(value):
            words += [option, value]
    return words


def _launch_variables(paths: Paths, launch: Launch, files: Sequence[str], cards: Sequence[Card]) -> dict[str, str]:
    variables = {}
    for number, link in enumerate(launch.links):
        variables[LINK_VARIABLE.format(number)] = _follow(link, is_required=link in files)
    if launch.pins_vulkan and cards:
        variables["DRI_PRIME"] = "pci-" + re.sub("[:.]", "_", cards[0].pci or "") + "!"
    if launch.host_options:
        render_nodes = _render_nodes(paths, cards) if "/dev/dri" in launch.host_options else []
        words = []
        for option, value in _pairs(launch.host_options):
            words += _settle_option(paths, option, value, render_nodes)
        variables[RUN_OPTIONS_VARIABLE] = " ".join(map(_quote, words))
        if render_nodes:
            variables["ROCR_VISIBLE_DEVICES"] = _numbered_among_themselves(cards)
    return variables


def _follow(link: str, *, is_required: bool) -> str:
    """Return the file that a link names, since an engine finds the other parts of a split model by the first's name.

    A link that is missing gives an empty word, unless it is required: then the engine says what it lacks.
    """
    path = Path(link)
    try:
        target = path.readlink()
    except OSError:
        return link if is_required else ""
    stays_in_folder = not target.is_absolute() and ".." not in target.parts
    return str(path.parent / target) if stays_in_folder and str(target).isprintable() else link


def _settle_option(paths: Paths, option: str, value: str, render_nodes: list[str]) -> list[str]:
    if option == "--gpus":
        from hostctl.agent.system.docker_gpus import can_use_cdi  # Few guards need it, and every one must be quick.

        if can_use_cdi():
            return ["--device", "nvidia.com/gpu=all"]
    elif option == "--ulimit":
        name, _, limits = value.partition("=")
        return [option, f"{name}=" + ":".join(str(_nearest_allowed(name, int(limit))) for limit in limits.split(":"))]
    elif value == "/dev/dri" and render_nodes:
        words = [word for node in render_nodes for word in (option, node)]
        return words + _group_options(paths, ["/dev/kfd", *render_nodes])
    elif (option == "--volume" or value == "/dev/infiniband") and not _is_on_host(value):
        return []
    return [option, value]


def _nearest_allowed(name: str, wanted: int) -> int:
    """Return the limit, or the highest below it that root can have here. -1 is no limit.

    A host that is itself a container cannot raise its limits. systemd then settles for less, but runc fails.
    """
    kind = getattr(resource, f"RLIMIT_{name.upper()}")
    soft, hard = resource.getrlimit(kind)
    if hard == resource.RLIM_INFINITY or 0 <= wanted <= hard:
        return wanted
    try:
        resource.setrlimit(kind, (soft, wanted))
    except (OSError, ValueError, OverflowError):
        return hard
    return wanted


def _render_nodes(paths: Paths, cards: Sequence[Card]) -> list[str]:
    """Return the device of each AMD card, or none if one of them cannot be told."""
    by_pci = {}
    for folder in (paths.root / "sys/class/drm").glob("renderD*"):
        by_pci[(folder / "device").resolve().name] = f"/dev/dri/{folder.name}"
    nodes = [by_pci.get(card.pci or "", "") for card in cards if card.vendor == "amd"]
    return nodes if all(nodes) else []


def _group_options(paths: Paths, devices: list[str]) -> list[str]:
    """The groups go by number, since an image has its own numbers for `render` and `video`, or none."""
    nodes = [paths.root / device.lstrip("/") for device in devices]
    groups = {node.stat().st_gid for node in nodes if node.exists()} - {0}
    return [word for group in sorted(groups) for word in ("--group-add", str(group))]


def _numbered_among_themselves(cards: Sequence[Card]) -> str:
    """ROCm counts only the cards whose render nodes it can open."""
    amd = [card for card in cards if card.vendor == "amd"]
    in_order = sorted(amd, key=lambda card: card.rocm_ordinal or 0)
    return ",".join(card.rocm_uuid or str(in_order.index(card)) for card in amd)


def _is_on_host(value: str) -> bool:
    """A path that is not may be one of the image's own, which a mount would hide."""
    return os.path.exists(value.partition(":")[0])  # noqa: PTH110 (Path.exists can raise)


def _pairs(words: list[str]) -> list[tuple[str, str]]:
    return list(zip(words[::2], words[1::2], strict=True))


def _quote(text: str) -> str:
    """systemd undoes this both in an EnvironmentFile and when it splits a variable into words."""
    if re.fullmatch(r"[\w=:,./!-]+", text, re.ASCII):
        return text
    return '"' + re.sub(r'([\\"])', r"\\\1", text) + '"'
