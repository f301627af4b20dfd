"""Each service's secrets, in a folder that only root can read.

New values get a new folder, so that a rollback still has the old ones.
"""

import re
from collections.abc import Iterable
from contextlib import suppress

from hostctl.agent.errors import Unknown
from hostctl.agent.frozen import frozen
from hostctl.agent.messages.service import ServiceRecord, ServiceSecrets
from hostctl.agent.state.documents import read_document, write_document
from hostctl.agent.state.former_secrets import remember_secrets
from hostctl.agent.state.paths import Paths
from hostctl.agent.system.files import make_folder, write_atomically


@frozen
class _SecretsFile:
    secrets: ServiceSecrets


def write_secrets(paths: Paths, folder: str, secrets: ServiceSecrets) -> None:
    make_folder(paths.secrets, 0o700)
    make_folder(paths.secrets / folder, 0o700)
    write_document(paths.secrets / folder / "values.json", _SecretsFile(secrets), 0o600)
    write_atomically(paths.secret_variables(folder), environment_file(secrets.env), 0o600)


def environment_file(variables: dict[str, str]) -> str:
    """Return the text of an EnvironmentFile that gives each variable exactly this value."""
    escaped = {name: re.sub(r'["\\`$]', r"\\\g<0>", value) for name, value in variables.items()}
    return "".join(f'{name}="{value}"\n' for name, value in escaped.items())


def read_secrets(paths: Paths, folder: str | None) -> ServiceSecrets | None:
    """Return the secrets in a folder, or None if there are none or this user may not read them."""
    if folder is None:
        return None
    try:
        stored = read_document(paths.secrets / folder / "values.json", _SecretsFile)
    except Unknown:
        return None
    return stored.secrets if stored else None


def api_key(paths: Paths, record: ServiceRecord) -> str | None:
    secrets = read_secrets(paths, record.secrets)
    return secrets.api_key if secrets else None


def stored_values(paths: Paths) -> list[str]:
    """Return each line of every secret on this host, the longest first."""
    lines: set[str] = set()
    with suppress(OSError):
        for folder in paths.secrets.iterdir():
            lines |= _secret_lines(paths, folder.name)
    return sorted(lines, key=len, reverse=True)


def _secret_lines(paths: Paths, folder: str) -> set[str]:
    secrets = read_secrets(paths, folder)
    if secrets is None:
        return set()
    values = [secrets.api_key or "", *secrets.other_api_keys, *secrets.env.values()]
    return {line for value in values for line in value.splitlines() if line.strip()}


def prune_secrets(paths: Paths, records: Iterable[ServiceRecord]) -> None:
    """Remove the secrets that none of these records uses. A file that hostctl did not put there stays."""
    import shutil  # It is slow to import, and `status`, the guard and the proof only read secrets.

    used = set()
    for record in records:
        used.add(record.secrets)
        if record.hand_over:
            used.add(record.hand_over.secrets)
    for folder in paths.secrets.glob("*"):
        if folder.name not in used and folder.is_dir() and not folder.is_symlink():
            remember_secrets(paths, _secret_lines(paths, folder.name))
            shutil.rmtree(folder)
