"""Running the playbook for the CLI, and reading what its callback plugin prints."""

import json
import os
import signal
import subprocess
import sys
from collections.abc import Callable, Generator, Sequence
from contextlib import ExitStack, suppress
from dataclasses import asdict

from hostctl.agent.protocol import Json
from hostctl.deploy.plan.request import Request
from hostctl.deploy.units.locations import COLLECTIONS
from hostctl.inventory.reading.options import InventoryOptions

# Not an extra variable, since Ansible would take a reason with braces in it for a template.
RUN_ENVIRONMENT = "HOSTCTL_RUN"
MARK = "@@hostctl-playbook "
_MOST_FORKS = 50


def run_playbook(
    access: InventoryOptions,
    sources: Sequence[str],
    hosts: Sequence[str],
    request: Request,
    on_text: Callable[[str], None],
) -> Generator[Json, None, None]:
    """Yields the callback's messages; all else goes to `on_text`. Closing the generator ends the playbook."""
    # Ansible's SSH plugin imports a cipher that newer releases of cryptography warn about.
    words = [sys.executable, "-P", "-W", "ignore:DSA is deprecated", "-m", "ansible", "playbook"]
    words += ["homelab.hostctl.site", "--limit", ",".join(hosts)]
    # The CLI writes the history itself, after it has undone any edit.
    words += ["--skip-tags", "history", "--forks", str(min(len(hosts), _MOST_FORKS))]
    words += [word for source in sources for word in ("--inventory", source)]
    words += [word for vault_id in access.vault_ids for word in ("--vault-id", vault_id)]
    with ExitStack() as stack:
        descriptors = []
        if access.vault_password:
            descriptors.append(_pipe_with(access.vault_password.reveal(), stack))
            words += ["--vault-password-file", f"/dev/fd/{descriptors[0]}"]
        stdin = subprocess.DEVNULL
        if access.become_password:
            stdin = _pipe_with(access.become_password.reveal(), stack)
            words += ["--become-password-file", "-"]
        streams: Json = {
            "stdin": stdin,
            "stdout": subprocess.PIPE,
            "stderr": subprocess.STDOUT,
            "pass_fds": descriptors,
        }
        # In a session of its own, so that Ctrl-C is the CLI's to handle.
        playbook = subprocess.Popen(
            words, env=_environment(request), start_new_session=True, errors="replace", **streams
        )
        stack.enter_context(playbook)
        stack.callback(_end, playbook)
        assert playbook.stdout
        for line in map(str.rstrip, playbook.stdout):
            if line.startswith(MARK):
                yield json.loads(line.removeprefix(MARK))
            elif line:
                on_text(line)
        playbook.wait()


def _environment(request: Request) -> dict[str, str]:
    return {
        **os.environ,
        RUN_ENVIRONMENT: json.dumps(asdict(request)),
        "ANSIBLE_STDOUT_CALLBACK": "homelab.hostctl.lines",
        "ANSIBLE_COLLECTIONS_PATH": os.pathsep.join([str(COLLECTIONS), *_users_collections()]),
        "ANSIBLE_NOCOLOR": "1",
        **dict.fromkeys(("ANSIBLE_ASK_VAULT_PASS", "ANSIBLE_BECOME_ASK_PASS", "ANSIBLE_FORCE_COLOR"), "0"),
    }


def _users_collections() -> list[str]:
    from ansible import constants

    return list(constants.COLLECTIONS_PATHS)


def _pipe_with(secret: str, stack: ExitStack) -> int:
    reading, writing = os.pipe()
    stack.callback(os.close, reading)
    os.write(writing, secret.encode() + b"\n")
    os.close(writing)
    return reading


def _end(playbook: subprocess.Popen[str]) -> None:
    if playbook.poll() is None:
        with suppress(ProcessLookupError):
            os.killpg(playbook.pid, signal.SIGTERM)
