"""The command that starts the agent on a host, and what it means when that command fails. Pure."""

import hashlib
import shlex
import sys
from collections.abc import Sequence
from pathlib import Path

from hostctl.errors import HostctlError, Unreadable
from hostctl.inventory.model.host_settings import Connection
from hostctl.transport.bundle import bootstrap_command
from hostctl.transport.errors import AgentNotRun, NeedsRoot, Unreachable
from hostctl.transport.wire import last_line

_NO_PYTHON = 91
_NO_SUDO = 92
_WRONG_PASSWORD = 93
_SSH_FAILED = 255
# A socket's path may have 104 bytes, of which ssh needs 17 for itself.
_LONGEST_SOCKET = 86
_SSH_ADVICE = {
    "Host key verification failed": "Connect once with ssh, and check its key",
    "Permission denied": "Check ansible_user and the SSH key",
    "Could not resolve": "Check how its name is spelt, or set ansible_host",
}


def command_line(connection: Connection, sockets: Path, *, root: bool) -> list[str]:
    shell = ["/bin/sh", "-c", _script(connection, root=root)]
    if connection.kind == "local":
        return shell
    return _over_ssh(connection, _ssh_words(connection, sockets), shell)


def attached_command_line(connection: Connection, arguments: Sequence[str]) -> list[str]:
    """Return the command that runs the host's Python with these arguments, as the user who logs in."""
    python = [*shlex.split(_python(connection)), "-I", *arguments]
    if connection.kind == "local":
        return python
    # A shared connection would stay open after this client has gone, and the host would not notice.
    return _over_ssh(connection, [*_ssh_words(connection, None), "-S", "none"], python)


def _over_ssh(connection: Connection, ssh: list[str], command: list[str]) -> list[str]:
    if connection.kind not in ("ssh", "smart", "paramiko", "paramiko_ssh"):
        raise Unreachable(f"hostctl cannot use ansible_connection={connection.kind}", "Use ssh or local")
    return [*ssh, "--", connection.address, f"exec {shlex.join(command)}"]


def explain_failure(connection: Connection, status: int, stderr: str) -> HostctlError:
    """Why a command that has ended sent no reply."""
    said = last_line(stderr)
    if status == _SSH_FAILED and connection.kind != "local":
        advice = next((text for sign, text in _SSH_ADVICE.items() if sign in said), "Check that it is on")
        return Unreachable(f"unreachable: {said.removeprefix('ssh: ').rstrip('.') or 'SSH broke off'}", advice)
    if status == _NO_PYTHON:
        program = shlex.split(_python(connection))[0]
        return AgentNotRun(f"no Python: {program} was not found", "Install it, or set ansible_python_interpreter")
    if status == _NO_SUDO and connection.become_method != "sudo":
        method = connection.become_method
        return NeedsRoot(f"this needs root, which {method} did not give", "Log in as root, or use sudo, or nopass doas")
    if status == _NO_SUDO:
        return NeedsRoot("this needs root, and sudo is missing or wants a password", "Give the password with -K")
    if status == _WRONG_PASSWORD:
        return Unreadable("sudo did not accept the password, or this user may not use sudo.")
    return Unreadable(f"hostctl's code ended there with status {status} and no reply" + (f": {said}" if said else "."))


def _python(connection: Connection) -> str:
    if connection.python:
        return connection.python
    return shlex.quote(sys.executable) if connection.kind == "local" else "python3"


def _script(connection: Connection, *, root: bool) -> str:
    """Becomes root where it can. A sudo password is the first line of stdin, and passes only through builtins."""
    sudo = "doas" if connection.become_method == "doas" else "sudo"
    steps = [
        f"set -- {bootstrap_command(_python(connection))}",
        f'command -v "$1" >/dev/null || exit {_NO_PYTHON}',
        '[ "$(id -u)" = 0 ] && exec "$@"',
    ]
    is_allowed = f"{sudo} -n true </dev/null 2>/dev/null"
    if connection.become_password:
        # It is tried alone first, or sudo would take the bundle's lines for further guesses and lock the account.
        say = 'printf "%s\\n" "$password"'
        steps = ["IFS= read -r password", *steps, f'{is_allowed} && exec {sudo} -n "$@"']
        steps.append(f'{say} | sudo -kS -p "" true || exit {_WRONG_PASSWORD}')
        return "; ".join([*steps, f'{{ {say}; cat; }} | sudo -kS -p "" "$@"'])
    # Each sudo costs time and a line in the log. So only after a status that may be sudo's own does it ask why.
    steps += [
        f'{sudo} -n "$@"; status=$?',
        '[ "$status" = 1 ] || [ "$status" = 127 ] || exit "$status"',
        f'{is_allowed} && exit "$status"',
    ]
    return "; ".join([*steps, f"exit {_NO_SUDO}" if root else 'exec "$@"'])


def _ssh_words(connection: Connection, sockets: Path | None) -> list[str]:
    """ssh keeps the first value that it meets, so the inventory's own arguments come before the defaults."""
    # The bundle is compressed already.
    words = [connection.ssh_executable, *(word for word in connection.ssh_args if word != "-C"), "-T"]
    if connection.port:
        words += ["-p", str(connection.port)]
    if connection.user:
        words += ["-l", connection.user]
    if connection.key_file:
        words += ["-i", connection.key_file]
    options = [f"ConnectTimeout={connection.timeout}", "ServerAliveInterval=5", "ServerAliveCountMax=3"]
    if not connection.host_key_checking:
        options.append("StrictHostKeyChecking=no")
    if connection.password:
        # A question about an unknown host key would be answered with the password.
        options += ["NumberOfPasswordPrompts=1", "StrictHostKeyChecking=yes"]
    else:
        options.append("BatchMode=yes")
    if sockets:
        # Named by every setting, so that an edit to one never reuses the old connection.
        socket = sockets / f"hostctl-{hashlib.sha256(repr((words, connection.address)).encode()).hexdigest()[:10]}"
        if len(bytes(socket)) <= _LONGEST_SOCKET:
            options += ["ControlMaster=auto", "ControlPersist=60s", f'ControlPath="{str(socket).replace("%", "%%")}"']
    for option in options:
        words += ["-o", option]
    return words
