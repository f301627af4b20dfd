"""A systemd unit or a Quadlet, with its drop-ins, becomes services."""

import posixpath
import re
from collections.abc import Mapping, Sequence
from dataclasses import replace

from hostctl.agent.frozen import frozen
from hostctl.engines import FALLBACK_ENGINE
from hostctl.onboard.parsers import unit_syntax as syntax
from hostctl.onboard.parsers.imported import Directive, ImportContext, ImportedService, ImportResult, SourceCommand
from hostctl.onboard.parsers.launch import follow, with_expanded
from hostctl.onboard.parsers.quadlet import podman_command
from hostctl.onboard.parsers.unknown import is_known, plain, unknown

_NOT_BOILERPLATE = re.compile(r"\[|ExecStart=|User=(?!hostctl$)|Environment(File)?=(?!-|HOME=/var/lib/hostctl/)")
_DEPENDENCIES = {"After", "Before", "BindsTo", "PartOf", "Requires", "Requisite", "Wants"}
# These become the command, so they are not among the directives that a service keeps.
_CONSUMED = {"ExecStart", "Environment", "EnvironmentFile", "UnsetEnvironment", "WorkingDirectory"}


@frozen
class UnitFile:
    name: str | None
    """Without its suffix. It is None for pasted text."""
    texts: tuple[str, ...]
    """The unit, and then its drop-ins in order."""
    system: bool = False
    """Whether it is known to belong to the system's manager, and not to a user's."""
    home: str | None = None
    """The home folder of its User=."""
    user: str | None = None
    """The user to whose own manager it is known to belong."""
    verbatim: bool = False
    """Whether ExecStart= is taken as any program, and not followed to an engine."""


def is_written_by_hostctl(text: str) -> bool:
    return text.startswith("# Managed by hostctl")


def import_unit(unit: UnitFile, context: ImportContext) -> ImportResult:
    directives, warnings = _parse_texts(unit.texts)
    name = _instance_name(unit.name, directives)
    account = {"HOME": unit.home or unknown("%h"), "USER": unit.user} if unit.user else context.environ
    specifiers = _specifiers(name, unit.system, account)
    if not unit.system and not unit.user and any("%h" in value.replace("%%", "") for _, _, value in directives):
        warnings.append(f"%h was taken as {plain(specifiers['h'])}, as in a user's unit; in a system unit it is /root")
    env, environment_warnings, obstacles = _environment(directives, specifiers, context)
    lines, command_warnings = _command_lines(
        directives, replace(context, folder=_folder_of_quadlet(directives, context))
    )
    warnings += [*command_warnings, *environment_warnings]
    login = _login_variables(unit, directives, specifiers)
    cwd = _working_directory(directives, specifiers, login["HOME"])
    if unit.user and cwd is None:
        cwd = login["HOME"]
    result = ImportResult()
    for line in lines:
        command = SourceCommand(tuple(_expand_command(line, specifiers, login | env)), env, cwd)
        if unit.verbatim:
            result += ImportResult((ImportedService(FALLBACK_ENGINE, command.argv[:1], command.argv[1:], env, cwd),))
        else:
            # A service sees none of the caller's variables.
            result += follow(command, replace(context, environ=login, is_callers_environ=False))
            result = with_expanded(result, " ".join(line))
    if not result.services:
        return result + ImportResult(warnings=(*warnings, *obstacles))
    kept = _kept_directives(unit, directives, specifiers)
    result = result.map_services(lambda service: service.with_changes(home=unit.home).with_obstacles(*obstacles))
    return result.map_services(
        lambda service: service.with_changes(name=name or service.name, directives=kept).with_warnings(*warnings)
    )


def _parse_texts(texts: Sequence[str]) -> tuple[list[Directive], list[str]]:
    directives: list[Directive] = []
    warnings: list[str] = []
    for text in texts:
        own_text = _without_boilerplate(text) if is_written_by_hostctl(text) else text
        its_directives, its_warnings = syntax.parse_directives(own_text)
        directives += its_directives
        warnings += its_warnings
    return directives, warnings


def _without_boilerplate(text: str) -> str:
    """Return one of hostctl's own units without what hostctl writes into each."""
    kept = []
    is_from_inventory = False
    for line in text.split("\n"):
        if line == "# From the inventory:":
            is_from_inventory = True
        elif line.startswith("["):
            is_from_inventory = False
        if is_from_inventory or _NOT_BOILERPLATE.match(line):
            kept.append(line)
    return re.sub(r"(?m) --config /run/hostctl-keys/\S+$", "", "\n".join(kept))


def _instance_name(name: str | None, directives: Sequence[Directive]) -> str | None:
    if name and name.endswith("@"):
        return name + syntax.last_value(directives, "Install", "DefaultInstance")
    return name


def _specifiers(name: str | None, system: bool, environ: Mapping[str, str]) -> dict[str, str]:
    """Return those of systemd.unit that follow from the name and the manager. Any other stays unknown."""
    specifiers = {"%": "%", "T": "/tmp", "V": "/var/tmp"}
    if system:
        specifiers |= {"h": "/root", "u": "root", "U": "0", "g": "root", "G": "0", "t": "/run", "S": "/var/lib"}
        specifiers |= {"C": "/var/cache", "L": "/var/log", "E": "/etc"}
    else:
        home = environ.get("HOME", unknown("%h"))
        specifiers |= {"h": home, "u": environ.get("USER", unknown("%u")), "E": f"{home}/.config"}
        specifiers |= {"C": f"{home}/.cache", "S": f"{home}/.local/state"}
    if name:
        prefix, at_sign, instance = name.partition("@")
        specifiers |= {"n": f"{name}.service", "N": name, "p": prefix, "j": prefix.rpartition("-")[2]}
        if instance or not at_sign:
            specifiers |= {"i": instance, "I": syntax.unquote(instance.replace("-", "/"))}
    return specifiers


def _login_variables(unit: UnitFile, directives: Sequence[Directive], specifiers: Mapping[str, str]) -> dict[str, str]:
    user = syntax.last_value(directives, "Service", "User") or specifiers["u"]
    usual_home = specifiers["h"] if user == specifiers["u"] else unknown(f"~{user}")
    return {"HOME": unit.home or usual_home, "USER": user}


def _working_directory(directives: Sequence[Directive], specifiers: Mapping[str, str], home: str) -> str | None:
    written = syntax.last_value(directives, "Service", "WorkingDirectory").removeprefix("-")
    folder = syntax.with_specifiers(written, specifiers)
    if folder == "~":
        return home
    return folder or None


def _environment(
    directives: Sequence[Directive], specifiers: Mapping[str, str], context: ImportContext
) -> tuple[dict[str, str], list[str], list[str]]:
    """Return the unit's variables, warnings and obstacles. A file beats Environment=, in whichever order they stand."""
    env = {}
    obstacles = []
    warnings = []
    for value in syntax.directive_values(directives, "Service", "Environment"):
        for word in syntax.split_words(value):
            name, equals, text = syntax.with_specifiers(word, specifiers).partition("=")
            if equals and re.fullmatch(r"[A-Za-z_]\w*", name):
                env[name] = text
            else:
                warnings.append("systemd ignores part of an Environment= line: quote a value that has spaces")
    for value in syntax.directive_values(directives, "Service", "EnvironmentFile"):
        path = syntax.with_specifiers(value.removeprefix("-"), specifiers)
        content = context.read(posixpath.join(context.folder, path))
        unread = f"EnvironmentFile={plain(path)} could not be read, so its variables are missing"
        if content is None and value.startswith("-"):
            warnings.append(f"the optional {unread}")
        elif content is None:
            obstacles.append(unread)
        env |= syntax.parse_environment_file(content or "")
    for value in syntax.directive_values(directives, "Service", "UnsetEnvironment"):
        removed = syntax.split_words(value)
        env = {name: text for name, text in env.items() if name not in removed and f"{name}={text}" not in removed}
    return env, warnings, obstacles


def _folder_of_quadlet(directives: Sequence[Directive], context: ImportContext) -> str:
    """A unit that Podman generated says where its Quadlet is."""
    return posixpath.dirname(syntax.last_value(directives, "Unit", "SourcePath")) or context.folder


def _command_lines(directives: Sequence[Directive], context: ImportContext) -> tuple[list[list[str]], list[str]]:
    """Return the words of each command that the unit starts, and warnings."""
    if any(section == "Container" for section, _, _ in directives):
        argv, warnings = podman_command(directives, context)
        return [argv], warnings
    lines: list[list[str]] = []
    for value in syntax.directive_values(directives, "Service", "ExecStart"):
        lines.append([])
        for word in syntax.raw_words(value):
            if word == ";":
                lines.append([])
            else:
                lines[-1].append(syntax.unquote(word))
    return [line for line in lines if line], []


def _expand_command(line: Sequence[str], specifiers: Mapping[str, str], env: Mapping[str, str]) -> list[str]:
    program = line[0].lstrip("-@:+!")
    prefixes = line[0].removesuffix(program)
    # With the prefix @, the second word only names the process. With :, no variable is filled in.
    arguments = line[2:] if "@" in prefixes else line[1:]
    words = [syntax.with_specifiers(word, specifiers) for word in (program, *arguments)]
    return words if ":" in prefixes else syntax.with_variables(words, env)


def _kept_directives(
    unit: UnitFile, directives: Sequence[Directive], specifiers: Mapping[str, str]
) -> tuple[Directive, ...]:
    """Return the directives that are no part of the command, still in systemd's syntax.

    %h and the like are filled in, since a user's unit may become a system unit.
    """
    known = {letter: value.replace("%", "%%") for letter, value in specifiers.items() if is_known(value)}
    kept = []
    for section, key in dict.fromkeys((section, key) for section, key, _ in directives):
        if section in ("Container", "X-Container") or (section == "Service" and key in _CONSUMED):
            continue
        for value in syntax.directive_values(directives, section, key):
            kept.append((section, key, re.sub(r"%(.)", lambda match: known.get(match[1], match[0]), value)))
    names_a_user = any(syntax.last_value(directives, "Service", key) for key in ("User", "DynamicUser"))
    if unit.system and not names_a_user and not is_written_by_hostctl(unit.texts[0]):
        kept.append(("Service", "User", "root"))
    if unit.user:
        kept = [directive for directive in kept if not _names_units_of_a_user(directive)]
        kept.append(("Service", "User", unit.user))
    return tuple(kept)


def _names_units_of_a_user(directive: Directive) -> bool:
    """The system's manager knows none of them, and hostctl's unit waits for the network anyway."""
    section, key, value = directive
    only_targets = all(word.endswith(".target") for word in value.split())
    return section == "Install" or (section == "Unit" and key in _DEPENDENCIES and only_targets) or key == "Slice"
