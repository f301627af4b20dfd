"""Each service's last ten generations, one file for each."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from hostctl.agent.messages.generations import Generation
from hostctl.agent.messages.service import ServiceRecord
from hostctl.agent.state.documents import read_document, write_document
from hostctl.agent.state.paths import Paths
from hostctl.agent.system.files import make_folder, remove

GENERATIONS_KEPT = 10


def read_generations(paths: Paths, service: str) -> list[Generation]:
    """Return a service's generations, the oldest first."""
    found = [read_document(file, Generation) for file in _files(paths, service)]
    return [generation for generation in found if generation]


def add_generation(paths: Paths, generation: Generation) -> None:
    """Keep a generation, unless it only repeats the newest, as a plain restart does. This is safe to do twice."""
    service = generation.record.name
    earlier = read_generations(paths, service)
    if not earlier or _what_was_asked(earlier[-1].record) != _what_was_asked(generation.record):
        make_folder(paths.generations, 0o700)
        without_secrets = replace(generation, record=replace(generation.record, secrets=None, hand_over=None))
        write_document(paths.generations / service / f"{generation.number}.json", without_secrets, 0o600)
    for file in _files(paths, service)[:-GENERATIONS_KEPT]:
        remove(file)


def replace_generations(paths: Paths, service: str, generations: Sequence[Generation]) -> None:
    """Make these a service's only generations, when it has come from another place or gone to one."""
    for file in _files(paths, service):
        remove(file)
    make_folder(paths.generations, 0o700)
    for generation in generations:
        write_document(paths.generations / service / f"{generation.number}.json", generation, 0o600)


def _what_was_asked(record: ServiceRecord) -> tuple[object, ...]:
    return (record.state, record.ownership, record.launch, record.template_digest, record.entry)


def _files(paths: Paths, service: str) -> list[Path]:
    # Those that came from another host have negative numbers, which no commit of this one has.
    files = [file for file in (paths.generations / service).glob("*.json") if file.stem.removeprefix("-").isdigit()]
    return sorted(files, key=lambda file: int(file.stem))
