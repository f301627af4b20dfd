"""Which build each rank of a pipeline would run, asked of the program or the image itself."""

import re
import subprocess
from collections.abc import Callable, Iterable

from hostctl.agent.messages.change import RankVersion
from hostctl.agent.messages.service import Launch, Manifest, VersionQuery
from hostctl.agent.system.accounts import as_account, service_account

_TIMEOUT_S = 120


def ask_versions(services: Iterable[Manifest], say: Callable[[str], None]) -> tuple[RankVersion, ...]:
    """Return the build of each service that is to be compared and can be, and say which cannot."""
    versions = []
    for service in services:
        query = service.version_query
        if query is None or service.launch is None or service.pipeline is None:
            continue
        if version := _ask(query, service.launch) or query.declared:
            versions.append(RankVersion(pipeline=service.pipeline.name, service=service.name, version=version))
        else:
            say(f"{service.name}: its build is not compared, since it does not say which it is. Set its `version`")
    return tuple(versions)


def _ask(query: VersionQuery, launch: Launch) -> str | None:
    try:
        done = subprocess.run(
            query.argv,
            env={"PATH": query.path, **launch.env},
            capture_output=True,
            errors="replace",
            timeout=_TIMEOUT_S,
            **as_account(service_account(launch)),
        )
    except (OSError, subprocess.TimeoutExpired):
        return None
    found = re.search(query.pattern, done.stdout + done.stderr, re.MULTILINE)
    return found[1] if found else None
