"""Adding to the record: the hosts' own events, what only the controller knows, and people's notes."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from datetime import UTC, date, datetime, timedelta
from typing import Any

from hostctl.agent.protocol import Json
from hostctl.agent.state import events as node_events
from hostctl.errors import HostctlError, InvalidInput
from hostctl.history import outbox, query, record_files, scrub
from hostctl.history.operator import operator
from hostctl.history.problems import Problem
from hostctl.history.vault_files import shown
from hostctl.history.wiki import stamp
from hostctl.history.wiki.write import rewrite, wiki_of
from hostctl.inventory.model.fleet import Fleet, Host
from hostctl.inventory.model.problems import InvalidInventory
from hostctl.inventory.reading.load import load_fleet, load_fleet_with_secrets
from hostctl.inventory.reading.options import InventoryOptions

LONGEST_NOTE = 10_000


@dataclass
class Collection:
    added: dict[str, int] = field(default_factory=dict)
    unreachable: dict[str, str] = field(default_factory=dict)
    problems: list[Problem] = field(default_factory=list)


def keep_wiki(fleet: Fleet, hosts: Iterable[str], events: Sequence[Json] = ()) -> list[str]:
    """Call after any change, refusal or failure on these hosts. It returns warnings, and never spoils the change."""
    if fleet.wiki is None:
        return []
    try:
        problems = add_events(fleet, events)
        return warnings(collect(fleet, hosts), problems + rewrite(fleet).problems)
    except Exception as error:
        return [f"the wiki was not brought up to date ({type(error).__name__}: {error}). Run `hostctl wiki`."]


def add_events(fleet: Fleet, events: Sequence[Json]) -> list[Problem]:
    """Those that no host has, after any that an earlier run could not add."""
    return outbox.deliver(wiki_of(fleet), _scrubbed(fleet, events))


def pages_are_behind(fleet: Fleet) -> bool:
    wiki = wiki_of(fleet)
    return not (outbox.is_empty(wiki) and stamp.is_current(fleet, wiki))


def warnings(collection: Collection, problems: list[Problem]) -> list[str]:
    missed = [not_collected(host, cause) for host, cause in collection.unreachable.items()]
    return missed + [str(problem) for problem in dict.fromkeys(collection.problems + problems)]


def not_collected(host: str, cause: str) -> str:
    return f"{host} keeps its events until the next `hostctl wiki`: {cause}"


def new_event(host: str, service: str | None, action: str, outcome: str = "done", **fields: Any) -> Json:
    """An event that no host has. `fields` are those of hostctl.wiki.record.Event."""
    return node_events.new_event(
        host=host, service=service, action=action, outcome=outcome, **{"by": operator(), **fields}
    )


def collect(fleet: Fleet, hosts: Iterable[str]) -> Collection:
    """Ask these hosts over SSH, all at once."""
    if not (chosen := [fleet.hosts[name] for name in dict.fromkeys(hosts)]):
        return Collection()
    from hostctl.transport.ssh import call_all

    return store(fleet, call_all(chosen, "chronicle", request_for))


def request_for(host: Host) -> Json:
    models = [service.model.path for service in host.services.values() if service.model]
    paths = {*host.settings.mounts, host.settings.hf_home, *models}
    return {"gpus": [gpu.for_node() for gpu in host.gpus.values()], "paths": sorted(filter(None, paths))}


def store(fleet: Fleet, replies: Mapping[str, Json | HostctlError]) -> Collection:
    collection = Collection()
    for host, reply in replies.items():
        if isinstance(reply, HostctlError):
            collection.unreachable[host] = str(reply)
            continue
        # The host may have had another name, or none, when it wrote an event.
        collection.added[host], problems = _append(fleet, host, [event | {"host": host} for event in reply["events"]])
        collection.problems += problems + record_files.save_hardware(wiki_of(fleet), host, reply["hardware"])
    return collection


def _append(fleet: Fleet, host: str, events: Sequence[Json]) -> tuple[int, list[Problem]]:
    return record_files.append(wiki_of(fleet), host, _scrubbed(fleet, events))


def _scrubbed(fleet: Fleet, events: Sequence[Json]) -> list[Json]:
    secrets = scrub.known_secrets(fleet)
    return [scrub.event(event, secrets) for event in events]


def load_for_recording(access: InventoryOptions) -> Fleet:
    """With its secrets where they can be read, so that they are masked in whatever is recorded."""
    try:
        return load_fleet_with_secrets(access)
    except InvalidInventory:
        return load_fleet(access)


def add_note(fleet: Fleet, subject: str, text: str, day: date | None) -> tuple[str, list[str]]:
    """The file that now holds the note, and any warnings."""
    if not 0 < len(text.strip()) <= LONGEST_NOTE:
        raise InvalidInput(f"a note has from 1 to {LONGEST_NOTE:,} characters; write longer text in the page itself")
    today = datetime.now(UTC).date()
    # East of Greenwich, today can be UTC's tomorrow.
    if day and day > today + timedelta(days=1):
        raise InvalidInput(f"{day} is in the future, and the record holds only what has happened")
    host, service = query.one_subject(fleet, record_files.read_events(wiki_of(fleet))[0], subject)
    event = new_event(host, service, "note", reason=text.strip(), date=day and day.isoformat())
    if day and day < today:
        event["time"] = f"{day}T00:00:00Z"
    if problems := _append(fleet, host, [event])[1]:
        raise HostctlError(f"the note was not added: {problems[0]}")
    stored = _scrubbed(fleet, [event])[0]["reason"]
    masked = [] if stored == event["reason"] else [f"part of it looks like a secret, so the note reads: {stored}"]
    return shown(record_files.path_of(wiki_of(fleet), host)), masked + keep_wiki(fleet, [])
