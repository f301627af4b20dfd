"""Placing and removing the system unit that stands for a user's own. See system/bridges.py."""

import pwd
from pathlib import Path

from hostctl.agent.context import Context
from hostctl.agent.errors import Refused
from hostctl.agent.handlers import handles
from hostctl.agent.messages.bridge import PLACE_BRIDGE, REMOVE_BRIDGE, BridgeRequest, PlacedBridge
from hostctl.agent.messages.call import Nothing
from hostctl.agent.messages.service import unit_name
from hostctl.agent.state.unit_files import FILE_PROPERTIES, files_digest, hand_written_files
from hostctl.agent.system.bridges import SYSTEM_UNITS, bridge_text, bridged_user
from hostctl.agent.system.files import remove, write_if_changed
from hostctl.agent.system.programs import run_program


@handles(PLACE_BRIDGE)
def place_bridge(context: Context, request: BridgeRequest) -> PlacedBridge:
    """From now on a boot starts the user's unit through the bridge alone, which lets the guard run first."""
    account = pwd.getpwnam(request.user)
    unit = unit_name(request.service)
    file = SYSTEM_UNITS / unit
    if file.exists() and bridged_user(unit) != account.pw_uid:
        raise Refused(f"{file} has appeared meanwhile. Run the command again.")
    write_if_changed(file, bridge_text(unit, account.pw_uid))
    context.systemd.systemctl("daemon-reload")
    if request.running:
        context.systemd.systemctl("start", "--", unit)
    if request.boots:
        context.systemd.systemctl("enable", "--", unit)
        _disable_for_user(context, unit, account)
    files = hand_written_files(context.paths, request.service, context.systemd.show([unit], FILE_PROPERTIES)[unit])
    return PlacedBridge(files=files, digest=files_digest(files))


@handles(REMOVE_BRIDGE)
def remove_bridge(context: Context, request: BridgeRequest) -> Nothing:
    uid = pwd.getpwnam(request.user).pw_uid
    unit = unit_name(request.service)
    if bridged_user(unit) != uid:
        return Nothing()
    if request.boots:
        context.systemd.systemctl("enable", "--", unit, uid=uid)
    context.systemd.systemctl("disable", "--no-reload", "--", unit)
    # The file goes before the stop, which would otherwise stop the user's unit too.
    remove(SYSTEM_UNITS / unit)
    context.systemd.systemctl("daemon-reload")
    context.systemd.systemctl("stop", "--", unit, check=False)
    return Nothing()


def _disable_for_user(context: Context, unit: str, account: pwd.struct_passwd) -> None:
    """`systemctl disable` would also remove a link that brings the unit in from a folder of dotfiles."""
    folder = Path(account.pw_dir, ".config/systemd/user")
    links = [str(link) for link in folder.glob(f"*.wants/{unit}")]
    run_program(["rm", "-f", "--", *links], uid=account.pw_uid)
    context.systemd.systemctl("daemon-reload", uid=account.pw_uid)
