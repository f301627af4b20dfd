"""The entry that would run what a hand-written unit runs. Pure, but for the host's files."""

import posixpath
from dataclasses import replace

from hostctl.engines import engine_named
from hostctl.engines.recognition import recogniser_named
from hostctl.errors import HostctlError
from hostctl.inventory.model.fleet import Host
from hostctl.onboard.discovery import HandWrittenUnit
from hostctl.onboard.entries import downloads
from hostctl.onboard.entries.devices import HostCards, selections
from hostctl.onboard.entries.draft import Draft
from hostctl.onboard.entries.service import draft_entry
from hostctl.onboard.parsers import report
from hostctl.onboard.parsers.argv import stated_port
from hostctl.onboard.parsers.imported import ImportContext, ImportedService
from hostctl.onboard.parsers.unit import import_unit
from hostctl.onboard.parsers.unit_syntax import last_value

_FOREGROUND_TYPES = ("simple", "exec", "notify", "notify-reload", "idle")


def draft_from_unit(
    unit: HandWrittenUnit, host: Host, context: ImportContext, cards: HostCards, *, as_command: bool
) -> tuple[ImportedService, Draft]:
    """Return what the unit starts, and its entry. Raises HostctlError where the entry would be a guess."""
    is_command = as_command or not unit.stated.services
    if is_command:
        stated, draft = _draft_command(unit, context, cards)
    else:
        stated, draft = _draft_engine(unit, host, context, cards)
    is_headless = recogniser_named(stated.engine).is_headless(stated.args or ())
    if unit.listening and (is_command or stated_port(stated) is None) and not is_headless:
        # The text does not say, so the entry holds no more than the engine's usual port.
        draft.service |= unit.endpoint_keys(draft.service)
        draft.warnings = [warning for warning in draft.warnings if warning != draft.port_doubt]
    return stated, draft


def stated_service(unit: HandWrittenUnit, context: ImportContext, *, as_command: bool) -> ImportedService:
    """Return the engine that a unit starts, or else its one command as it stands."""
    if unit.stated.services and not as_command:
        return unit.stated.services[0]
    if not unit.stated.compose_files:
        commands = import_unit(replace(unit.file, verbatim=True), context).services
        if len(commands) == 1 and _runs_in_the_foreground(commands[0]):
            return commands[0]
    why = "; ".join(report.printable(unit.stated.warnings)) or "it does not run one program in the foreground"
    raise HostctlError(f"{why}. It can stay as it is, with managed: false")


def _runs_in_the_foreground(command: ImportedService) -> bool:
    return (last_value(command.directives, "Service", "Type") or "simple") in _FOREGROUND_TYPES


def _draft_engine(
    unit: HandWrittenUnit, host: Host, context: ImportContext, cards: HostCards
) -> tuple[ImportedService, Draft]:
    """What the text leaves open is read off the running process."""
    if len(unit.stated.services) > 1:
        raise HostctlError(
            "it starts several engines: give each a unit, or keep its command as it is with --as-command"
        )
    stated = unit.stated.services[0]
    draft = draft_entry(stated, unit.name, context, cards)
    if draft.unknowns and unit.running:
        read_off = f"{', '.join(draft.unknowns)} was read off the running process, and is fixed from now on"
        stated = replace(stated, args=unit.running.args, repaired=None).with_warnings(read_off)
        draft = draft_entry(stated, unit.name, context, cards)
    if draft.unplaced and unit.running and unit.running.program[0].startswith("/"):
        stated = replace(stated, program=unit.running.program)
        draft = draft_entry(stated, unit.name, context, cards)
    if gap := draft.unplaced or ", ".join(f"{each} is unknown" for each in draft.unknowns):
        gap = report.printable([gap.partition(": ")[0]], stated)[0]
        raise HostctlError(f"{gap}. Put that into the unit, or keep its command as it is with --as-command")
    if "path" in draft.model and (own_name := recogniser_named(stated.engine).name_for_file(draft.model["path"])):
        # Its clients have stored the name that the engine gives a model by itself.
        draft.service.setdefault("served_name", own_name)
    if "hf" in draft.model:
        _reuse_download(draft, downloads.cache_on_host(stated), host, context)
    return stated, draft


def _draft_command(unit: HandWrittenUnit, context: ImportContext, cards: HostCards) -> tuple[ImportedService, Draft]:
    stated = stated_service(unit, context, as_command=True)
    draft = draft_entry(stated, unit.name, context, cards)
    if draft.unknowns:
        raise HostctlError(f"its command uses {draft.unknowns[0]}, which the unit does not set. Set it, or remove it")
    draft.warnings.append("it becomes a `command`, which hostctl starts just as the unit does")
    if inner := unit.engine:
        # The engine that the command starts tells its cards and its port.
        inner_keys = draft_entry(inner, unit.name, context, cards).service
        draft.service |= {key: inner_keys[key] for key in ("gpus", "port", "listen") if key in inner_keys}
        if engine_named(inner.engine).serves_a_model and "port" in inner_keys:
            draft.service["health"] = "/health"
        if selections(inner) != selections(stated) and len(cards.declared) > 1:
            draft.guesses.append("it picks cards by number, and hostctl shows it only its own, numbered from 0")
    return stated, draft


def _reuse_download(draft: Draft, cache: str | None, host: Host, context: ImportContext) -> None:
    """Point the draft at the weights that the unit has, so that a deploy does not download them again."""
    # Which files a quant or a projector means is settled by a fetch, which finds them in the cache.
    if cache == f"{host.settings.hf_home}/hub" or "quant" in draft.model or "projector" in draft.model:
        return
    repository = draft.model["hf"]
    revision = draft.model.get("revision", "main")
    folder = f"{cache}/models--{repository.replace('/', '--')}"
    commit = (context.read(f"{folder}/refs/{revision}") or revision).strip()
    path = f"{folder}/snapshots/{commit}"
    if draft.model.get("file"):
        path = posixpath.join(path, draft.model["file"])
    if cache and context.exists and context.exists(path):
        draft.model = {"path": path}
        draft.service.setdefault("served_name", repository)
    else:
        draft.warnings.append(f"no download of {repository} was found, so the next deploy fetches it")
