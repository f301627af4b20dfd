import os
import re
import sys
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING

import click

from hostctl import output
from hostctl.cli import options
from hostctl.errors import HostctlError, InvalidInput

if TYPE_CHECKING:
    from hostctl.inventory.editing.yaml_text import VaultReference
    from hostctl.onboard.host_editor import HostEditor
    from hostctl.onboard.import_ import ImportedEntries
    from hostctl.onboard.parsers.imported import ImportResult


@click.command(short_help="Turn what you run today into services.")
@click.argument("source", metavar="FILE", type=click.Path(allow_dash=True))
@click.option("--host", metavar="HOST", shell_complete=options.complete_hosts, help="The host that is to run it.")
@click.option("--write", is_flag=True, help="Add it to that host's variables.")
@click.option("--name", metavar="NAME", help="The service's name.")
@options.as_json
def command(source: str, host: str | None, write: bool, name: str | None, as_json: bool) -> None:
    """Turn a command, unit, Compose file or llama-swap set-up into services.

    FILE may be a script, a Quadlet, a router's preset or a page of Markdown too, and - reads what you paste. HOST/UNIT
    reads the llama-swap or router that a host runs. Nothing in it is run.
    """
    from hostctl.onboard import import_
    from hostctl.onboard.parsers import report

    units_host = _host_of_unit(source, host)
    if write and not host and not units_host:
        raise click.UsageError("--write needs --host, the host that is to run it.")
    host = units_host or host
    editor = _open_editor(host) if host else None
    if editor and units_host:
        from hostctl.onboard.from_host import import_from_host

        result, entries = import_from_host(editor, source.partition("/")[2].removesuffix(".service"), name)
    else:
        result = _read(source)
        entries = import_.build_entries(result, name, editor)
    warnings = report.printable(result.warnings) + entries.gateway_remarks
    if as_json:
        services = [report.public_json(service, draft) for service, draft in entries.drafts]
        output.print_json({"services": services, "warnings": warnings})
    elif entries.tables.services:
        click.echo(output.plain(import_.as_yaml(entries, editor)), nl=False)
    warnings += [
        f"{draft.name}: {each}" for service, draft in entries.drafts for each in report.remarks(service, draft)
    ]
    # The JSON has the warnings too, but an error that follows refers to them.
    if write or not as_json or not result.services:
        for warning in warnings:
            output.warn(warning)
    if not result.services:
        raise HostctlError(_why_nothing(source, result))
    if editor and write:
        _write(entries, editor)
    elif not as_json:
        _explain_secrets(entries.references, None)
        _name_existing(entries)


def _why_nothing(source: str, result: "ImportResult") -> str:
    if result.proxy:
        return f"{_label(source)} is for {result.proxy.title}, but names no model that it could load."
    return (
        f"{_label(source)} starts no engine that hostctl knows, such as llama.cpp, vLLM, SGLang or Ollama. "
        "Any other program can be written into the inventory by hand, with `engine: command`."
    )


def _host_of_unit(source: str, host: str | None) -> str | None:
    """Return HOST if the source is no file, and reads HOST/UNIT for a host of the inventory."""
    name, _, unit = source.partition("/")
    if not re.fullmatch(r"[\w.@:-]+", unit) or not name or os.path.lexists(source) or host not in (None, name):
        return None
    from hostctl.inventory.reading.load import load_fleet

    fleet = load_fleet(options.inventory_options())
    return name if fleet.sources and name in fleet.hosts else None


def _label(source: str) -> str:
    return "the text" if source == "-" else source


def _read(source: str) -> "ImportResult":
    from hostctl.onboard.parsers.local import import_file, import_stream

    if source == "-" and sys.stdin.isatty():
        output.say("Paste the text, then press Enter and Ctrl-D.")
    if " -" in source and not Path(source[:255]).exists():
        raise InvalidInput("that is a command, and no file; run `hostctl import -` and paste it")
    try:
        return import_stream(sys.stdin.buffer) if source == "-" else import_file(Path(source))
    except InvalidInput as error:
        raise InvalidInput(f"{_label(source)}: {error}") from None


def _open_editor(host: str) -> "HostEditor":
    from hostctl.inventory.reading.load import load_fleet
    from hostctl.onboard.host_editor import HostEditor

    inventory_options = options.inventory_options()
    return HostEditor.open(inventory_options, load_fleet(inventory_options), host)


def _write(entries: "ImportedEntries", editor: "HostEditor") -> None:
    from hostctl.inventory.reading.paths import short_path
    from hostctl.onboard import import_

    undefined = import_.write_entries(entries, editor)
    file = short_path(str(editor.file))
    _name_existing(entries)
    if names := list(entries.tables.services):
        state = "behind the gateway" if entries.proxy else "as disabled"
        output.say(f"Added {', '.join(names)} to {file}, {state}.", "green")
    _explain_secrets(undefined, file)
    if entries.proxy and entries.proxy.unit:
        output.say(f"Next: hostctl deploy {editor.host.name}, which stops {entries.proxy.unit} and takes its place")
    elif entries.proxy:
        output.say(f"Next: stop {entries.proxy.title}, then hostctl deploy {editor.host.name}")
    elif names:
        label = f"{editor.host.name}/{names[0]}"
        output.say(f"Next: hostctl fit {label}, then hostctl enable {label}")


def _name_existing(entries: "ImportedEntries") -> None:
    for name in entries.existing_names:
        output.say(f"The inventory has this service already, as {name}.")


def _explain_secrets(references: Sequence["VaultReference"], file: str | None) -> None:
    if references:
        output.say("Secrets are not copied. Before the next deploy, put each into Vault:")
    redirection = f" >>{file}" if file else ""
    for reference in references:
        output.say(f"  ansible-vault encrypt_string --stdin-name {reference.variable}{redirection}")
