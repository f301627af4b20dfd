import sys
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING

import click

from hostctl import output
from hostctl.cli import options
from hostctl.errors import HostctlError, InvalidInput

if TYPE_CHECKING:
    from hostctl.onboard.entries.draft import VaultReference
    from hostctl.onboard.host_editor import HostEditor
    from hostctl.onboard.import_ import Imported
    from hostctl.onboard.parsers.imported import ImportResult


@click.command()
@click.argument("source", metavar="FILE", type=click.Path(allow_dash=True))
@click.option("--host", metavar="HOST", shell_complete=options.complete_hosts, help="The host that is to run it.")
@click.option("--write", is_flag=True, help="Add it to that host's variables, as disabled.")
@click.option("--name", metavar="NAME", help="The service's name.")
@options.as_json
def command(source: str, host: str | None, write: bool, name: str | None, as_json: bool) -> None:
    """Turn a command, unit, Quadlet or Compose file into a service.

    FILE may be a script or a page of Markdown too, and - reads what you paste. Nothing in it is run.
    """
    from hostctl.onboard import import_
    from hostctl.onboard.parsers import report

    if write and not host:
        raise click.UsageError("--write needs --host, the host that is to run it.")
    editor = _editor(host) if host else None
    result = _read(source)
    imported = import_.entries_for(result, name, editor)
    warnings = report.printable(result.warnings)
    if as_json:
        services = [report.document_of(found, draft) for found, draft in imported.drafts]
        output.print_json({"services": services, "warnings": warnings})
    elif imported.tables.services:
        click.echo(output.plain(import_.as_yaml(imported, editor)), nl=False)
    warnings += [f"{draft.name}: {each}" for found, draft in imported.drafts for each in report.remarks(found, draft)]
    for warning in warnings if write or not as_json or not result.services else ():
        output.with_warnings(warning)
    if not result.services:
        raise HostctlError(
            f"{_label(source)} starts no engine that hostctl knows, such as llama.cpp, vLLM, SGLang or Ollama. "
            "Any other program can be written into the inventory by hand, with `engine: command`."
        )
    if editor and write:
        _write(imported, editor)
    elif not as_json:
        _explain_secrets(imported.references, None)
        _name_existing(imported)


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


def _editor(host: str) -> "HostEditor":
    from hostctl.inventory.reading.load import load_fleet
    from hostctl.onboard.host_editor import HostEditor

    access = options.access()
    fleet = load_fleet(access)
    return HostEditor.open(access, fleet, fleet.host(host).name if fleet.sources else host)


def _write(imported: "Imported", editor: "HostEditor") -> None:
    from hostctl.inventory.reading.origins import short_path
    from hostctl.onboard import import_

    undefined, file = import_.write(imported, editor), short_path(str(editor.file))
    _name_existing(imported)
    if names := list(imported.tables.services):
        output.say(f"Added {', '.join(names)} to {file}, as disabled.", "green")
    _explain_secrets(undefined, file)
    if names:
        output.say(f"Next: hostctl fit {editor.host}/{names[0]}, then hostctl enable {editor.host}/{names[0]}")


def _name_existing(imported: "Imported") -> None:
    for _, draft in imported.drafts:
        if draft.name not in imported.tables.services:
            output.say(f"The inventory has this service already, as {draft.name}.")


def _explain_secrets(references: Sequence["VaultReference"], file: str | None) -> None:
    if references:
        output.say("Secrets are not copied. Before the next deploy, put each into Vault:")
    for reference in references:
        output.say(f"  ansible-vault encrypt_string --stdin-name {reference.variable}" + f" >>{file}" * bool(file))
