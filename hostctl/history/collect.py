"""Adding to the record: the hosts' own events, and those that only the controller knows."""

import uuid
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field
from datetime import UTC, datetime

from hostctl import output
from hostctl.agent.messages.collect import COLLECT, CollectReply, CollectRequest
from hostctl.agent.messages.events import TIME_FORMAT, Event, encode_event
from hostctl.history import cursors, outbox, record_files, scrub
from hostctl.history.download import AskHost, HostDownload, download_all
from hostctl.history.hardware import save_hardware
from hostctl.history.operator import operator
from hostctl.history.problems import WikiProblem
from hostctl.history.record_files import wiki_folder
from hostctl.history.wiki import stamp
from hostctl.inventory.model.fleet import Fleet, Host
from hostctl.inventory.model.problems import InvalidInventory
from hostctl.inventory.reading.load import load_fleet, load_fleet_with_secrets
from hostctl.inventory.reading.options import InventoryOptions


@dataclass
class Collection:
    """What came of asking some hosts for their events."""

    added: dict[str, int] = field(default_factory=dict)
    unreachable: dict[str, str] = field(default_factory=dict)
    problems: list[WikiProblem] = field(default_factory=list)

    def warnings(self) -> list[str]:
        missed = [not_collected(host, cause) for host, cause in self.unreachable.items()]
        return missed + [str(problem) for problem in dict.fromkeys(self.problems)]


def ask_over_ssh(host: Host, request: CollectRequest) -> CollectReply:
    # Rewriting the pages offline need not wait for this import.
    from hostctl.transport import calls

    return calls.ask(host, COLLECT, request)


def new_event(host: str, service: str | None, action: str, outcome: str = "done") -> Event:
    """Return an event of this moment, by whoever runs hostctl. Add its other fields with `_replace`."""
    now = datetime.now(UTC).strftime(TIME_FORMAT)
    return Event(uuid.uuid4().hex, now, host, action, outcome, service=service, by=operator())


def update_wiki(
    fleet: Fleet,
    hosts: Iterable[str],
    events: Sequence[Event] = (),
    ask: AskHost = ask_over_ssh,
    say: Callable[[str], None] = output.say,
) -> list[str]:
    """Add these events, collect from these hosts, rewrite the pages, and return any warnings.

    Call it after any change, refusal or failure. It never raises, so that the wiki cannot spoil a change.
    `say` is told of each note outside the wiki's folder that was written.
    """
    if fleet.wiki is None:
        return []
    # The pages' code is slow to import, and a deploy with nothing to change needs none of it.
    from hostctl.history.wiki.write import rewrite

    try:
        problems = add_events(fleet, events)
        collection = collect(fleet, hosts, ask)
        report = rewrite(fleet)
    except Exception as error:
        return [f"the wiki was not brought up to date ({type(error).__name__}: {error}). Run `hostctl wiki`."]
    for line in report.announcements():
        say(line)
    collection.problems += problems + report.problems
    return collection.warnings()


def add_events(fleet: Fleet, events: Sequence[Event]) -> list[WikiProblem]:
    """Record events that no host has, after any that an earlier run could not record."""
    secrets = scrub.known_secrets(fleet)
    return outbox.deliver(wiki_folder(fleet), [scrub.mask_event(encode_event(event), secrets) for event in events])


def pages_are_behind(fleet: Fleet) -> bool:
    wiki = wiki_folder(fleet)
    return not (outbox.is_empty(wiki) and stamp.is_current(fleet, wiki))


def not_collected(host: str, cause: str) -> str:
    return f"{host} keeps its events until the next `hostctl wiki`: {cause}"


def collect(fleet: Fleet, hosts: Iterable[str], ask: AskHost = ask_over_ssh) -> Collection:
    """Record the new events and the hardware of these hosts. It writes no page."""
    wiki = wiki_folder(fleet)
    chosen = [fleet.hosts[name] for name in dict.fromkeys(hosts)]
    known = {host.name: cursors.load_cursor(record_files.record_path(wiki, host.name)) for host in chosen}
    collection = Collection()
    for download in download_all(chosen, known, ask):
        name = download.host.name
        if download.error:
            collection.unreachable[name] = str(download.error)
        if download.pieces:
            collection.added[name], problems = _store(fleet, download)
            collection.problems += problems
    return collection


def _store(fleet: Fleet, download: HostDownload) -> tuple[int, list[WikiProblem]]:
    """Record what a host has sent, and return how many of its events were new."""
    wiki = wiki_folder(fleet)
    name = download.host.name
    last_piece = download.pieces[-1]
    added = 0
    problems: list[WikiProblem] = []
    if any(piece.lines for piece in download.pieces):
        secrets = scrub.known_secrets(fleet)
        documents = (scrub.mask_event(document, secrets) for document in download.events())
        added, problems = record_files.append(wiki, name, documents)
        if last_piece.cursor and not problems:
            cursors.save_cursor(record_files.record_path(wiki, name), last_piece.cursor)
    if last_piece.hardware:
        problems += save_hardware(wiki, name, last_piece.hardware)
    return added, problems


def load_for_recording(access: InventoryOptions) -> Fleet:
    """Load the fleet with its secrets where they can be read, so that they are masked in whatever is recorded."""
    try:
        return load_fleet_with_secrets(access)
    except InvalidInventory:
        return load_fleet(access)
