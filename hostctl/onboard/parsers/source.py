"""Tells what kind of text this is, and hands it to that importer."""

import posixpath
import re
import textwrap
from collections.abc import Sequence
from dataclasses import replace

from markdown_it import MarkdownIt

from hostctl.errors import InvalidInput
from hostctl.onboard.parsers.compose import import_compose
from hostctl.onboard.parsers.imported import ImportContext, ImportedService, ImportResult, SourceCommand
from hostctl.onboard.parsers.launch import follow, together
from hostctl.onboard.parsers.paste import as_typed, straightened
from hostctl.onboard.parsers.repairs import mend_continuations
from hostctl.onboard.parsers.shell.script import commands_of
from hostctl.onboard.parsers.shell.syntax import BadSyntax, parse
from hostctl.onboard.parsers.unit import UnitFile, import_unit
from hostctl.onboard.parsers.unknown import unknown

_UNIT = re.compile(r"(?:[ \t]*(?:[#;].*)?\n)*+[ \t]*\[(Unit|Service|Container|Install)\]")
_BARE_DIRECTIVES = re.compile(r"^[ \t]*ExecStart=", re.MULTILINE)
_COMPOSE = re.compile(r"""^["']?(services|include)["']?[ \t]*:|\A\s*\{\s*"services\"""", re.MULTILINE)
_FENCE = re.compile(r"^[ \t>]*(```|~~~)", re.MULTILINE)
_LAUNCH = re.compile(
    r"""(llama-server"?|vllm serve|launch_server|api_server|(docker|podman) (run|compose)|[A-Z}]"? serve)"""
    r""" +[-\\\w"'$/]"""
)
_SHELL_FENCES = {"", "bash", "sh", "shell", "zsh", "console", "shell-session", "shellscript", "text", "txt", "terminal"}
_MAX_PARAGRAPHS = 2000


def import_text(text: str, around: ImportContext, path: str | None = None, extras: Sequence[str] = ()) -> ImportResult:
    """`extras` are the texts that amend this one: a unit's drop-ins, or a Compose override."""
    try:
        result = _import(text, around, path, extras)
    except RecursionError:
        raise InvalidInput("it nests too deeply, or includes itself; paste just the engine's command") from None
    distinct: list[ImportedService] = []
    for found in result.services:
        if not any(
            replace(found, warnings=(), repaired=None) == replace(each, warnings=(), repaired=None) for each in distinct
        ):
            distinct.append(found)
    return replace(result, services=tuple(distinct))


def _import(text: str, around: ImportContext, path: str | None, extras: Sequence[str]) -> ImportResult:
    is_script = text.startswith("#!")
    if not is_script and _FENCE.search(text):
        return _markdown(text, around, path)
    if not is_script and (result := _structured(text, around, path, extras)):
        return result
    if path and text.strip() and path.lower().endswith((".yml", ".yaml")):
        return import_compose([text], around)
    return _shell([text] if is_script else _paragraphs(text), around, path)


def _structured(text: str, around: ImportContext, path: str | None, extras: Sequence[str] = ()) -> ImportResult | None:
    text = straightened(textwrap.dedent(text))
    stem, suffix = posixpath.splitext(posixpath.basename(path or ""))
    is_named = suffix.lower() in (".service", ".container")
    if is_named or _UNIT.match(text) or (_BARE_DIRECTIVES.search(text) and "<<" not in text):
        text = text if re.search(r"^\s*\[\w+\]", text, re.MULTILINE) else f"[Service]\n{text}"
        system = bool(re.match(r"/(etc|lib|run|usr)/(.*/)?(systemd/system|containers/systemd)/", path or ""))
        return import_unit(UnitFile(stem if is_named else None, (text, *extras), system), around)
    return import_compose([text, *extras], around) if _COMPOSE.search(text) and "<<EOF" not in text else None


def _markdown(text: str, around: ImportContext, path: str | None) -> ImportResult:
    """The shell blocks of a page make one script, since later ones use the variables of earlier ones."""
    result, blocks = ImportResult(), []
    for token in MarkdownIt("commonmark").disable("html_block").parse(text):
        if token.type in ("fence", "code_block"):
            if structured := _structured(token.content, around, path):
                result += structured
            elif token.info.lower().partition(" ")[0] in _SHELL_FENCES:
                blocks.append(token.content)
            elif token.map and _LAUNCH.search(token.content):
                skipped = (
                    f"the block at line {token.map[0] + 1} is not marked as shell, and was skipped; paste it alone"
                )
                result += ImportResult(warnings=(skipped,))
    return result + _shell(blocks, around, None).map_services(lambda found: found.with_changes(other_programs=()))


def _paragraphs(text: str) -> list[str]:
    """A page saved as text has prose between its commands. A script is one piece."""
    paragraphs = re.split(r"(?<!\\)\n[ \t]*\n", text)
    if _syntax_error(text) is None or len(paragraphs) > _MAX_PARAGRAPHS:
        return [text]
    return [each for each in paragraphs if _LAUNCH.search(each) or re.match(r"\s*(export )?\w+=", each)] or [text]


def _syntax_error(text: str) -> BadSyntax | None:
    try:
        parse(as_typed(text))
    except BadSyntax as error:
        return error
    return None


def _shell(blocks: Sequence[str], around: ImportContext, path: str | None) -> ImportResult:
    readable = []
    for block in blocks:
        if (error := _syntax_error(block)) is None:
            readable.append(as_typed(block))
        elif len(blocks) == 1 or _LAUNCH.search(block):
            raise error
    script = "\n".join(readable)
    result = _run(script, around, path)
    mended = mend_continuations(script)
    if mended == script or _syntax_error(mended):
        return result
    meant = _run(mended, around, path).services
    if len(meant) != len(result.services):
        return ImportResult(tuple(found.with_warnings(_ENDS_EARLY) for found in meant), result.warnings)
    return replace(result, services=tuple(map(_with_meaning, result.services, meant)))


_ENDS_EARLY = (
    "the command ends before its last lines: a backslash is missing, or has a space, a remark or an empty line "
    "after it; repaired by joining the lines"
)


def _with_meaning(found: ImportedService, mended: ImportedService) -> ImportedService:
    if (mended.intended.args, mended.container) == (found.intended.args, found.container) and len(
        mended.args or ()
    ) == len(found.args or ()):
        return found
    return replace(found, repaired=mended.intended, warnings=mended.warnings).with_warnings(_ENDS_EARLY)


def _run(script: str, around: ImportContext, path: str | None) -> ImportResult:
    """A script that starts nothing as it stands often waits for the word `start`, or for a variable."""
    result = _run_with((), script, around, path)
    if result.services or not _LAUNCH.search(script):
        return result
    if re.search(r"""\bstart["']?[)|]""", script) and (started := _run_with(("start",), script, around, path)).services:
        return started.map_services(
            lambda found: found.with_warnings("the script was read as if it were given the argument `start`")
        )
    onward = _run_with((), script, replace(around, past_exits=True), path)
    exits = "the script would exit before it starts the engine, and was read past that"
    return onward.map_services(lambda found: found.with_warnings(exits)) if onward.services else result


def _run_with(arguments: Sequence[str], script: str, around: ImportContext, path: str | None) -> ImportResult:
    steps = []
    for command in commands_of(script, around, SourceCommand((path or unknown("$0"), *arguments))):
        written = command.stdin and _structured(command.stdin, around, command.argv[-1])
        steps.append((command, written or follow(command, around)))
    return together(steps)
