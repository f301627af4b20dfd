"""Which note each block belongs in."""

import posixpath
import re
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from urllib.parse import quote, unquote

from hostctl.history.problems import WikiProblem
from hostctl.history.wiki.note_index import NoteIndex, is_note, portable, title
from hostctl.history.wiki.timeline import ServiceKey
from hostctl.inventory.model.fleet import Fleet, Service

FLEET, TIMELINE = "fleet", "timeline"
MOVED = "What hostctl wrote here is now in "


def host_block(host: str) -> str:
    return f"host:{quote(host, safe='', errors='replace')}"


def service_block(key: ServiceKey, kind: str = "service") -> str:
    return f"{kind}:{'/'.join(quote(part, safe='@', errors='replace') for part in key)}"


def default_title(key: ServiceKey) -> str:
    return f"{key.name} on {key.host}"


def named_in(blocks: Iterable[str]) -> tuple[set[str], set[ServiceKey]]:
    """Return the hosts and services that these blocks are about."""
    hosts = set()
    services = set()
    for block in blocks:
        kind, _, subject = block.partition(":")
        host, _, name = map(unquote, subject.partition("/"))
        if kind == "host":
            hosts.add(host)
        elif kind == "service":
            services.add(ServiceKey(host, name))
    return hosts, services


@dataclass
class NoteLayout:
    vault: NoteIndex
    folder: str
    """The wiki's own folder within the vault, where new notes go."""
    homes: Mapping[str, list[str]]
    """The notes in which each block is now."""
    paths: dict[str, str] = field(default_factory=dict)
    """The note in which each block belongs."""
    problems: list[WikiProblem] = field(default_factory=list)

    def place_all(self, fleet: Fleet, hosts: Iterable[str], services: Iterable[ServiceKey]) -> None:
        """Choose a note for every block. A name that could mean two notes is added to `problems`."""
        for block, name in ((FLEET, "Fleet"), (TIMELINE, "Timeline")):
            # Elsewhere in the vault, a note of so common a name is about something else.
            is_taken = not self.homes.get(block) and self.vault.find(name) and not self._has_own(name)
            self._place(block, f"{name} (hostctl)" if is_taken else name)
        for name in hosts:
            self._place(host_block(name), portable(name))
        for key in services:
            host = fleet.hosts.get(key.host)
            self._place_service(key, host.services.get(key.name) if host else None)

    def _place_service(self, key: ServiceKey, service: Service | None) -> None:
        block = service_block(key)
        name = portable(default_title(key))
        other_homes = [home for home in self.homes.get(block, ()) if title(home) != name]
        if service and service.page:
            self._place(block, self._note_named_by(service.page.strip()), from_page_key=True)
        elif service is None and other_homes:
            # It has left the inventory, and its `page` with it.
            self.paths[block] = other_homes[0]
        else:
            self._place(block, name)

    def _has_own(self, name: str) -> bool:
        return bool(self.vault.find(f"/{self._new_path(name)}"))

    def _note_named_by(self, page: str) -> str:
        """Return the name of the note that `page` means. A link's alias and heading are no part of that name."""
        whole = page.removeprefix("[[").removesuffix("]]")
        bare = re.split("[|#]", whole)[0].strip()
        is_link = whole != page or self.vault.find(bare, self.folder)
        return bare if bare and is_link and not self.vault.find(whole, self.folder) else whole

    def _place(self, block: str, name: str, from_page_key: bool = False) -> None:
        homes = self.homes.get(block, [])
        new = self._new_path(name)
        found = [path for path in self.vault.find(name, self.folder) or self.vault.find(f"/{new}") if is_note(path)]
        if not from_page_key and homes and not set(homes) & set(found):
            # Its owner has renamed the note.
            found = homes[:1]
        already_there = [path for path in found if path in homes]
        if already_there:
            found = already_there
        elif new in found:
            found = [new]
        if len(found) > 1:
            advice = "Rename one, or give `page` the folder too." if from_page_key else "Rename one."
            self.problems.append(
                WikiProblem(found[0], None, "duplicate-name", f"has the same name as {found[1]}. {advice}")
            )
            if not already_there:
                return
        if not found:
            self.vault.add(new)
        self.paths[block] = found[0] if found else new

    def _new_path(self, name: str) -> str:
        """Return the path for a new note, which is inside the wiki's folder whatever the name."""
        if is_note(name):
            name = name[: -len(".md")]
        parts = [portable(part) for part in name.split("/") if part.strip(". ")]
        inside = "/".join(parts or ["-"]).removeprefix(f"{self.folder}/")
        return posixpath.join(self.folder, inside) + ".md"
