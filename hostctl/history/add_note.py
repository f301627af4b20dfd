"""`hostctl note`: a person's own words, as an event."""

from datetime import UTC, date, datetime, timedelta

from hostctl.agent.messages.events import encode_event
from hostctl.errors import HostctlError, InvalidInput
from hostctl.history import query, record_files, scrub
from hostctl.history.collect import new_event, update_wiki
from hostctl.history.record_files import wiki_folder
from hostctl.history.vault_files import short_path
from hostctl.inventory.model.fleet import Fleet

LONGEST_NOTE = 10_000


def add_note(fleet: Fleet, subject: str, text: str, day: date | None) -> tuple[str, list[str]]:
    """Record a note about a host or a service. Return the file that now holds it, and any warnings."""
    text = text.strip()
    if not 0 < len(text) <= LONGEST_NOTE:
        raise InvalidInput(f"a note has from 1 to {LONGEST_NOTE:,} characters; write longer text in the page itself")
    today = datetime.now(UTC).date()
    # East of Greenwich, today can be UTC's tomorrow.
    if day and day > today + timedelta(days=1):
        raise InvalidInput(f"{day} is in the future, and the record holds only what has happened")

    wiki = wiki_folder(fleet)
    events, _ = record_files.read_events(wiki)
    host, service = query.one_subject(fleet, events, subject)
    reason = scrub.mask_prose(text, scrub.known_secrets(fleet))
    event = new_event(host, service, "note")._replace(reason=reason)
    if day:
        event = event._replace(date=day.isoformat())
        if day < today:
            event = event._replace(time=f"{day}T00:00:00Z")
    _, problems = record_files.append(wiki, host, [encode_event(event)])
    if problems:
        raise HostctlError(f"the note was not added: {problems[0]}")

    warnings = []
    if reason != text:
        warnings.append(f"part of it looks like a secret, so the note reads: {reason}")
    return short_path(record_files.record_path(wiki, host)), warnings + update_wiki(fleet, [])
