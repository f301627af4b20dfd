"""Tells what kind of text this is, and hands it to that importer."""

import posixpath
import re
import textwrap
from collections.abc import Sequence
from dataclasses import replace

from markdown_it import MarkdownIt

from hostctl.engines.recognition import launch_hint
from hostctl.errors import InvalidInput
from hostctl.onboard.parsers.compose import import_compose
from hostctl.onboard.parsers.imported import ImportContext, ImportedService, ImportResult, SourceCommand
from hostctl.onboard.parsers.launch import combine_steps, follow, with_expanded
from hostctl.onboard.parsers.paste import as_typed, straightened
from hostctl.onboard.parsers.proxies import import_configuration
from hostctl.onboard.parsers.repairs import mend_continuations
from hostctl.onboard.parsers.shell.script import list_commands
from hostctl.onboard.parsers.shell.syntax import BadSyntax, parse
from hostctl.onboard.parsers.unit import UnitFile, import_unit
from hostctl.onboard.parsers.unknown import unknown

_SYSTEM_UNIT_PATH = re.compile(r"/(etc|lib|run|usr)/(.*/)?(systemd/system|containers/systemd)/")
_UNIT = re.compile(r"(?:[ \t]*(?:[#;].*)?\n)*+[ \t]*\[(Unit|Service|Container|Install)\]")
_BARE_DIRECTIVES = re.compile(r"^[ \t]*ExecStart=", re.MULTILINE)
_COMPOSE = re.compile(r"""^["']?(services|include)["']?[ \t]*:|\A\s*\{\s*"services\"""", re.MULTILINE)
_FENCE = re.compile(r"^[ \t>]*(```|~~~)", re.MULTILINE)
_LAUNCH = re.compile(rf"""({launch_hint()}|(docker|podman) (run|compose)|[A-Z}}]"? serve) +[-\\\w"'$/]""")
_SHELL_FENCES = {"", "bash", "sh", "shell", "zsh", "console", "shell-session", "shellscript", "text", "txt", "terminal"}
_MAX_PARAGRAPHS = 2000
_ENDS_EARLY = (
    "the command ends before its last lines: a backslash is missing, or has a space, a remark or an empty line "
    "after it; repaired by joining the lines"
)
_GIVEN_START = "the script was read as if it were given the argument `start`"
_READ_PAST_EXIT = "the script would exit before it starts the engine, and was read past that"


def import_text(
    text: str, context: ImportContext, path: str | None = None, amendments: Sequence[str] = ()
) -> ImportResult:
    """Return each service that a text starts, once. `amendments` are a unit's drop-ins, or a Compose override."""
    try:
        result = _import_by_kind(text, context, path, amendments)
    except RecursionError:
        raise InvalidInput("it nests too deeply, or includes itself; paste just the engine's command") from None
    distinct: list[ImportedService] = []
    for service in result.services:
        if not any(_run_alike(service, earlier) for earlier in distinct):
            distinct.append(service)
    return replace(result, services=tuple(distinct))


def _run_alike(one: ImportedService, other: ImportedService) -> bool:
    return replace(one, warnings=(), repaired=None) == replace(other, warnings=(), repaired=None)


def _import_by_kind(text: str, context: ImportContext, path: str | None, amendments: Sequence[str]) -> ImportResult:
    is_script = text.startswith("#!")
    if not is_script:
        if _FENCE.search(text):
            return _import_markdown(text, context, path)
        if result := _import_declared(text, context, path, amendments):
            return result
    if path and text.strip() and path.lower().endswith((".yml", ".yaml")):
        return import_compose([text], context)
    return _import_shell([text] if is_script else _command_paragraphs(text), context, path)


def _import_declared(
    text: str, context: ImportContext, path: str | None, amendments: Sequence[str] = ()
) -> ImportResult | None:
    """Return None if the text is no unit, Compose file or configuration of a proxy."""
    text = straightened(textwrap.dedent(text))
    stem, suffix = posixpath.splitext(posixpath.basename(path or ""))
    is_named = suffix.lower() in (".service", ".container")
    if is_named or _UNIT.match(text) or (_BARE_DIRECTIVES.search(text) and "<<" not in text):
        if not re.search(r"^\s*\[\w+\]", text, re.MULTILINE):
            text = f"[Service]\n{text}"
        system = bool(_SYSTEM_UNIT_PATH.match(path or ""))
        return import_unit(UnitFile(stem if is_named else None, (text, *amendments), system), context)
    if "<<EOF" not in text and (models := import_configuration(text, context)):
        return models
    if _COMPOSE.search(text) and "<<EOF" not in text:
        return import_compose([text, *amendments], context)
    return None


def _import_markdown(text: str, context: ImportContext, path: str | None) -> ImportResult:
    """The shell blocks of a page make one script, since later ones use the variables of earlier ones."""
    result = ImportResult()
    shell_blocks = []
    for token in MarkdownIt("commonmark").disable("html_block").parse(text):
        if token.type not in ("fence", "code_block"):
            continue
        if declared := _import_declared(token.content, context, path):
            result += declared
        elif token.info.lower().partition(" ")[0] in _SHELL_FENCES:
            shell_blocks.append(token.content)
        elif token.map and _LAUNCH.search(token.content):
            skipped = f"the block at line {token.map[0] + 1} is not marked as shell, and was skipped; paste it alone"
            result += ImportResult(warnings=(skipped,))
    # The other commands on a page are no part of the service.
    from_shell = _import_shell(shell_blocks, context, None)
    return result + from_shell.map_services(lambda service: service.with_changes(other_programs=()))


def _command_paragraphs(text: str) -> list[str]:
    """Return the commands of a page that was saved as text, without the prose between them. A script stays whole."""
    paragraphs = re.split(r"(?<!\\)\n[ \t]*\n", text)
    if _syntax_error(text) is None or len(paragraphs) > _MAX_PARAGRAPHS:
        return [text]
    commands = [each for each in paragraphs if _LAUNCH.search(each) or re.match(r"\s*(export )?\w+=", each)]
    return commands or [text]


def _syntax_error(text: str) -> BadSyntax | None:
    try:
        parse(as_typed(text))
    except BadSyntax as error:
        return error
    return None


def _import_shell(blocks: Sequence[str], context: ImportContext, path: str | None) -> ImportResult:
    """Import the blocks as one script. If it has a broken continuation, the mended script gives the repairs."""
    readable = []
    for block in blocks:
        error = _syntax_error(block)
        if error is None:
            readable.append(as_typed(block))
        elif len(blocks) == 1 or _LAUNCH.search(block):
            raise error
    script = "\n".join(readable)
    result = _import_script(script, context, path)
    mended_script = mend_continuations(script)
    if mended_script == script or _syntax_error(mended_script):
        return result
    mended = _import_script(mended_script, context, path).services
    if len(mended) != len(result.services):
        return ImportResult(tuple(service.with_warnings(_ENDS_EARLY) for service in mended), result.warnings)
    return replace(result, services=tuple(map(_with_repair, result.services, mended)))


def _with_repair(service: ImportedService, mended: ImportedService) -> ImportedService:
    means_the_same = mended.intended.args == service.intended.args and mended.container == service.container
    if means_the_same and len(mended.args or ()) == len(service.args or ()):
        return service
    return replace(service, repaired=mended.intended, warnings=mended.warnings).with_warnings(_ENDS_EARLY)


def _import_script(script: str, context: ImportContext, path: str | None) -> ImportResult:
    """A script that starts nothing as it stands often waits for the word `start`, or for a variable."""
    result = _follow_script(script, (), context, path)
    if result.services or not _LAUNCH.search(script):
        return result
    if re.search(r"""\bstart["']?[)|]""", script):
        started = _follow_script(script, ("start",), context, path)
        if started.services:
            return started.map_services(lambda service: service.with_warnings(_GIVEN_START))
    past_exits = _follow_script(script, (), replace(context, past_exits=True), path)
    if past_exits.services:
        return past_exits.map_services(lambda service: service.with_warnings(_READ_PAST_EXIT))
    return result


def _follow_script(script: str, arguments: Sequence[str], context: ImportContext, path: str | None) -> ImportResult:
    steps = []
    for command in list_commands(script, context, SourceCommand((path or unknown("$0"), *arguments))):
        # A guide often writes a unit with `tee FILE <<EOF`.
        written = _import_declared(command.stdin, context, command.argv[-1]) if command.stdin else None
        steps.append((command, written or follow(command, context)))
    return with_expanded(combine_steps(steps), script)
