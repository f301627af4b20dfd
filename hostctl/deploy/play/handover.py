"""What one task hands to the next. Ansible runs each in a new process, so it travels in a registered result."""

import json
from typing import Any, TypeVar

from hostctl.agent.frozen import frozen
from hostctl.agent.messages.change import Change
from hostctl.agent.messages.codec import decode, encode
from hostctl.agent.messages.host_state import HostState
from hostctl.deploy.rollout.results import HostResult
from hostctl.transport.ansible_connection import Keywords

Handover = TypeVar("Handover")
_KEY = "handover"


@frozen
class Validated:
    run_id: str
    members: tuple[str, ...]


@frozen
class Observed:
    run_id: str
    """It tells this result from one that an earlier use of the role left on a host that now takes no part."""
    state: HostState
    keywords: Keywords


@frozen(kw_only=True)
class HostWork:
    change: Change
    artifact_ids: tuple[str, ...]
    """The artifacts themselves are left out, since one may hold a URL with a password and Ansible prints results."""


@frozen(kw_only=True)
class Planned:
    work: dict[str, HostWork]
    refusals: dict[str, str]
    uncollected: tuple[str, ...]
    """The hosts that have events which the wiki lacks."""
    keywords: dict[str, Keywords]


@frozen
class Results:
    hosts: dict[str, HostResult]


def hand_over(message: object) -> dict[str, str]:
    """Return a part of a task's result. It is text, which Ansible passes on without walking it."""
    return {_KEY: json.dumps(encode(message))}


def take_over(kind: type[Handover], registered: Any) -> Handover | None:
    """Return what a task handed over, or None if it was skipped or failed."""
    if not registered or _KEY not in registered:
        return None
    return decode(kind, json.loads(str(registered[_KEY])))
