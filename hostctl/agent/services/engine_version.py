"""Which build each rank of a pipeline would run, asked of the program or the image itself."""

import re
import subprocess
from collections.abc import Callable, Iterable
from contextlib import suppress

from hostctl.agent.protocol import Json
from hostctl.agent.services.preflight import as_service_user

_TIMEOUT_S = 120


def builds_of(records: Iterable[Json], say: Callable[[str], object]) -> list[Json]:
    """Of those that are to be compared, and can be."""
    builds = []
    for record in (record for record in records if record.get("build_query")):
        if build := _ask(record) or record["build_query"]["declared"]:
            builds.append({"pipeline": record["pipeline"]["name"], "service": record["name"], "build": build})
        else:
            say(f"{record['name']}: its build is not compared, since it does not say which it is. Set its `version`")
    return builds


def _ask(record: Json) -> str | None:
    query = record["build_query"]
    environment = {"PATH": query["path"], **record["settings"].get("env", {})}
    with suppress(OSError, subprocess.TimeoutExpired):
        rights: Json = as_service_user(record) | {"errors": "replace"}
        done = subprocess.run(query["argv"], env=environment, capture_output=True, timeout=_TIMEOUT_S, **rights)
        if found := re.search(query["pattern"], done.stdout + done.stderr, re.MULTILINE):
            return found[1]
    return None
