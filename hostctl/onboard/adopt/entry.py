"""The entry that would run what a hand-written unit runs. Pure, but for the host's files."""

import posixpath
from dataclasses import replace

from hostctl.errors import HostctlError
from hostctl.inventory.model.fleet import Host
from hostctl.onboard.discovery import Unit
from hostctl.onboard.entries import paths
from hostctl.onboard.entries.devices import Cards, selections
from hostctl.onboard.entries.draft import Draft
from hostctl.onboard.entries.service import draft_of
from hostctl.onboard.parsers import report
from hostctl.onboard.parsers.argv import own_port
from hostctl.onboard.parsers.imported import ImportContext, ImportedService
from hostctl.onboard.parsers.unit import import_unit

_IN_THE_FOREGROUND = ("simple", "exec", "notify", "notify-reload", "idle")


def entry_for(
    unit: Unit, host: Host, around: ImportContext, cards: Cards, *, as_command: bool
) -> tuple[ImportedService, Draft]:
    """What the unit starts, and its entry."""
    verbatim = as_command or not unit.stated.services
    found, draft = _verbatim(unit, around, cards) if verbatim else _engine(unit, host, around, cards)
    if unit.listening and (verbatim or own_port(found) is None) and "--headless" not in (found.args or ()):
        # The text does not say, so the entry holds no more than the engine's usual port.
        draft.service |= unit.endpoint(draft.service)
        draft.warnings = [warning for warning in draft.warnings if "states no port" not in warning]
    return found, draft


def _engine(unit: Unit, host: Host, around: ImportContext, cards: Cards) -> tuple[ImportedService, Draft]:
    if unit.stated.services[1:]:
        raise HostctlError(
            "it starts several engines: give each a unit, or keep its command as it is with --as-command"
        )
    found = unit.stated.services[0]
    draft = draft_of(found, unit.name, around, cards)
    if draft.unknowns and unit.running:
        read_off = f"{', '.join(draft.unknowns)} was read off the running process, and is fixed from now on"
        found = replace(found, args=unit.running.args, repaired=None).with_warnings(read_off)
        draft = draft_of(found, unit.name, around, cards)
    if draft.unplaced and unit.running and unit.running.program[0].startswith("/"):
        found = replace(found, program=unit.running.program)
        draft = draft_of(found, unit.name, around, cards)
    if gap := draft.unplaced or ", ".join(f"{each} is unknown" for each in draft.unknowns):
        gap = report.printable([gap.partition(": ")[0]], found)[0]
        raise HostctlError(f"{gap}. Put that into the unit, or keep its command as it is with --as-command")
    if found.engine == "llamacpp" and "path" in draft.model:
        # The name that llama.cpp gives a model by itself, and that its clients have stored.
        draft.service.setdefault("served_name", posixpath.basename(draft.model["path"]))
    if "hf" in draft.model:
        _use_its_download(draft, paths.hub_cache(found, unit.facts["home"]), host, around)
    return found, draft


def stated_by(unit: Unit, around: ImportContext, *, as_command: bool) -> ImportedService:
    """The engine that it starts, or else its one command as it stands."""
    if unit.stated.services and not as_command:
        return unit.stated.services[0]
    commands = import_unit(replace(unit.file, verbatim=True), around).services if not unit.stated.compose_files else ()
    kind = next((value for _, key, value in reversed(commands[0].directives) if key == "Type"), "") if commands else ""
    if len(commands) != 1 or (kind or "simple") not in _IN_THE_FOREGROUND:
        why = "; ".join(report.printable(unit.stated.warnings)) or "it does not run one program in the foreground"
        raise HostctlError(f"{why}. It can stay as it is, with managed: false")
    return commands[0]


def _verbatim(unit: Unit, around: ImportContext, cards: Cards) -> tuple[ImportedService, Draft]:
    found = stated_by(unit, around, as_command=True)
    draft = draft_of(found, unit.name, around, cards)
    if draft.unknowns:
        raise HostctlError(f"its command uses {draft.unknowns[0]}, which the unit does not set. Set it, or remove it")
    draft.warnings.append("it becomes a `command`, which hostctl starts just as the unit does")
    if engine := unit.engine:
        described = draft_of(engine, unit.name, around, cards).service
        draft.service |= {key: described[key] for key in ("gpus", "port", "listen") if key in described}
        draft.service |= {"health": "/health"} if engine.engine != "command" and "port" in described else {}
        if selections(engine) != selections(found) and len(cards.declared) > 1:
            draft.guesses.append("it picks cards by number, and hostctl shows it only its own, numbered from 0")
    return found, draft


def _use_its_download(draft: Draft, cache: str | None, host: Host, around: ImportContext) -> None:
    """The weights that it has, so that a deploy does not download them again."""
    if cache and cache == host.settings.hf_home:
        return
    repository, revision = draft.model["hf"], draft.model.get("revision", "main")
    folder = f"{cache}/hub/models--{repository.replace('/', '--')}"
    commit = (around.read(f"{folder}/refs/{revision}") or revision).strip()
    path = posixpath.join(f"{folder}/snapshots/{commit}", *filter(None, [draft.model.get("file")]))
    if cache and around.exists and around.exists(path):
        draft.model = {"path": path}
        draft.service.setdefault("served_name", repository)
    else:
        draft.warnings.append(f"no download of {repository} was found, so the next deploy fetches it")
