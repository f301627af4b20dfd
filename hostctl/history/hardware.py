"""The files <wiki>/history/HOST.hardware.json: what each host said of itself when it was last asked."""

import json
from dataclasses import replace
from pathlib import Path
from urllib.parse import unquote

from hostctl.agent.messages.codec import decode, encode
from hostctl.agent.messages.collect import Hardware
from hostctl.history.problems import NewerFormat, WikiProblem
from hostctl.history.record_files import host_file, host_files
from hostctl.history.vault_files import replace_file, short_path, unreadable, unwritable

VERSION = 1
SUFFIX = ".hardware.json"


def read_hardware(wiki: Path) -> tuple[dict[str, Hardware], list[WikiProblem]]:
    """Return each host's description, and the files that could not be read."""
    hosts = {}
    problems = []
    for path in host_files(wiki, SUFFIX):
        try:
            hosts[unquote(path.name.removesuffix(SUFFIX))] = _parse(path.read_bytes())
        except OSError as error:
            problems.append(unreadable(path, error))
        except (ValueError, RecursionError) as error:
            problems.append(_damaged(path, error))
    return hosts, problems


def save_hardware(wiki: Path, host: str, hardware: Hardware) -> list[WikiProblem]:
    """Store a host's description, if it has changed."""
    path = host_file(wiki, host, SUFFIX)
    try:
        old_data = path.read_bytes() if path.exists() else None
        stored = _parse(old_data) if old_data else None
        if hardware.gpus is None:
            hardware = _with_stored_cards(hardware, stored)
        if hardware != stored:
            document = {"version": VERSION, **encode(hardware)}
            replace_file(path, old_data, json.dumps(document, indent=2).encode() + b"\n")
    except OSError as error:
        return [unwritable(path, error)]
    except (ValueError, RecursionError) as error:
        return [_damaged(path, error)]
    return []


def _with_stored_cards(hardware: Hardware, stored: Hardware | None) -> Hardware:
    """A driver that cannot be read today has not taken the cards away. Who holds them is unknown, though."""
    cards = stored.cards if stored else ()
    return replace(hardware, gpus=tuple(replace(card, holders=()) for card in cards))


def _parse(data: bytes) -> Hardware:
    """Raise ValueError for anything but a host's description."""
    document = json.loads(data)
    if not isinstance(document, dict) or "version" not in document:
        raise ValueError("not a description of a host")
    if document["version"] != VERSION:
        raise NewerFormat(document["version"])
    return decode(Hardware, document)


def _damaged(path: Path, error: Exception) -> WikiProblem:
    if isinstance(error, NewerFormat):
        return WikiProblem(short_path(path), None, "newer-format", f"{error}.")
    line = error.lineno if isinstance(error, json.JSONDecodeError) else None
    message = "damaged, or in a merge conflict. Delete the file: `hostctl wiki` reads the host again."
    return WikiProblem(short_path(path), line, "damaged-record", message)
