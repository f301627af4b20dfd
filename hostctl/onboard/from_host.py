"""Reads the proxy that a unit on a host runs, with its configuration, for `hostctl import HOST/UNIT`."""

from dataclasses import replace

from hostctl.errors import InvalidInput
from hostctl.onboard.discovery import HandWrittenUnit, HostFiles, read_units
from hostctl.onboard.host_editor import HostEditor
from hostctl.onboard.import_ import ImportedEntries, build_entries
from hostctl.onboard.parsers.imported import ImportContext, ImportResult
from hostctl.onboard.parsers.proxies import import_running, proxy_title
from hostctl.onboard.root_access import discover_as_root


def import_from_host(editor: HostEditor, unit_name: str, name: str | None) -> tuple[ImportResult, ImportedEntries]:
    """Return the proxy's models, and their entries."""
    host, discovery = discover_as_root(editor, unit_name)
    files = HostFiles(host)
    result = files.read_with(lambda context: _try_to_import(read_units(discovery, context), host.name, context))
    if isinstance(result, InvalidInput):
        raise InvalidInput(f"{host.name}/{unit_name}: {result}")
    return result, files.read_with(lambda context: build_entries(result, name, editor, context))


def _try_to_import(units: list[HandWrittenUnit], host: str, context: ImportContext) -> ImportResult | InvalidInput:
    """An error is returned, since a file that is missing in this round may have been fetched by the next."""
    if not units:
        return InvalidInput("there is no such file here, and no such unit there. `hostctl status` names the units")
    unit = units[0]
    runner = unit.engine
    if runner is None or proxy_title(runner) is None:
        return InvalidInput(f"it is neither llama-swap nor a router. `hostctl adopt {host}/{unit.name}` takes it over")
    try:
        result = import_running(runner, replace(context, environ={"HOME": unit.facts.home or "/root"}))
    except InvalidInput as error:
        return error
    assert result.proxy is not None
    if unit.facts.user and not unit.facts.files:
        stop = f"systemctl --user disable --now {unit.name}"
        return result + ImportResult(warnings=(f"before the deploy, {unit.facts.user} must run `{stop}`",))
    return replace(result, proxy=replace(result.proxy, unit=unit.name))
