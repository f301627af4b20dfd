"""Installing, updating and removing the gateway. Each can be repeated from any point at which it was cut off."""

import base64
import compileall
import errno
import io
import pwd
import shutil
import socket
import tempfile
import zipfile
from contextlib import suppress
from pathlib import Path

from hostctl.agent.context import Context
from hostctl.agent.errors import AgentError, Refused, Unknown
from hostctl.agent.messages.failure import Failure, FailureCode
from hostctl.agent.messages.gateway import GATEWAY_USER, GatewayChange, GatewayConfig, GatewayPayload, GatewaySettings
from hostctl.agent.routing.paths import GATEWAY_SOCKET, GATEWAY_UNIT, HELPER_SOCKET, HELPER_UNIT, GatewayPaths
from hostctl.agent.routing.private_files import write_for_gateway
from hostctl.agent.routing.publish import publish_routes
from hostctl.agent.routing.units import unit_texts
from hostctl.agent.state.documents import read_document, write_document
from hostctl.agent.state.paths import Paths
from hostctl.agent.system.accounts import ensure_system_user
from hostctl.agent.system.files import flush, remove, write_if_changed

_ENABLED_UNITS = (GATEWAY_SOCKET, HELPER_SOCKET, GATEWAY_UNIT)
_ANY_PORT = 0
_HAND_OVER_S = 60
_POLL_S = 0.05


def change_gateway(context: Context, change: GatewayChange, payload: GatewayPayload | None) -> None:
    """Carry out a change before its services are changed, or keep it for `install_postponed`. Raises AgentError."""
    if change.settings is None:
        _remove(context)
        return
    assert payload is not None
    config = GatewayConfig(change.settings, payload.keys)
    if not _folder(context.paths, change.settings).is_dir():
        _unpack(context.paths, _folder(context.paths, change.settings), payload.package)
    if change.after_commit:
        write_document(GatewayPaths(context.paths).postponed, config, 0o600)
    else:
        _install(context, config)


def install_postponed(context: Context) -> list[Failure]:
    """Return why it could not be installed, if so. After a boot nothing is left to install: the next deploy does it."""
    try:
        if config := read_document(GatewayPaths(context.paths).postponed, GatewayConfig):
            _install(context, config)
    except AgentError as error:
        return list(error.failures)
    except OSError as error:
        return [Failure(f"the gateway could not be installed: {error}")]
    return []


def _folder(paths: Paths, settings: GatewaySettings) -> Path:
    return paths.agents / f"gateway-{settings.package}"


def _install(context: Context, config: GatewayConfig) -> None:
    """Make the gateway run with these settings. Only a new address interrupts it."""
    paths = context.paths
    settings = config.settings
    files = GatewayPaths(paths)
    before = _settings_in_force(files)
    moves = before is None or (before.listen, before.port) != (settings.listen, settings.port)
    if before is None:
        # Its settings may have been lost while its socket still has the port.
        _stop(context, GATEWAY_SOCKET, GATEWAY_UNIT)
    if before is None or before.port != settings.port:
        _check_address(settings.listen, settings.port)
    elif moves:
        # The port is its own, so only the address is in doubt.
        _check_address(settings.listen, _ANY_PORT)
    was_whole = files.installed.exists()
    folder = _folder(paths, settings)
    ensure_system_user(GATEWAY_USER, files.cache)

    remove(files.installed)
    previous_folder = files.link.resolve()
    _link(files, folder)
    if moves:
        # A gateway that is losing its keys must not be open, even for a moment, on the address that it is leaving.
        # Without settings it serves nobody, so that holds even if the power fails before its socket has moved.
        _stop(context, GATEWAY_SOCKET, GATEWAY_UNIT)
        remove(files.config)
    changed = [write_if_changed(paths.units / name, text) for name, text in unit_texts(paths, settings).items()]
    write_for_gateway(files.config, config, pwd.getpwnam(GATEWAY_USER).pw_gid)
    publish_routes(paths)
    context.systemd.systemctl("enable", "--no-reload", *_ENABLED_UNITS)
    if any(changed) or not was_whole:
        context.systemd.systemctl("daemon-reload")
    if _main_pid(context) and (previous_folder != folder.resolve() or not was_whole):
        _hand_over(context)
    _start(context)
    write_document(files.installed, settings)
    # The process that is finishing its requests may yet import from the previous folder.
    _remove_folders(paths, keep={folder.name, previous_folder.name})


def _remove(context: Context) -> None:
    """Let its requests finish, and remove all of it but its user."""
    paths = context.paths
    files = GatewayPaths(paths)
    remove(files.installed)
    context.systemd.systemctl("disable", "--no-reload", *_ENABLED_UNITS, check=False)
    _stop(context, *_ENABLED_UNITS)
    for unit in (*_ENABLED_UNITS, HELPER_UNIT):
        remove(paths.units / unit)
    context.systemd.systemctl("daemon-reload")
    remove(files.config)
    remove(files.helper_socket)
    for folder in (files.run, files.cache):
        shutil.rmtree(folder, ignore_errors=True)
    _remove_folders(paths, keep=set())
    remove(files.link)


def _settings_in_force(files: GatewayPaths) -> GatewaySettings | None:
    with suppress(Unknown):
        if config := read_document(files.config, GatewayConfig):
            return config.settings
    return None


def _check_address(listen: str, port: int) -> None:
    family = socket.AF_INET6 if ":" in listen else socket.AF_INET
    try:
        socket.create_server((listen, port), family=family).close()
    except OSError as error:
        if error.errno == errno.EADDRINUSE:
            summary = f"the gateway's port, {port}, is taken"
            hint = "Stop what listens there, or give hostctl_gateway another port"
            raise Refused(Failure(summary, FailureCode.PORT_TAKEN, hint=hint)) from None
        summary = f"the gateway cannot listen on {listen}, which this host does not have"
        raise Refused(Failure(summary, hint="Correct `listen` in hostctl_gateway")) from None


def _unpack(paths: Paths, target: Path, package: str | None) -> None:
    if package is None:
        remove(GatewayPaths(paths).installed)
        raise Refused(Failure("the gateway's files have gone", FailureCode.STALE, hint="Run the command again"))
    with tempfile.TemporaryDirectory(dir=paths.agents, prefix=".unpacking-") as scratch:
        copy = Path(scratch, "copy")
        with zipfile.ZipFile(io.BytesIO(base64.b64decode(package))) as archive:
            archive.extractall(copy)
        compileall.compile_dir(str(copy), ddir=str(target), quiet=2)
        for path in (*copy.rglob("*"), copy):
            path.chmod(0o755 if path.is_dir() else 0o644)
            flush(path)
        copy.rename(target)
    flush(paths.agents)


def _link(files: GatewayPaths, folder: Path) -> None:
    draft = files.link.with_name(".gateway-link")
    draft.unlink(missing_ok=True)
    draft.symlink_to(folder.name)
    draft.replace(files.link)
    flush(files.link.parent)


def _main_pid(context: Context) -> int:
    """Return 0 unless the gateway is up."""
    unit = context.systemd.show([GATEWAY_UNIT], ["ActiveState", "MainPID"])[GATEWAY_UNIT]
    return int(unit["MainPID"]) if unit["ActiveState"] == "active" else 0


def _hand_over(context: Context) -> None:
    old_pid = _main_pid(context)
    context.systemd.systemctl("reload", GATEWAY_UNIT)
    deadline = context.clock.monotonic() + _HAND_OVER_S
    while _main_pid(context) in (0, old_pid):
        if context.clock.monotonic() > deadline:
            raise AgentError(_did_not_start("the new gateway did not start, and the old one goes on"))
        context.clock.sleep(_POLL_S)


def _start(context: Context) -> None:
    context.systemd.systemctl("reset-failed", *_ENABLED_UNITS, check=False)
    if context.systemd.systemctl("start", *_ENABLED_UNITS, check=False).returncode:
        # It would otherwise be started again and again, with clients waiting on its port.
        _stop(context, GATEWAY_SOCKET, GATEWAY_UNIT)
        raise AgentError(_did_not_start("the gateway did not start"))


def _stop(context: Context, *units: str) -> None:
    context.systemd.systemctl("stop", *units, check=False)


def _did_not_start(summary: str) -> Failure:
    return Failure(summary, FailureCode.EXITED, hint=f"`journalctl -u {GATEWAY_UNIT} -u {GATEWAY_SOCKET}` says why")


def _remove_folders(paths: Paths, keep: set[str]) -> None:
    for folder in paths.agents.glob("gateway-*"):
        if folder.name not in keep:
            shutil.rmtree(folder)
