"""Adding to the record: the hosts' own events, and those that only the controller knows."""

import json
import uuid
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field
from datetime import UTC, datetime

from hostctl.agent.messages.collect import COLLECT, CollectReply, CollectRequest
from hostctl.agent.messages.events import TIME_FORMAT, Event, encode_event
from hostctl.errors import HostctlError
from hostctl.history import outbox, record_files, scrub
from hostctl.history.operator import operator
from hostctl.history.problems import Problem
from hostctl.history.wiki import stamp
from hostctl.history.wiki.write import rewrite, wiki_of
from hostctl.inventory.model.fleet import Fleet, Host
from hostctl.inventory.model.problems import InvalidInventory
from hostctl.inventory.reading.load import load_fleet, load_fleet_with_secrets
from hostctl.inventory.reading.options import InventoryOptions
from hostctl.transport import calls

AskHost = Callable[[Host, CollectRequest], CollectReply]
"""Makes the COLLECT call on a host, or raises HostctlError. A long log takes several calls."""


@dataclass
class Collection:
    """What came of asking some hosts for their events."""

    added: dict[str, int] = field(default_factory=dict)
    unreachable: dict[str, str] = field(default_factory=dict)
    problems: list[Problem] = field(default_factory=list)

    def warnings(self) -> list[str]:
        missed = [not_collected(host, cause) for host, cause in self.unreachable.items()]
        return missed + [str(problem) for problem in dict.fromkeys(self.problems)]


def ask_over_ssh(host: Host, request: CollectRequest) -> CollectReply:
    return calls.ask(host, COLLECT, request)


def new_event(host: str, service: str | None, action: str, outcome: str = "done") -> Event:
    """Return an event of this moment, by whoever runs hostctl. Add its other fields with `_replace`."""
    now = datetime.now(UTC).strftime(TIME_FORMAT)
    return Event(uuid.uuid4().hex, now, host, action, outcome, service=service, by=operator())


def update_wiki(
    fleet: Fleet, hosts: Iterable[str], events: Sequence[Event] = (), ask: AskHost = ask_over_ssh
) -> list[str]:
    """Add these events, collect from these hosts, rewrite the pages, and return any warnings.

    Call it after any change, refusal or failure. It never raises, so that the wiki cannot spoil a change.
    """
    if fleet.wiki is None:
        return []
    try:
        problems = add_events(fleet, events)
        collection = collect(fleet, hosts, ask)
        collection.problems += problems + rewrite(fleet).problems
    except Exception as error:
        return [f"the wiki was not brought up to date ({type(error).__name__}: {error}). Run `hostctl wiki`."]
    return collection.warnings()


def add_events(fleet: Fleet, events: Sequence[Event]) -> list[Problem]:
    """Record events that no host has, after any that an earlier run could not record."""
    secrets = scrub.known_secrets(fleet)
    return outbox.deliver(wiki_of(fleet), [scrub.event(encode_event(event), secrets) for event in events])


def pages_are_behind(fleet: Fleet) -> bool:
    wiki = wiki_of(fleet)
    return not (outbox.is_empty(wiki) and stamp.is_current(fleet, wiki))


def not_collected(host: str, cause: str) -> str:
    return f"{host} keeps its events until the next `hostctl wiki`: {cause}"


def collect(fleet: Fleet, hosts: Iterable[str], ask: AskHost = ask_over_ssh) -> Collection:
    """Record the new events and the hardware of these hosts. It writes no page."""
    collection = Collection()
    secrets = scrub.known_secrets(fleet)
    for name in dict.fromkeys(hosts):
        host = fleet.hosts[name]
        try:
            reply = ask(host, _request(host))
        except HostctlError as error:
            collection.unreachable[name] = str(error)
            continue
        documents = [scrub.event(json.loads(line) | {"host": name}, secrets) for line in reply.lines]
        collection.added[name], problems = record_files.append(wiki_of(fleet), name, documents)
        collection.problems += problems + record_files.save_hardware(wiki_of(fleet), name, reply.hardware)
    return collection


def _request(host: Host) -> CollectRequest:
    models = [service.model.path for service in host.services.values() if service.model]
    paths = {path for path in (*host.settings.mounts, host.settings.hf_home, *models) if path}
    return CollectRequest(gpus=tuple(gpu.spec() for gpu in host.gpus.values()), paths=tuple(sorted(paths)))


def load_for_recording(access: InventoryOptions) -> Fleet:
    """Load the fleet with its secrets where they can be read, so that they are masked in whatever is recorded."""
    try:
        return load_fleet_with_secrets(access)
    except InvalidInventory:
        return load_fleet(access)
